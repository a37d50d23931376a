"""The LSTM cell of all the papers."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers._kernels.deferred_product import DeferredOffset, Offset, add_product
from tfcaption.layers.linear import Linear, Shape

type State = dict[str, tf.Tensor]


@keras.saving.register_keras_serializable("tfcaption")
class LSTM(keras.Layer):
    """One step of an LSTM whose input is a token's embedding `x` and a context `z`.

        i, f, g, o = W x + Z z + U h + b
        c' = σ(f + 1) c + σ(i) tanh(g)        h' = σ(o) tanh(c')

    Args:
        units: The size of `h` and `c`.
        context_units: The size of `z`; 0 if there is none.
        sentinel: Whether a fifth gate gives the visual sentinel `s = σ(·) tanh(c')`.

    Call arguments:
        state: A dict with `h` and `c`, each of shape `(..., units)`.
        inputs: `x`, shape `(..., input_units)`.
        projected: `project(x)`, instead of `inputs`, so that it is computed outside the loop.
        context: `z`, shape `(..., context_units)`.
        gate_bias: Optional term added to the gates, shape `(..., 4 * units)` (5 with a sentinel).

    Returns:
        A dict with the next `h` and `c`, and `s` if `sentinel`.

    Example:
        >>> lstm = LSTM(512, context_units=256)
        >>> state = lstm(lstm.zero_state(x), x, context=z)

    Reference:
        Xu et al. 2015, eqs. 1–3; Zhao et al. 2020, eqs. 12–13.
    """

    state_names = ("h", "c")

    def __init__(
        self, units: int, context_units: int = 0, sentinel: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.context_units = context_units
        self.sentinel = sentinel
        self.supports_masking = True
        self.num_gates = 5 if sentinel else 4
        size, dtype = self.num_gates * units, self.dtype_policy
        self.input_projection = Linear(size, dtype=dtype, name="input_projection")
        self.recurrent = Linear(size, use_bias=False, dtype=dtype, name="recurrent")
        self.recurrent.build((context_units + units,))

    def build(self, state_shape: Any, inputs_shape: Shape | None = None) -> None:
        if inputs_shape is not None and not self.input_projection.built:
            self.input_projection.build(inputs_shape)

    def project(self, inputs: tf.Tensor) -> Offset:
        """Return `W x + b`, for `projected`. To `tf.nest` it is one tensor."""
        return Offset(self.input_projection(inputs), self.recurrent)

    def zero_state(self, like: tf.Tensor) -> State:
        """Return a state of zeros with the leading axes and the dtype of `like`."""
        zeros = ops.repeat(ops.zeros_like(like[..., :1]), self.units, axis=-1)
        return {"h": zeros, "c": zeros}

    def call(
        self,
        state: State,
        inputs: tf.Tensor | None = None,
        *,
        projected: Offset | DeferredOffset | None = None,
        context: tf.Tensor | None = None,
        gate_bias: tf.Tensor | None = None,
    ) -> State:
        if (inputs is None) == (projected is None):
            raise ValueError("LSTM expects exactly one of `inputs` and `projected`.")
        x = state["h"] if context is None else ops.concatenate([context, state["h"]], -1)
        gates = add_product(projected or self.project(inputs), x)
        gates = gates if gate_bias is None else gates + gate_bias
        i, f, g, o, *sentinel_gate = ops.split(gates, self.num_gates, -1)
        c = ops.sigmoid(f + 1) * state["c"] + ops.sigmoid(i) * ops.tanh(g)
        activation = ops.tanh(c)
        outputs = {"h": ops.sigmoid(o) * activation, "c": c}
        if self.sentinel:
            outputs["s"] = ops.sigmoid(sentinel_gate[0]) * activation
        return outputs

    def compute_mask(self, state: State, mask: State | None = None) -> Any:
        return mask and dict.fromkeys("hcs" if self.sentinel else "hc", mask["h"])

    def compute_output_shape(self, state_shape: dict[str, Shape]) -> dict[str, Shape]:
        return dict.fromkeys("hcs" if self.sentinel else "hc", state_shape["h"])

    def get_config(self) -> dict[str, Any]:
        config = {"units": self.units, "context_units": self.context_units}
        return super().get_config() | config | {"sentinel": self.sentinel}
