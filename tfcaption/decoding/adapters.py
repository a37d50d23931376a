"""One interface to both kinds of decoder: stepwise ones, and Keras layers that only have `call`."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers import Noise
from tfcaption.models.caption_model import DECODER_INPUTS, get_logits, has_custom_call
from tfcaption.models.decoder import Decoder, Tensors
from tfcaption.models.packing import PackedCaptions
from tfcaption.models.teacher_forcing import gather_nest


class SequenceAdapter:
    """For a layer with `call`. The state is the prefix, which every step decodes again."""

    def __init__(self, decoder: keras.Layer, vocabulary_size: int) -> None:
        self.decoder = decoder
        self.vocabulary_size = vocabulary_size

    def run_teacher_forcing(
        self, inputs: Tensors, captions: PackedCaptions, training: bool
    ) -> tuple[tf.Tensor, Tensors]:
        """Return the packed tokens' logits, and blocks of the attention, by name."""
        token_ids = tf.transpose(captions.get_input_ids(), (1, 2, 0))
        outputs = self._call_decoder(select_decoder_inputs(inputs), token_ids, training)
        blocks = {name: ops.moveaxis(x, 2, 0) for name, x in outputs.items()}
        return captions.pack(blocks.pop("logits")), blocks

    def compute_extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        return tf.zeros_like(log_likelihood)

    def prepare_memory(self, inputs: Tensors) -> Tensors:
        return select_decoder_inputs(inputs)

    def create_state(self, memory: Tensors, condition: tf.Tensor, num_steps: int) -> Tensors:
        """Return the initial state of `condition.shape[1]` sequences for each image."""
        position = tf.zeros_like(condition[..., :1], tf.int32)
        state = {"token_ids": tf.tile(position, (1, 1, num_steps)), "position": position}
        return state | ({"condition": condition} if "condition" in memory else {})

    def embed_vocabulary(self) -> Any:
        """Return a table that saves each step some work, or `()`. It pays off on a long job."""
        return ()

    def run_step(
        self, memory: Tensors, state: Tensors, token_ids: tf.Tensor, table: Any = ()
    ) -> tuple[tf.Tensor, Tensors, Tensors]:
        """Feed `token_ids` `(batch_size, num_sequences)`. Return logits, state and attention."""
        is_current = tf.range(state["token_ids"].shape[-1]) == state["position"]
        prefix = tf.where(is_current, token_ids[..., None], state["token_ids"])
        inputs = memory | {name: x for name, x in state.items() if name == "condition"}
        outputs = {
            name: tf.gather(x, tf.reduce_max(state["position"]), axis=2)
            for name, x in self._call_decoder(inputs, prefix, training=False).items()
        }
        state = state | {"token_ids": prefix, "position": state["position"] + 1}
        return outputs.pop("logits"), state, outputs

    def _call_decoder(self, inputs: Tensors, token_ids: tf.Tensor, training: bool) -> Tensors:
        """Merge the `(batch_size, num_sequences)` axes for the call, and split them after it."""
        _, num_sequences, length = ops.shape(token_ids)  # The length varies between buckets.

        def merge_axes(name: str, x: tf.Tensor) -> tf.Tensor:
            x = x if name in ("condition", "token_ids") else x[:, None]
            multiples = (1, num_sequences // x.shape[1], *[1] * (len(x.shape) - 2))
            return ops.reshape(tf.tile(x, multiples), (-1, *ops.shape(x)[2:]))

        merged = {k: merge_axes(k, x) for k, x in (inputs | {"token_ids": token_ids}).items()}
        outputs = self.decoder(merged, training=training)
        outputs = (outputs if isinstance(outputs, dict) else {}) | {"logits": get_logits(outputs)}
        return {
            name: ops.reshape(tf.cast(x, tf.float32), (-1, num_sequences, length, *x.shape[2:]))
            for name, x in outputs.items()
        }


class StepwiseAdapter(SequenceAdapter):
    """For a `Decoder`. An image's sequences share its memory, and each step is computed once."""

    decoder: Decoder

    def run_teacher_forcing(
        self, inputs: Tensors, captions: PackedCaptions, training: bool
    ) -> tuple[tf.Tensor, Tensors]:
        if has_custom_call(self.decoder):
            return super().run_teacher_forcing(inputs, captions, training)
        inputs = select_decoder_inputs(inputs) | {"token_ids": captions}
        return self.decoder(inputs, training=training)

    def compute_extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        return self.decoder.extra_losses(attention, mask, log_likelihood)

    def prepare_memory(self, inputs: Tensors) -> Tensors:
        return self.decoder.prepare(select_decoder_inputs(inputs), Noise())

    def create_state(self, memory: Tensors, condition: tf.Tensor, num_steps: int) -> Tensors:
        return self.decoder.start(memory, condition)

    def embed_vocabulary(self) -> Any:
        return self.decoder.embed(tf.range(self.vocabulary_size), Noise())

    def run_step(
        self, memory: Tensors, state: Tensors, token_ids: tf.Tensor, table: Any = ()
    ) -> tuple[tf.Tensor, Tensors, Tensors]:
        if tf.nest.flatten(table):
            embedded = gather_nest(table, token_ids)
        else:
            embedded = self.decoder.embed(token_ids, Noise())
        state, outputs, attention = self.decoder.step(memory, state, embedded, Noise())
        return self.decoder.logits(outputs, Noise()), state, attention


def create_adapter(decoder: keras.Layer, vocabulary_size: int) -> SequenceAdapter:
    adapter_class = StepwiseAdapter if isinstance(decoder, Decoder) else SequenceAdapter
    return adapter_class(decoder, vocabulary_size)


def select_decoder_inputs(encoder_outputs: Tensors) -> Tensors:
    return {name: encoder_outputs[name] for name in DECODER_INPUTS if name in encoder_outputs}
