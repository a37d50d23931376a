"""Efficient channel attention."""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers.linear import Shape
from tfcaption.layers.pooling import compute_masked_mean


@keras.saving.register_keras_serializable("tfcaption")
class ECA(keras.Layer):
    """Rescales each channel by a gate computed from the means of the neighbouring channels.

    `ω = σ(conv1d(spatial mean))`, without a bias (Zhou and He, eqs. 6 and 9). The kernel is
    initialized to zero, so every gate starts at 0.5.

    Args:
        return_gates: Whether to return `(outputs, gates)`, with gates `(batch_size, channels)`.

    Call arguments:
        inputs: Shape `(batch_size, ..., channels)`, such as a `Conv2D`'s output.
        mask: Optional, shape `(batch_size, ...)`. False positions are left out of the mean.

    Example:
        >>> model = keras.Sequential([keras.layers.Conv2D(64, 3), ECA()])

    Reference:
        Wang et al. 2020, *ECA-Net*.
    """

    def __init__(self, return_gates: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.return_gates = return_gates
        self.input_spec = keras.InputSpec(min_ndim=3)
        self.supports_masking = True

    @staticmethod
    def kernel_size(channels: int) -> int:
        """Return `⌊(log2(channels) + 1) / 2⌋`, plus 1 if that is even."""
        return int((math.log2(channels) + 1) / 2) | 1

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((self.kernel_size(input_shape[-1]),), "zeros", name="kernel")  # type: ignore[arg-type]

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> Any:
        size, channels, batch_size = self.kernel.shape[0], inputs.shape[-1], ops.shape(inputs)[0]
        regions = ops.reshape(inputs, (batch_size, -1, channels))
        mask = None if mask is None else ops.reshape(mask, (batch_size, -1))
        means = ops.pad(compute_masked_mean(regions, mask), [(0, 0), (size // 2, size // 2)])
        windows = ops.stack([means[:, start : start + channels] for start in range(size)], -1)
        gates = ops.sigmoid(ops.sum(windows * self.kernel.value, axis=-1))
        outputs = inputs * ops.reshape(gates, (-1, *[1] * (len(inputs.shape) - 2), channels))
        return (outputs, gates) if self.return_gates else outputs

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> Any:
        return (mask, None) if self.return_gates else mask

    def compute_output_shape(self, input_shape: Shape) -> Any:
        gates_shape = (input_shape[0], input_shape[-1])
        return (input_shape, gates_shape) if self.return_gates else input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"return_gates": self.return_gates}
