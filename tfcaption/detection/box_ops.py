"""Box arithmetic. A box is (top, left, bottom, right), normalized by the image's size."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

EPSILON = 1e-9
MAX_LOG_SCALE = math.log(64)


def compute_area(boxes: tf.Tensor) -> tf.Tensor:
    """Return the area of `boxes` `(..., 4)`; that of an inverted box is 0."""
    sides = tf.nn.relu(boxes[..., 2:] - boxes[..., :2])
    return sides[..., 0] * sides[..., 1]


def compute_iou(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return the intersection over union of broadcast boxes `(..., 4)`; 0 if both are empty."""
    intersection = compute_area(_intersect_boxes(a, b))
    return intersection / tf.maximum(compute_area(a) + compute_area(b) - intersection, EPSILON)


def compute_generalized_iou(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return `IoU - (hull - union) / hull`, which has a gradient for disjoint boxes."""
    corners = tf.minimum(a[..., :2], b[..., :2]), tf.maximum(a[..., 2:], b[..., 2:])
    hull = compute_area(tf.concat(corners, -1))
    union = compute_area(a) + compute_area(b) - compute_area(_intersect_boxes(a, b))
    return compute_iou(a, b) - (hull - union) / tf.maximum(hull, EPSILON)


def generate_anchors(
    rows: int, columns: int, sizes: Sequence[float], ratios: Sequence[float]
) -> np.ndarray:
    """Return a box of each size and height-to-width ratio for each cell, in row-major order."""
    cells = np.array(list(np.ndindex(rows, columns)))
    centers = (cells[:, None] + 0.5) / (rows, columns)
    sides = np.array([(size * r**0.5, size / r**0.5) for size in sizes for r in ratios])
    boxes = np.concatenate([centers - sides / 2, centers + sides / 2], -1)
    return boxes.reshape(-1, 4).astype(np.float32)


def apply_deltas(boxes: tf.Tensor, deltas: tf.Tensor) -> tf.Tensor:
    """Shift centers by `deltas[..., :2] * sides`, and scale sides by `exp(deltas[..., 2:])`."""
    sides = boxes[..., 2:] - boxes[..., :2]
    centers = boxes[..., :2] + sides * (0.5 + deltas[..., :2])
    sides = sides * tf.exp(tf.minimum(deltas[..., 2:], MAX_LOG_SCALE))
    return tf.concat([centers - sides / 2, centers + sides / 2], -1)


def clip_boxes(boxes: tf.Tensor) -> tf.Tensor:
    """Clip `boxes` to the image."""
    return tf.clip_by_value(boxes, 0.0, 1.0)


def suppress_non_maxima(
    boxes: tf.Tensor, scores: tf.Tensor, count: int, iou_threshold: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Apply greedy non-maximum suppression to a batch, with static shapes for XLA.

    Args:
        boxes: Shape `(batch_size, num_boxes, 4)`. An empty box is never selected.
        scores: Shape `(batch_size, num_boxes)`.
        count: The number of boxes to select for each image.
        iou_threshold: A box is suppressed if its IoU with a selected box exceeds this.

    Returns:
        The selected indices by descending score, and a mask that is false for padding, both of
        shape `(batch_size, count)`.
    """

    def select_best(state: tuple[tf.Tensor, ...], _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        is_candidate = state[0]
        best_index = tf.argmax(tf.where(is_candidate, scores, -np.inf), 1, tf.int32)
        best_box = tf.gather(boxes, best_index[:, None], batch_dims=1)
        is_other = tf.range(tf.shape(scores)[1]) != best_index[:, None]
        remains = is_candidate & is_other & (compute_iou(boxes, best_box) <= iou_threshold)
        remains = tf.ensure_shape(remains, is_candidate.shape)
        return remains, best_index, tf.reduce_any(is_candidate, 1)

    has_area = compute_area(boxes) > 0
    initial_state = has_area, tf.zeros_like(has_area[:, 0], tf.int32), has_area[:, 0]
    _, indices, mask = tf.scan(select_best, tf.range(count), initial_state)
    shape = (scores.shape[0], count)
    return tf.ensure_shape(tf.transpose(indices), shape), tf.ensure_shape(tf.transpose(mask), shape)


def gather_masked(values: tf.Tensor, indices: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Return each image's rows of `values` at `indices`, and zeros where `mask` is false."""
    gathered = tf.gather(values, indices, batch_dims=1)
    mask = mask[..., None] if len(values.shape) == 3 else mask
    return tf.where(mask, gathered, tf.zeros_like(gathered))


def _intersect_boxes(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.maximum(a[..., :2], b[..., :2]), tf.minimum(a[..., 2:], b[..., 2:])], -1)
