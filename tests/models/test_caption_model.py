"""The checks on a decoder that has its own `call`."""

import keras
import pytest
import tensorflow as tf
from papers import cases

from tfcaption.errors import InputError


class TransformingDecoder(keras.Layer):
    """Returns `transform(embeddings, token_ids, gate)`. The gate is initialized to zero."""

    def __init__(self, transform):
        super().__init__()
        self.transform = transform
        self.embedding = keras.layers.Embedding(cases.VOCABULARY_SIZE, cases.VOCABULARY_SIZE)
        self.gate = self.add_weight((), "zeros")

    def build(self, input_shape):
        self.embedding.build()

    def call(self, inputs):
        return self.transform(self.embedding(inputs["token_ids"]), inputs["token_ids"], self.gate)


def count_tokens(token_ids):
    return tf.math.count_nonzero(token_ids, 1, dtype=tf.float32)[:, None, None]


INVALID_TRANSFORMS = {
    "bidirectional": (lambda x, *_: tf.cumsum(x, 1, reverse=True), "not causal"),
    "one ahead": (lambda x, *_: tf.concat([x[:, 1:], x[:, -1:]], 1), "not causal"),
    "zero gate": (lambda x, _, gate: x + gate * tf.cumsum(x, 1, reverse=True), "not causal"),
    "reads length": (lambda x, ids, _: x * count_tokens(ids), "not causal"),
    "last step": (lambda x, *_: x[:, -1], r"Expected: \(2, 5, 11\). Received: \(2, 11\)"),
    "wrong size": (lambda x, *_: x[..., 1:], r"Received: \(2, 5, 10\)"),
    "softmax": (lambda x, *_: tf.nn.softmax(x), "returns probabilities"),
    "tuple": (lambda x, *_: (x, x), "must return a tensor"),
    "no logits": (lambda x, *_: {"scores": x}, "the key 'logits'"),
    "heads first": (lambda x, *_: {"logits": x, "attention": x[:, None]}, "'attention' with"),
}


@pytest.mark.parametrize("name", INVALID_TRANSFORMS)
def test_invalid_decoder_is_refused(name):
    transform, message = INVALID_TRANSFORMS[name]
    with pytest.raises(InputError, match=message) as error:
        cases.build_for_paper(TransformingDecoder(transform))
    assert error.value.parameter == "decoder"


def test_causal_decoder_is_accepted_with_unchanged_weights():
    decoder = TransformingDecoder(lambda x, _, g: {"logits": g * tf.cumsum(x, 1), "attention": x})
    assert cases.build_for_paper(decoder).built
    assert decoder.gate.numpy() == 0
