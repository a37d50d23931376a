"""The projection from a backbone's features to the decoder's width."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers.linear import Linear, Shape


@keras.saving.register_keras_serializable("tfcaption")
class Projection(keras.Layer):
    """`relu(norm(W norm(x) + b))`, where `norm` is layer normalization without parameters.

    Backbones differ a hundredfold in scale, and a CNN's features are all positive, which drives
    most units permanently below zero within an epoch. After normalization one learning rate suits
    every backbone, and an all-zero (padded) region stays finite.

    Args:
        units: The size of the output's last axis.
        activate: Whether to apply the ReLU.

    Call arguments:
        inputs: Shape `(..., channels)`.

    Example:
        >>> Projection(512)(keras.ops.ones((2, 49, 2048))).shape
        (2, 49, 512)
    """

    def __init__(self, units: int, activate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.activate = activate
        self.supports_masking = True
        self.linear = Linear(units, dtype=self.dtype_policy, name="linear")

    def build(self, input_shape: Shape) -> None:
        self.linear.build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = self.linear(ops.layer_normalization(inputs, epsilon=1e-6))
        outputs = ops.layer_normalization(outputs, epsilon=1e-6)
        return ops.relu(outputs) if self.activate else outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "activate": self.activate}
