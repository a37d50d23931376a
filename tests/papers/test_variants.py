"""The papers' decoders with one part replaced."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases

from tfcaption.errors import InputError
from tfcaption.papers.registry import PAPERS
from tfcaption.text import PAD


class SqueezeExcitation(keras.Layer):
    def build(self, input_shape):
        self.excitation = keras.layers.Dense(input_shape[-1], "sigmoid")

    def call(self, inputs):
        return inputs * self.excitation(tf.reduce_mean(inputs, 1, keepdims=True))


class DotProductAttention(keras.Layer):
    def build(self, query_shape, value_shape):
        self.projection = keras.layers.Dense(value_shape[-1])

    def call(self, query, value, query_bias=None, value_mask=None):
        query = query if query_bias is None else tf.concat([query, query_bias], -1)
        weights = tf.nn.softmax(tf.matmul(self.projection(query), value, transpose_b=True))
        return weights @ value, weights


def create_variant(paper, method, create_part, **settings):
    decoder_class = type("Variant", (PAPERS[paper].decoder,), {method: create_part})
    return cases.create_decoder(paper, decoder_class, **settings)


def assert_part_trains_and_decodes(decoder, paper, part):
    """Its weights are stored and get gradients, and search scores as teacher forcing does."""
    inputs = cases.create_inputs(paper, num_sequences=1)
    hypotheses = cases.search_captions(decoder, inputs, 2, 2)
    captions = hypotheses.token_ids.numpy()[:, 0]
    assert np.all(captions[..., 0] != PAD)

    def compute_loss():
        totals = cases.compute_totals(decoder, inputs, captions)
        assert_allclose(totals["cross_entropy"], -np.sum(hypotheses.scores), rtol=1e-5)
        return totals["loss"]

    gradients = cases.compute_gradients(decoder, compute_loss)
    names = [name for name in gradients if name.startswith(f"{part}/")]
    assert len(names) == len(getattr(decoder, part).weights) > 0
    assert all(np.any(gradients[name]) and np.isfinite(gradients[name]).all() for name in names)


def get_settings(paper):
    """Hard attention must not sample, so that training and decoding are comparable."""
    return {"expectation_rate": 1, "decode_with": "expectation"} if paper == "hard" else {}


@pytest.mark.parametrize("cell_class", [keras.layers.GRUCell, keras.layers.LSTMCell])
@pytest.mark.parametrize("paper", PAPERS)
def test_replaced_cell(paper, cell_class):
    settings = {"sentinel": False} if paper == "adaptive" else get_settings(paper)
    decoder = create_variant(paper, "create_cell", lambda self: cell_class(self.units), **settings)
    assert isinstance(decoder.cell.cell, cell_class)
    assert_part_trains_and_decodes(decoder, paper, "cell")


@pytest.mark.parametrize(
    "paper", [name for name, x in PAPERS.items() if hasattr(x.decoder, "create_attention")]
)
def test_replaced_attention(paper):
    settings = get_settings(paper)
    decoder = create_variant(paper, "create_attention", lambda _: DotProductAttention(), **settings)
    assert_part_trains_and_decodes(decoder, paper, "attention")


def test_replaced_channel_attention():
    decoder = create_variant("eca", "create_channel_attention", lambda _: SqueezeExcitation())
    assert_part_trains_and_decodes(decoder, "eca", "channel_attention")


@pytest.mark.parametrize(
    ("paper", "units", "message"), [("nic", 5, "state_size=5"), ("adaptive", 6, "sentinel=False")]
)
def test_incompatible_cell_is_refused(paper, units, message):
    with pytest.raises(InputError, match=message):
        create_variant(paper, "create_cell", lambda _: keras.layers.GRUCell(units))
