"""Attention over attribute words."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers.linear import Linear, Shape


@keras.saving.register_keras_serializable("tfcaption")
class SemanticAttention(keras.Layer):
    """`α_i ∝ exp(xᵀ U a_i / √units)` and the output `x + diag(w) Σ_i α_i a_i`.

    This is both the input attention (`x` is the previous token's embedding) and the output
    attention (`x` is the LSTM's state). `U` can absorb the division by `√units`; without it, Adam's
    first steps move all the weight onto one attribute permanently.

    Args:
        units: The size of the last axis of `query` and `value`.

    Call arguments:
        query: `x`, shape `(batch_size, num_sequences, units)`.
        value: `a`, shape `(batch_size, num_attributes, units)`.
        keys: Optional `compute_keys(value)`, so that a recurrent decoder computes them once.
        value_mask: Optional, shape `(batch_size, num_attributes)`. False ones get the weight 0.

    Returns:
        The output, shaped as `query`, and α `(batch_size, num_sequences, num_attributes)`.

    Example:
        >>> outputs, weights = SemanticAttention(256)(embeddings, attribute_embeddings)

    Reference:
        You et al. 2016, *Image Captioning with Semantic Attention*.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.supports_masking = True
        self.keys = Linear(units, use_bias=False, dtype=self.dtype_policy, name="keys")
        self.keys.build((units,))
        self.importance = self.add_weight((units,), "ones", name="importance")

    def compute_keys(self, value: tf.Tensor) -> tf.Tensor:
        """Return `U a`."""
        return self.keys(value)

    def call(
        self,
        query: tf.Tensor,
        value: tf.Tensor,
        keys: tf.Tensor | None = None,
        value_mask: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        keys = self.compute_keys(value) if keys is None else keys
        scores = ops.cast(query @ ops.swapaxes(keys, 1, 2), "float32") / self.units**0.5
        if value_mask is not None:
            scores = ops.where(value_mask[:, None], scores, -1e9)
        weights = ops.cast(ops.softmax(scores), self.compute_dtype)
        return query + self.importance.value * (weights @ value), weights

    def compute_mask(self, query: tf.Tensor, mask: tf.Tensor | None = None) -> Any:
        return mask, mask

    def compute_output_shape(self, query_shape: Shape, value_shape: Shape) -> tuple[Shape, Shape]:
        return query_shape, (*query_shape[:2], value_shape[1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
