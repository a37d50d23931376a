"""A Keras recurrent cell behind the interface of `LSTM`."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.errors import InputError
from tfcaption.layers.lstm import State


class CellAdapter(keras.Layer):
    """Runs `cell` on the concatenation of its inputs. The cell's first state is `h`.

    Args:
        cell: A `keras.layers.GRUCell`, an `LSTMCell`, or another cell with one or two states.
        units: The expected size of each state.
    """

    def __init__(self, cell: keras.Layer, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        sizes = keras.tree.flatten(cell.state_size)
        if sizes not in ([units], [units, units]):
            raise InputError(
                f"A recurrent cell must have one or two states of the size `units={units}`. "
                f"Received: {type(cell).__name__} with state_size={cell.state_size}."
            )
        self.cell = cell
        self.state_names = ("h", "c")[: len(sizes)]

    def build(self, state_shape: Any) -> None:
        """The cell is built by its first call."""

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs

    def zero_state(self, like: tf.Tensor) -> State:
        size = keras.tree.flatten(self.cell.state_size)[0]
        return dict.fromkeys(self.state_names, ops.repeat(ops.zeros_like(like[..., :1]), size, -1))

    def call(
        self,
        state: State,
        *,
        projected: tf.Tensor,
        context: tf.Tensor | None = None,
        gate_bias: tf.Tensor | None = None,
    ) -> State:
        inputs = ops.concatenate([x for x in (projected, context, gate_bias) if x is not None], -1)
        states = [state[name] for name in self.state_names]
        inputs, *states = (ops.reshape(x, (-1, x.shape[-1])) for x in (inputs, *states))
        _, states = self.cell(inputs, states)
        if hasattr(self.cell, "reset_dropout_mask"):  # Cached masks would outlive their graph.
            self.cell.reset_dropout_mask()
            self.cell.reset_recurrent_dropout_mask()
        states = [ops.reshape(x, ops.shape(state["h"])) for x in keras.tree.flatten(states)]
        return dict(zip(self.state_names, states, strict=True))
