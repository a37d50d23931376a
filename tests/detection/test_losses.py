import numpy as np
import tensorflow as tf

from tfcaption.detection.box_ops import compute_iou, generate_anchors
from tfcaption.detection.losses import match_anchors, match_proposals


def test_anchor_count_is_independent_of_box_size_and_zero_for_padding():
    small, large = [0.11, 0.13, 0.16, 0.19], [0.31, 0.23, 0.97, 0.99]
    true_boxes = tf.constant([[small, large, [0, 0, 0, 0]], [[0, 0, 0, 0]] * 3])
    anchors = tf.constant(generate_anchors(9, 9, [0.1, 0.7], [1]))
    targets, is_matched = (x.numpy() for x in match_anchors(anchors, true_boxes))
    assert np.allclose(sorted(targets[is_matched].tolist()), [small] * 10 + [large] * 10)
    assert is_matched[0, np.argmax(compute_iou(anchors, true_boxes[0, :2, None]), 1)].all()


def test_proposal_below_iou_threshold_is_background():
    proposals = tf.constant([[[0, 0, 0.6, 1], [0, 0, 0.4, 1]]])
    true_boxes = tf.constant([[[0, 0, 0.1, 0.1], [0, 0, 1, 1]]])
    targets = match_proposals(proposals, true_boxes, tf.constant([[3, 4]]), background_label=9)
    assert targets["labels"].numpy().tolist() == [[4, 9]]
