"""`Decoder.call`, and the two adapters, against stepping."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases

from tfcaption.decoding.adapters import SequenceAdapter, StepwiseAdapter
from tfcaption.errors import InputError
from tfcaption.layers import Noise
from tfcaption.layers._kernels import deferred_product
from tfcaption.models.caption_model import create_caption_model
from tfcaption.models.decoder import Decoder, repeat_for_sequences
from tfcaption.papers.nic import NicDecoder
from tfcaption.papers.registry import PAPERS


class CumulativeDecoder(Decoder):
    """Its state is a running sum, which `call` computes for all positions at once."""

    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(vocabulary_size, **kwargs)
        self.image_projection = keras.layers.Dense(self.embedding)

    def call(self, inputs, training=False):
        sums = tf.cumsum(self.embed(inputs["token_ids"], Noise()), 1)
        return self.logits(tf.tanh(sums + self.prepare(inputs, Noise())["image"][:, None]), Noise())

    def prepare(self, inputs, noise):
        return {"image": self.image_projection(inputs["pooled"])}

    def start(self, memory, condition):
        return {"sum": repeat_for_sequences(memory["image"], condition)}

    def embed(self, token_ids, noise):
        return self.lookup(token_ids, noise)

    def step(self, memory, state, embedded, noise):
        return {"sum": state["sum"] + embedded}, tf.tanh(state["sum"] + embedded), {}


class CallOnlyDecoder(keras.Layer):
    """Hides a stepwise decoder behind `call`."""

    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def call(self, inputs, training=False):
        return self.decoder(inputs, training=training)


def assert_call_equals_steps(decoder, paper):
    inputs = cases.convert_to_tensors(cases.create_call_inputs(paper))
    adapter, logits = cases.adapt_decoder(decoder), decoder(inputs)
    memory = adapter.prepare_memory(inputs)
    state = adapter.create_state(memory, inputs.get("condition", tf.zeros((2, 1)))[:, None], 4)
    for t in range(4):
        expected, state, _ = adapter.run_step(memory, state, inputs["token_ids"][:, t, None])
        assert_allclose(logits[:, t], expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("paper", PAPERS)
def test_call_equals_steps(paper):
    assert_call_equals_steps(cases.get_case(paper)[2], paper)


def test_overridden_call_trains_without_step_and_equals_steps(monkeypatch):
    decoder, inputs = cases.create_decoder("nic", CumulativeDecoder), cases.create_inputs("nic")
    assert_call_equals_steps(decoder, "nic")
    with monkeypatch.context() as patch:
        patch.setattr(CumulativeDecoder, "step", None)
        actual = cases.compute_totals(decoder, inputs)["loss"]
    monkeypatch.delattr(CumulativeDecoder, "call")
    stepwise = cases.create_decoder("nic", CumulativeDecoder)
    assert_allclose(actual, cases.compute_totals(stepwise, inputs)["loss"], rtol=1e-5)


@pytest.mark.parametrize("paper", ["soft", "keyword"])
def test_adapters_give_equal_beam_search_and_cross_entropy(paper):
    *_, stepwise, inputs = cases.get_case(paper)
    decoders = stepwise, CallOnlyDecoder(stepwise)
    assert [type(cases.adapt_decoder(x)) for x in decoders] == [StepwiseAdapter, SequenceAdapter]
    expected, actual = (cases.search_captions(x, inputs, 3, 3) for x in decoders)
    assert np.array_equal(actual.token_ids, expected.token_ids)
    assert np.array_equal(actual.finished, expected.finished)
    assert_allclose(actual.scores, expected.scores, atol=1e-5)
    losses = [cases.compute_totals(x, inputs)["cross_entropy"] for x in decoders]
    assert_allclose(*losses, rtol=1e-5)


class TwiceSteppingDecoder(NicDecoder):
    def step(self, memory, state, embedded, noise):
        return super().step(memory, self.cell(state, projected=embedded), embedded, noise)


class OffsetReadingDecoder(NicDecoder):
    def step(self, memory, state, embedded, noise):
        state = self.cell(state, projected=embedded)
        return state, state["h"] + tf.nest.flatten(embedded)[0][..., : self.units], {}


@pytest.mark.parametrize("decoder_class", [TwiceSteppingDecoder, OffsetReadingDecoder])
def test_reusing_projected_input_keeps_gradient_exact(decoder_class, monkeypatch):
    decoder, inputs = cases.create_decoder("nic", decoder_class), cases.create_inputs("nic")

    def compute_loss():
        return cases.compute_totals(decoder, inputs)["loss"]

    actual = cases.compute_gradients(decoder, compute_loss)
    monkeypatch.setattr(deferred_product, "defer_gradients", lambda embedded, probe: embedded)
    for name, expected in cases.compute_gradients(decoder, compute_loss).items():
        assert_allclose(actual[name], expected, atol=1e-5, err_msg=name)


def test_mixed_dtype_policy_is_refused():
    with pytest.raises(InputError, match="precision=bfloat16"):
        NicDecoder(cases.VOCABULARY_SIZE, dtype="mixed_bfloat16")


def test_caption_model_trains_with_fit():
    decoder = cases.create_decoder("nic", dropout=0.05)
    model = create_caption_model(decoder, cases.get_input_shapes("nic"), "nic")
    inputs = cases.create_call_inputs("nic")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss)
    history = model.fit(inputs, np.roll(inputs["token_ids"], -1, 1), epochs=20, verbose=0).history
    assert history["loss"][-1] < history["loss"][0] / 2
