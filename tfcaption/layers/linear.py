"""The matrix product that the other layers use."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

type Shape = tuple[int | None, ...]


@keras.saving.register_keras_serializable("tfcaption")
class Linear(keras.Layer):
    """`x W + b` on the last axis.

    Unlike `keras.layers.Dense`, a mixed dtype policy applies to the product alone: the output has
    the input's dtype. Recurrent states, softmaxes and losses therefore stay in float32.

    Args:
        units: The size of the output's last axis.
        use_bias: Whether to add `b`.

    Call arguments:
        inputs: Shape `(..., input_units)`.

    Example:
        >>> Linear(4)(keras.ops.ones((2, 5, 3))).shape
        (2, 5, 4)
    """

    def __init__(self, units: int, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units = units
        self.use_bias = use_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            (input_shape[-1], self.units), "glorot_uniform", autocast=False, name="kernel"
        )
        if self.use_bias:
            self.bias = self.add_weight((self.units,), "zeros", autocast=False, name="bias")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = multiply_matrix(inputs, self.kernel.value, self.compute_dtype)
        return outputs + ops.cast(self.bias.value, outputs.dtype) if self.use_bias else outputs

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "use_bias": self.use_bias}


def multiply_matrix(
    inputs: tf.Tensor, matrix: tf.Tensor, dtype: str, transpose: bool = False
) -> tf.Tensor:
    """Return `inputs @ matrix` (or `@ matrixᵀ`) as one 2-D product in `dtype`, cast back."""
    rows = ops.cast(ops.reshape(inputs, (-1, inputs.shape[-1])), dtype)
    product = tf.matmul(rows, ops.cast(matrix, dtype), transpose_b=transpose)
    return ops.reshape(ops.cast(product, inputs.dtype), (*ops.shape(inputs)[:-1], product.shape[1]))
