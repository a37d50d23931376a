"""Run a stepwise decoder over known captions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from tfcaption.features.extraction import Tensors
from tfcaption.layers import Noise
from tfcaption.layers._kernels import buffer_write, deferred_product
from tfcaption.models.packing import PackedCaptions
from tfcaption.runtime.updates import check_updates_are_tracked

if TYPE_CHECKING:
    from tfcaption.models.decoder import Decoder


def run_teacher_forcing(
    decoder: Decoder, inputs: Tensors, captions: PackedCaptions, noise: Noise
) -> tuple[tf.Tensor, Tensors]:
    """Return the packed tokens' logits, and blocks of each step's attention, by name.

    Keras state that `decoder.step` updates (seeds, moving statistics) and losses that it adds are
    carried through the loop, since a tensor cannot leave a loop in any other way.
    """
    memory = decoder.prepare(inputs, noise)
    zeros = tf.zeros_like(captions.packed_indices[0, ..., None], tf.float32)
    condition = get_condition(inputs, memory) + zeros
    state = decoder.start(memory, condition)
    embedded = gather_nest(decoder.embed(captions.distinct_ids, noise), captions.input_indices)

    # A graph never runs this step. It gives the outputs' shapes and what a step changes.
    probe = tf.nest.map_structure(lambda x: captions.unpack(x)[0], embedded)
    values = [(x, tf.convert_to_tensor(x.value)) for x in decoder.variables]
    with keras.StatelessScope(values, collect_losses=True) as scope:
        probe_outputs = decoder.step(memory, state, probe, noise.fold_in(tf.constant(0)))[1:]
    check_updates_are_tracked(scope, decoder.variables)
    updated = [(x, value) for x, value in values if scope.get_current_value(x) is not value]
    variables, adds_losses = [x for x, _ in updated], bool(scope.losses)
    max_steps = tf.shape(captions.targets)[0]
    blocks = tf.nest.map_structure(
        lambda x: tf.zeros((max_steps, tf.shape(condition)[0], *x.shape[1:]), x.dtype),
        tuple(probe_outputs),
    )
    # Each weight is read once: a read inside the loop would be stored for every step's gradient.
    values = [(x, tf.convert_to_tensor(x.value)) for x in decoder.variables]

    embedded = deferred_product.defer_gradients(embedded, probe)
    arrays = [_unstack_block(captions.unpack(x), max_steps) for x in tf.nest.flatten(embedded)]

    def run_step(t: tf.Tensor, state: Tensors, blocks: Any, carried: list, loss: tf.Tensor) -> Any:
        current = tf.nest.pack_sequence_as(embedded, [array.read(t) for array in arrays])
        mapping = [*values, *zip(variables, carried, strict=True)]
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            state, *outputs = decoder.step(memory, state, current, noise.fold_in(t))
        blocks = tf.nest.map_structure(
            lambda block, x: buffer_write.write_row(block, t, x), blocks, tuple(outputs)
        )
        carried = [scope.get_current_value(x) for x in variables]
        return t + 1, state, blocks, carried, loss + sum_losses(scope.losses)

    num_steps = tf.reduce_sum(tf.cast(tf.reduce_any(captions.packed_indices >= 0, (1, 2)), "int32"))
    _, _, (outputs, attention), carried, loss = tf.while_loop(
        lambda t, *_: t < num_steps,
        run_step,
        (tf.constant(0), state, blocks, [value for _, value in updated], tf.constant(0.0)),
        maximum_iterations=max_steps,
    )
    for variable, value in zip(variables, carried, strict=True):
        variable.assign(value)
    if adds_losses:
        decoder.add_loss(loss / tf.cast(tf.maximum(num_steps, 1), tf.float32))
    return decoder.logits(tf.nest.map_structure(captions.pack, outputs), noise), attention


def get_condition(inputs: Tensors, memory: Tensors) -> tf.Tensor:
    """Return the encoder's `condition`, `(batch_size, num_variants, n)`, or one zero an image."""
    if "condition" in inputs:
        return inputs["condition"]
    return tf.zeros((tf.shape(tf.nest.flatten(memory)[0])[0], 1, 1))


def sum_losses(losses: Iterable[tf.Tensor]) -> tf.Tensor:
    """Add up Keras losses of any shapes and dtypes, in float32."""
    return sum(tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in losses)


def gather_nest(nest: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, indices), nest)


def _unstack_block(block: tf.Tensor, num_steps: tf.Tensor) -> tf.TensorArray:
    array = tf.TensorArray(
        block.dtype, num_steps, element_shape=block.shape[1:], clear_after_read=False
    )
    return array.unstack(block)
