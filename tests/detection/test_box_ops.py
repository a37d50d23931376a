import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.detection.box_ops import (
    apply_deltas,
    compute_generalized_iou,
    compute_iou,
    gather_masked,
    generate_anchors,
    suppress_non_maxima,
)

SIDE = 16
spans = st.lists(st.integers(0, SIDE), min_size=2, max_size=2).map(sorted)
cell_boxes = st.tuples(spans, spans).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1]))


def rasterize_box(box):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[box[0] : box[2], box[1] : box[3]] = True
    return mask


def compute_pixel_iou(a, b):
    return (rasterize_box(a) & rasterize_box(b)).sum() / max(
        (rasterize_box(a) | rasterize_box(b)).sum(), 1
    )


def normalize_boxes(boxes):
    return tf.constant(boxes, tf.float32) / SIDE


@given(cell_boxes, cell_boxes)
def test_iou_matches_pixel_counts(a, b):
    assert float(compute_iou(normalize_boxes(a), normalize_boxes(b))) == pytest.approx(
        compute_pixel_iou(a, b)
    )


@given(cell_boxes, cell_boxes)
def test_generalized_iou_matches_pixel_counts(a, b):
    hull = rasterize_box([*np.minimum(a, b)[:2], *np.maximum(a, b)[2:]])
    empty_fraction = (hull & ~rasterize_box(a) & ~rasterize_box(b)).sum() / max(hull.sum(), 1)
    actual = float(compute_generalized_iou(normalize_boxes(a), normalize_boxes(b)))
    assert actual == pytest.approx(compute_pixel_iou(a, b) - empty_fraction, abs=1e-6)


def test_anchor_order_sizes_and_ratios():
    boxes = generate_anchors(2, 4, [0.1, 0.4], [1, 4]).reshape(2, 4, 2, 2, 4)
    centers, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    assert np.allclose(centers[1, 0], (0.75, 0.125))
    assert np.allclose(centers[0, 3], (0.25, 0.875))
    assert np.allclose(sides, [[(0.1, 0.1), (0.2, 0.05)], [(0.4, 0.4), (0.8, 0.2)]])


def test_apply_deltas_inverts_box_encoding():
    # Centres (0.3, 0.4) and (0.5, 0.2); sides (0.2, 0.4) and (0.6, 0.2).
    anchor, target = [0.2, 0.2, 0.4, 0.6], [0.2, 0.1, 0.8, 0.3]
    deltas = [(0.5 - 0.3) / 0.2, (0.2 - 0.4) / 0.4, np.log(0.6 / 0.2), np.log(0.2 / 0.4)]
    assert np.allclose(apply_deltas(tf.constant(anchor), tf.constant(deltas, tf.float32)), target)


def test_large_deltas_give_finite_box():
    assert np.isfinite(apply_deltas(tf.constant([0.0, 0, 1, 1]), tf.fill([4], 1e4))).all()


@pytest.fixture(scope="module")
def select_five():
    return tf.function(
        lambda boxes, scores: suppress_non_maxima(boxes, scores, 5, 0.3), autograph=False
    )


@given(st.lists(st.tuples(cell_boxes, st.integers(-3, 3)), min_size=16, max_size=16))
def test_suppression_matches_greedy_reference(select_five, scored):
    boxes = np.reshape([box for box, _ in scored], (2, 8, 4))
    scores = np.reshape([score for _, score in scored], (2, 8))
    indices, mask = select_five(normalize_boxes(boxes), tf.constant(scores, tf.float32))
    for image, image_boxes in enumerate(boxes):
        expected = []
        for index in np.argsort(-scores[image], kind="stable"):
            if rasterize_box(image_boxes[index]).any() and all(
                compute_pixel_iou(image_boxes[index], image_boxes[k]) <= 0.3 for k in expected
            ):
                expected.append(index)
        assert mask[image].numpy().tolist() == [rank < len(expected) for rank in range(5)]
        assert indices[image][: len(expected)].numpy().tolist() == expected[:5]


def test_gather_masked_pads_with_zeros():
    indices, mask = tf.constant([[1, 0]]), tf.constant([[True, False]])
    assert gather_masked(tf.constant([[5, 6]]), indices, mask).numpy().tolist() == [[6, 0]]
    assert gather_masked(tf.constant([[[1, 2], [3, 4]]]), indices, mask).numpy().tolist() == [
        [[3, 4], [0, 0]]
    ]
