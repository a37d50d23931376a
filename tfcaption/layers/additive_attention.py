"""Bahdanau attention."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers._kernels import additive_scores
from tfcaption.layers.linear import Linear, Shape
from tfcaption.layers.pooling import compute_masked_softmax


@keras.saving.register_keras_serializable("tfcaption")
class AdditiveAttention(keras.Layer):
    """`α = softmax(wᵀ tanh(W_a a_i + W_h h + b))` and the context `Σ_i α_i a_i`.

    Each of the tanh's two terms is clipped to ±20. Scores are computed in float32.

    Args:
        units: The size of the hidden layer.

    Call arguments:
        query: `h`, shape `(batch_size, num_sequences, query_units)`.
        value: `a`, shape `(batch_size, num_regions, channels)`.
        keys: Optional `compute_keys(value)`, so that a recurrent decoder computes them once.
        query_bias: Optional term added to `W_h h`, shape `(batch_size, num_sequences, units)`.
        value_mask: Optional, shape `(batch_size, num_regions)`. False regions get the weight 0.

    Returns:
        The context `(batch_size, num_sequences, channels)` and the weights
        `(batch_size, num_sequences, num_regions)`.

    Example:
        >>> context, weights = AdditiveAttention(128)(hidden, regions)

    Reference:
        Bahdanau et al. 2015; Xu et al. 2015, eq. 4.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units = units
        self.supports_masking = True
        self.key = Linear(units, dtype=self.dtype_policy, name="key")
        self.query = Linear(units, use_bias=False, dtype=self.dtype_policy, name="query")
        self.energy = self.add_weight((units,), "glorot_uniform", autocast=False, name="energy")

    def build(self, query_shape: Shape, value_shape: Shape) -> None:
        for layer, shape in ((self.query, query_shape), (self.key, value_shape)):
            if not layer.built:
                layer.build(shape)

    def compute_keys(self, value: tf.Tensor) -> tf.Tensor:
        """Return the part of the scores that depends on `value` alone."""
        return additive_scores.exponentiate(self.key(value))

    def compute_scores(self, projected_query: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Return the scores before the softmax, given `self.query(h)` and `compute_keys(a)`."""
        energy = ops.cast(tf.convert_to_tensor(self.energy.value), "float32")
        queries = additive_scores.exponentiate(projected_query)
        return additive_scores.compute_scores(keys, queries, energy)

    def call(
        self,
        query: tf.Tensor,
        value: tf.Tensor,
        keys: tf.Tensor | None = None,
        query_bias: tf.Tensor | None = None,
        value_mask: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        projected = self.query(query) if query_bias is None else self.query(query) + query_bias
        scores = self.compute_scores(projected, self.compute_keys(value) if keys is None else keys)
        weights = ops.cast(compute_masked_softmax(scores, value_mask), self.compute_dtype)
        return weights @ ops.cast(value, self.compute_dtype), weights

    def compute_mask(self, query: tf.Tensor, mask: tf.Tensor | None = None) -> Any:
        return mask, mask

    def compute_output_shape(self, query_shape: Shape, value_shape: Shape) -> tuple[Shape, Shape]:
        return (*query_shape[:2], value_shape[2]), (*query_shape[:2], value_shape[1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
