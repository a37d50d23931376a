"""`offset + x W` inside the loop over tokens, with the gradient of `W` computed after the loop.

Plain backpropagation forms `xᵀ dy` at every step and accumulates the results: many thin products,
each of which writes all of `W`'s gradient. Instead, `defer_gradients` pairs each offset with a
placeholder. The backward pass stores each step's `x` as that placeholder's gradient, so that every
`x` and `dy` is available for one large product. The plain version is an `Offset` left as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfcaption.layers._kernels.barrier import add_optimization_barrier
from tfcaption.layers.linear import Linear, multiply_matrix


@dataclass(eq=False)
class Offset:
    """A term that is added to `layer`'s product. `tf.nest` sees only `value`.

    Attributes:
        num_products: How often `add_product` has received this object.
        num_reads: How often anything else has read its value.
    """

    _value: tf.Tensor
    layer: Linear
    num_products: int = 0
    num_reads: int = 0

    @property
    def value(self) -> tf.Tensor:
        self.num_reads += 1
        return self._value

    def __tf_flatten__(self) -> tuple[tuple, tuple]:
        return (self.layer,), (self.value,)

    @classmethod
    def __tf_unflatten__(cls, metadata: tuple, tensors: tuple) -> Offset:
        return cls(*tensors, *metadata)


@dataclass(eq=False)
class DeferredOffset:
    """An `Offset` whose product defers its weight gradient. `tf.nest` does not see `kernel`."""

    value: tf.Tensor
    placeholder: tf.Tensor
    kernel: tf.Tensor

    def __tf_flatten__(self) -> tuple[tuple, tuple]:
        return (self.kernel,), (self.value, self.placeholder)

    @classmethod
    def __tf_unflatten__(cls, metadata: tuple, tensors: tuple) -> DeferredOffset:
        return cls(*tensors, *metadata)


def add_product(offset: Offset | DeferredOffset, x: tf.Tensor) -> tf.Tensor:
    """Return `offset + x W`, where `W` is the kernel of the offset's layer."""
    if isinstance(offset, Offset):
        offset.num_products += 1
        return offset._value + offset.layer(x)

    @tf.custom_gradient
    def compute_sum(x: tf.Tensor, value: tf.Tensor, _: tf.Tensor, kernel: tf.Tensor) -> tuple:
        def compute_gradients(dy: tf.Tensor) -> tuple:
            # As (W dyᵀ)ᵀ, so that the small matrix is the one that is transposed at every step.
            [dy_t] = add_optimization_barrier(tf.transpose(tf.reshape(dy, (-1, kernel.shape[1]))))
            [dx_t] = add_optimization_barrier(kernel @ tf.cast(dy_t, kernel.dtype))
            return tf.reshape(tf.cast(tf.transpose(dx_t), x.dtype), tf.shape(x)), dy, x, None

        return value + multiply_matrix(x, kernel, kernel.dtype.name), compute_gradients

    return compute_sum(x, offset.value, offset.placeholder, offset.kernel)


def defer_gradients(embedded: Any, probe: Any) -> Any:
    """Replace each `Offset` in the nest `embedded` by a `DeferredOffset`, where that is exact.

    It is exact only if a step passes the offset to one product and to nothing else: otherwise the
    offset's gradient is not `dy`. `probe` is the copy of `embedded` that a trial step was given.
    """

    def defer_if_exact(leaf: Any, probed: Any) -> Any:
        is_exact = isinstance(leaf, Offset) and (probed.num_products, probed.num_reads) == (1, 0)
        return _defer_gradient(leaf) if is_exact else leaf

    return keras.tree.map_structure(defer_if_exact, embedded, probe)


def _defer_gradient(offset: Offset) -> DeferredOffset:
    kernel, dtype = tf.convert_to_tensor(offset.layer.kernel.value), offset.layer.compute_dtype
    input_units, units = kernel.shape

    @tf.custom_gradient
    def attach_placeholder(value: tf.Tensor, _: tf.Tensor) -> tuple[tuple, Callable]:
        def compute_gradients(dy: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            x_rows = tf.cast(tf.reshape(x, (-1, input_units)), dtype)
            dy_rows = tf.cast(tf.reshape(dy, (-1, units)), dtype)
            return dy, tf.cast(tf.matmul(x_rows, dy_rows, transpose_a=True), kernel.dtype)

        placeholder = tf.zeros((*keras.ops.shape(value)[:-1], input_units), value.dtype)
        return (tf.identity(value), placeholder), compute_gradients

    value, placeholder = attach_placeholder(offset.value, kernel)
    return DeferredOffset(value, placeholder, tf.stop_gradient(tf.cast(kernel, dtype)))
