"""Target assignment and losses for the proposal network and the heads."""

import tensorflow as tf

from tfcaption.detection.box_ops import compute_area, compute_generalized_iou, compute_iou
from tfcaption.detection.faster_rcnn import FasterRCNN, generate_grid_anchors
from tfcaption.features.extraction import Tensors

ANCHORS_PER_OBJECT = 10
FOREGROUND_IOU = 0.5
MIN_REGRESSION_IOU = 0.3
BOX_LOSS_WEIGHT = 2.0


def match_anchors(anchors: tf.Tensor, true_boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Assign each ground-truth box, whatever its size, its `ANCHORS_PER_OBJECT` nearest anchors.

    The affinity is IoU minus the distance between centers. An anchor that two boxes select goes to
    the one of higher affinity.

    Args:
        anchors: Shape `(num_anchors, 4)`.
        true_boxes: Shape `(batch_size, num_boxes, 4)`. Empty boxes are padding.

    Returns:
        Each anchor's target box, shape `(batch_size, num_anchors, 4)`, and whether it has one,
        shape `(batch_size, num_anchors)`.
    """
    offsets = anchors - true_boxes[:, :, None]
    distance = tf.norm(offsets[..., :2] + offsets[..., 2:], axis=-1) / 2
    affinity = compute_iou(anchors, true_boxes[:, :, None]) - distance
    threshold = tf.math.top_k(affinity, min(ANCHORS_PER_OBJECT, anchors.shape[0])).values[..., -1:]
    is_selected = (affinity >= threshold) & (compute_area(true_boxes) > 0)[..., None]
    box_indices = tf.argmax(tf.where(is_selected, affinity, float("-inf")), 1)
    return tf.gather(true_boxes, box_indices, batch_dims=1), tf.reduce_any(is_selected, 1)


def compute_proposal_loss(detector: FasterRCNN, batch: Tensors) -> tf.Tensor:
    """Return the proposal network's loss. The objectness target is the predicted box's IoU."""
    logits, boxes = detector.score_anchors(batch["grid"])
    target_boxes, is_matched = match_anchors(generate_grid_anchors(batch["grid"]), batch["boxes"])
    weights = tf.cast(is_matched, tf.float32)
    targets = tf.stop_gradient(compute_iou(boxes, target_boxes)) * weights
    focal_weights = tf.square(tf.sigmoid(logits) - targets)
    cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    loss = tf.reduce_sum(focal_weights * cross_entropy) / tf.maximum(tf.reduce_sum(weights), 1)
    return loss + _compute_box_loss(boxes, target_boxes, weights)


def match_proposals(
    proposals: tf.Tensor, true_boxes: tf.Tensor, labels: tf.Tensor, background_label: int
) -> Tensors:
    """Return each proposal's `target_boxes`, of highest IoU, and `labels`.

    The label is `background_label` if that IoU is below `FOREGROUND_IOU`.
    """
    ious = compute_iou(proposals[:, :, None], true_boxes[:, None])
    indices = tf.argmax(ious, 2)
    is_object = tf.reduce_max(ious, 2) >= FOREGROUND_IOU
    return {
        "target_boxes": tf.gather(true_boxes, indices, batch_dims=1),
        "labels": tf.where(is_object, tf.gather(labels, indices, batch_dims=1), background_label),
    }


def compute_head_loss(detector: FasterRCNN, batch: Tensors) -> tf.Tensor:
    """Return the classification loss plus the box loss, for a batch of labelled proposals."""
    logits, boxes = detector.apply_heads(batch["features"], batch["proposals"])
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["labels"], logits)
    ious = compute_iou(batch["proposals"], batch["target_boxes"])
    weights = tf.cast(ious >= MIN_REGRESSION_IOU, tf.float32)
    return tf.reduce_mean(cross_entropy) + _compute_box_loss(boxes, batch["target_boxes"], weights)


def _compute_box_loss(boxes: tf.Tensor, target_boxes: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(weights * (1 - compute_generalized_iou(boxes, target_boxes)))
    return BOX_LOSS_WEIGHT * total / tf.maximum(tf.reduce_sum(weights), 1)
