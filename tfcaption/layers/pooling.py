"""Reductions over an image's regions that ignore padding."""

import tensorflow as tf
from keras import ops

from tfcaption.layers._kernels import barrier


def compute_masked_mean(regions: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
    """Average `(batch_size, num_regions, channels)` over the regions where `mask` is true."""
    if mask is None:
        return ops.mean(regions, axis=1)
    weights = ops.cast(mask, regions.dtype)[:, None]
    weights /= ops.maximum(ops.sum(weights, axis=-1, keepdims=True), 1)
    return (weights @ regions)[:, 0]


def compute_masked_softmax(scores: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
    """Normalize `(batch_size, num_sequences, num_regions)`; zero where `mask` is false."""
    if mask is not None:
        scores = ops.where(mask[:, None], scores, -1e9)
    # A matrix product that XLA fuses with the softmax takes ten times as long.
    return barrier.prevent_fusion(ops.softmax(barrier.prevent_fusion(scores)))
