"""A decoder as a `keras.Model`, and the checks that any decoder must pass."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.models.decoder import Decoder, get_input_dtype
from tfcaption.models.encoder import Encoder
from tfcaption.text import PAD, RESERVED, START, UNKNOWN

# The encoder outputs that a decoder receives. The others exist for figures.
DECODER_INPUTS = ("regions", "pooled", "mask", "attributes", "condition")
PROBE_LENGTH = 5

type Shapes = dict[str, tuple[int | None, ...]]


def get_input_shapes(encoder: Encoder) -> Shapes:
    """Return the shape of each input of a decoder's `call`, without the batch axis."""
    outputs = encoder(encoder.create_zero_features())
    shapes = {name: tuple(outputs[name].shape[1:]) for name in DECODER_INPUTS if name in outputs}
    if "condition" in shapes:
        shapes["condition"] = shapes["condition"][1:]
    return shapes | {"token_ids": (None,)}


def create_caption_model(decoder: keras.Layer, input_shapes: Shapes, name: str) -> keras.Model:
    """Return a functional model from a dict of features and `token_ids` to logits."""
    inputs = {
        key: keras.Input(shape, dtype=get_input_dtype(key), name=key)
        for key, shape in input_shapes.items()
    }
    return keras.Model(inputs, get_logits(decoder(inputs)), name=name.replace("/", "_"))


def get_logits(outputs: Any) -> Any:
    return outputs["logits"] if isinstance(outputs, dict) else outputs


def has_custom_call(decoder: keras.Layer) -> bool:
    """Return whether training goes through the decoder's own `call` instead of its `step`."""
    return type(decoder).call is not Decoder.call


def build_decoder(decoder: keras.Layer, input_shapes: Shapes, vocabulary_size: int) -> None:
    """Create the decoder's weights. Raise `InputError` if its own `call` is invalid."""
    if not has_custom_call(decoder):
        decoder.build({name: (None, *shape) for name, shape in input_shapes.items()})
        return
    generator, name = np.random.default_rng(0), type(decoder).__name__
    features = {
        key: tf.cast(generator.uniform(0.5, 1.5, (2, *shape)), get_input_dtype(key))  # type: ignore[arg-type]
        for key, shape in input_shapes.items()
        if key != "token_ids"
    }

    def call_decoder(token_ids: np.ndarray) -> Any:
        return decoder(features | {"token_ids": tf.constant(token_ids)}, training=False)

    token_ids = np.full((2, PROBE_LENGTH), RESERVED, np.int32)
    token_ids[:, 0] = START
    _check_outputs(name, call_decoder(token_ids), vocabulary_size)
    # A weight that is initialized to zero would hide the dependence until training changes it.
    zero_weights = [x for x in decoder.trainable_weights if not np.any(x.numpy())]
    with keras.StatelessScope([(x, generator.normal(0, 0.1, x.shape)) for x in zero_weights]):
        _check_causality(name, lambda ids: get_logits(call_decoder(ids)), token_ids)


def _check_outputs(name: str, outputs: Any, vocabulary_size: int) -> None:
    outputs = outputs if isinstance(outputs, dict) else {"logits": outputs}
    if "logits" not in outputs or not all(map(tf.is_tensor, outputs.values())):
        raise InputError(
            f"{name} must return a tensor, or a dict of tensors with the key 'logits'.",
            parameter="decoder",
        )
    logits, expected_shape = np.asarray(outputs["logits"], float), (2, PROBE_LENGTH)
    if logits.shape != (*expected_shape, vocabulary_size):
        raise InputError(
            f"{name} must return logits of the shape (batch_size, length, vocabulary_size). "
            f"Expected: {(*expected_shape, vocabulary_size)}. Received: {logits.shape}.",
            parameter="decoder",
        )
    if logits.min() >= 0 and np.allclose(logits.sum(-1), 1, atol=0.01):
        raise InputError(
            f"{name} must return logits, but returns probabilities. Remove its last softmax.",
            parameter="decoder",
        )
    for key, output in outputs.items():
        if tuple(output.shape[:2]) != expected_shape:
            raise InputError(
                f"{name} must return {key!r} with the leading axes (batch_size, length). "
                f"Expected: {expected_shape}. Received: {tuple(output.shape)}.",
                parameter="decoder",
            )


def _check_causality(name: str, compute_logits: Callable, token_ids: np.ndarray) -> None:
    logits = np.asarray(compute_logits(token_ids), float)
    for position, token_id in ((1, UNKNOWN), (2, PAD), (PROBE_LENGTH - 1, UNKNOWN)):
        changed_ids = token_ids.copy()
        changed_ids[:, position:] = token_id
        difference = np.abs(np.asarray(compute_logits(changed_ids), float) - logits)[:, :position]
        if difference.max() > 1e-5 * np.abs(logits).max():
            raise InputError(
                f"{name} is not causal: its logits before position {position} depend on later "
                "`token_ids`, so it would learn to copy its targets. Use a causal mask or padding.",
                parameter="decoder",
            )
