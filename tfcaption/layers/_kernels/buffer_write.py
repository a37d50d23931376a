"""A write to a loop's output buffer whose gradient avoids a copy."""

from collections.abc import Callable

import tensorflow as tf


def write_row(buffer: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    """Return `buffer` with `row` at `index`, which must be written only once.

    The gradient then need not clear that index, which would copy the buffer at every step.
    """

    @tf.custom_gradient
    def update_buffer(buffer: tf.Tensor, row: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return write_row_plain(buffer, index, row), lambda dy: (dy, tf.gather(dy, index))

    return update_buffer(buffer, row)


def write_row_plain(buffer: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(buffer, [[index]], row[None])
