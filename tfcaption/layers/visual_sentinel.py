"""Adaptive attention."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers.additive_attention import AdditiveAttention
from tfcaption.layers.linear import Linear, Shape
from tfcaption.layers.pooling import compute_masked_softmax


@keras.saving.register_keras_serializable("tfcaption")
class VisualSentinel(keras.Layer):
    """Attends to the regions `V` and to a sentinel `s` drawn from the LSTM's cell state.

        z = wᵀ tanh(W_v V + W_g h)              α = softmax(z)        c = V α
        β = softmax([z; wᵀ tanh(W_s s + W_g h)])[last]                ĉ = β s + (1 − β) c

    Args:
        units: The size of the hidden layer.

    Call arguments:
        query: `h`, shape `(batch_size, num_sequences, channels)`.
        value: `V`, shape `(batch_size, num_regions, channels)`.
        sentinel: Optional `s`, shaped as `query`. Without it, β is 0.
        keys: Optional `compute_keys(value)`, so that a recurrent decoder computes them once.
        value_mask: Optional, shape `(batch_size, num_regions)`. False regions get the weight 0.

    Returns:
        ĉ, shaped as `query`; α `(batch_size, num_sequences, num_regions)`; and β
        `(batch_size, num_sequences)`.

    Example:
        >>> context, alpha, beta = VisualSentinel(128)(hidden, regions, sentinel)

    Reference:
        Lu et al. 2017, *Knowing When to Look*; Zhao et al. 2020, eqs. 8–16.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units = units
        self.supports_masking = True
        self.attention = AdditiveAttention(units, dtype=self.dtype_policy, name="attention")
        self.key = Linear(units, use_bias=False, dtype=self.dtype_policy, name="key")

    def build(
        self, query_shape: Shape, value_shape: Shape, sentinel_shape: Shape | None = None
    ) -> None:
        self.attention.build(query_shape, value_shape)
        if sentinel_shape is not None:
            self.key.build(sentinel_shape)

    def compute_keys(self, value: tf.Tensor) -> tf.Tensor:
        """Return the part of the scores that depends on `value` alone."""
        return self.attention.compute_keys(value)

    def call(
        self,
        query: tf.Tensor,
        value: tf.Tensor,
        sentinel: tf.Tensor | None = None,
        keys: tf.Tensor | None = None,
        value_mask: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        dtype, projected = self.compute_dtype, ops.cast(self.attention.query(query), "float32")
        keys = self.compute_keys(value) if keys is None else keys
        scores = self.attention.compute_scores(projected, keys)
        alpha = ops.cast(compute_masked_softmax(scores, value_mask), dtype)
        context = alpha @ ops.cast(value, dtype)
        if sentinel is None:
            return context, alpha, ops.zeros_like(alpha[..., 0])
        hidden = ops.tanh(ops.cast(self.key(sentinel), "float32") + projected)
        sentinel_score = ops.sum(hidden * self.attention.energy.value, axis=-1, keepdims=True)
        if value_mask is not None:
            value_mask = ops.concatenate([value_mask, ops.ones_like(value_mask[:, :1])], -1)
        extended = compute_masked_softmax(ops.concatenate([scores, sentinel_score], -1), value_mask)
        beta = ops.cast(extended[..., -1:], dtype)
        return beta * ops.cast(sentinel, dtype) + (1 - beta) * context, alpha, beta[..., 0]

    def compute_mask(self, query: tf.Tensor, mask: tf.Tensor | None = None) -> Any:
        return mask, mask, mask

    def compute_output_shape(self, query_shape: Shape, value_shape: Shape) -> tuple[Shape, ...]:
        return query_shape, (*query_shape[:2], value_shape[1]), query_shape[:2]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
