"""Barriers that stop XLA from fusing operations that are faster unfused."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfcaption.runtime.compilation import is_compiling


def add_optimization_barrier(*tensors: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Return `tensors` unchanged. XLA fuses no operations across them."""
    return tuple(xla.optimization_barrier(*tensors)) if is_compiling() else tensors


def prevent_fusion(x: tf.Tensor) -> tf.Tensor:
    """`add_optimization_barrier` for `x` and for its gradient. The plain version is `x`."""

    @tf.custom_gradient
    def apply_barrier(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return add_optimization_barrier(x)[0], lambda dy: add_optimization_barrier(dy)[0]

    return apply_barrier(x) if is_compiling() else x
