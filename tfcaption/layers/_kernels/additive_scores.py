"""Additive attention scores from exponentiated keys and queries.

With `K = exp(2 k)` and `Q = exp(2 q)`, `tanh(k + q) = 1 − 2 / (1 + K Q)`. `K` is computed once for
an image, so a decoding step costs one division for each region and unit, and no tanh.
"""

from collections.abc import Callable, Iterator

import tensorflow as tf
from keras import ops

from tfcaption.layers._kernels.barrier import add_optimization_barrier
from tfcaption.runtime.compilation import is_compiling

CLIP_VALUE = 20.0  # exp(2 × 20)² is finite in float32, and tanh(20) rounds to 1.
MAX_SLICES = 16  # More would run slightly faster, and compile more slowly.


def exponentiate(x: tf.Tensor) -> tf.Tensor:
    """Return `exp(2 x)` in float32, with `x` clipped to `±CLIP_VALUE`."""
    return ops.exp(2 * ops.maximum(ops.minimum(ops.cast(x, "float32"), CLIP_VALUE), -CLIP_VALUE))


def compute_scores(keys: tf.Tensor, queries: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
    """Return `energyᵀ tanh(k + q)`, shape `(batch_size, num_sequences, num_regions)`.

    Args:
        keys: `exponentiate(k)`, shape `(batch_size, num_regions, units)`.
        queries: `exponentiate(q)`, shape `(batch_size, num_sequences, units)`.
        energy: Shape `(units,)`.
    """
    has_static_shape = None not in (keys.shape[1], queries.shape[1])
    if is_compiling() and has_static_shape:
        return _compute_scores_with_sliced_gradient(keys, queries, energy)
    return compute_scores_plain(keys, queries, energy)


def compute_scores_plain(keys: tf.Tensor, queries: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
    fractions = energy / (1 + keys[:, None] * queries[:, :, None])
    return tf.reduce_sum(energy) - 2 * tf.reduce_sum(fractions, -1)


@tf.custom_gradient
def _compute_scores_with_sliced_gradient(
    keys: tf.Tensor, queries: tf.Tensor, energy: tf.Tensor
) -> tuple[tf.Tensor, Callable]:
    """The gradient recomputes `r = 1 / (1 + K Q)`, which is too large to keep for every step.

    Each of its three sums adds slices, which XLA does in one pass, several times as fast as a
    reduction. Each has its own copy of the inputs, since a shared `r` would be materialized.
    """

    def compute_gradients(d_scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        def slice_inputs(axis: int, count: int) -> Iterator[tuple[tf.Tensor, ...]]:
            inputs = add_optimization_barrier(
                d_scores[..., None], keys[:, None], queries[:, :, None]
            )
            slices = (
                tf.split(x, count, axis) if x.shape[axis] > 1 else [x] * count for x in inputs
            )
            return zip(*slices, strict=True)

        _, num_sequences, num_regions = d_scores.shape
        num_slices = max(n for n in range(1, MAX_SLICES + 1) if num_regions % n == 0)
        d_keys, d_queries, fractions = add_optimization_barrier(
            sum(d * q / tf.square(1 + k * q) for d, k, q in slice_inputs(1, num_sequences)),
            sum(d * k / tf.square(1 + k * q) for d, k, q in slice_inputs(2, num_slices)),
            sum(d / (1 + k * q) for d, k, q in slice_inputs(1, num_sequences)),
        )
        d_energy = tf.reduce_sum(d_scores) - 2 * tf.reduce_sum(fractions, (0, 1, 2))
        return 2 * energy * d_keys[:, 0], 2 * energy * tf.reduce_sum(d_queries, 2), d_energy

    return compute_scores_plain(keys, queries, energy), compute_gradients
