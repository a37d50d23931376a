"""Each whole decoder, and its gradient, against the paper's equations."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases, reference

from tfcaption.layers import Noise
from tfcaption.models.packing import pack_captions
from tfcaption.models.teacher_forcing import run_teacher_forcing
from tfcaption.papers.registry import PAPERS

DETERMINISTIC = [name for name in cases.CASES if not name.startswith("hard")]


def compute_reference_loss(paper, w, inputs, options):
    actual = (
        reference.run_paper(paper, w, *x, **options) for _, *x in cases.iterate_captions(inputs)
    )
    return sum(penalty - log_likelihood for *_, log_likelihood, penalty in actual)


def assert_slopes(actual, loss, w):
    for name, direction, slope in reference.compute_slopes(loss, w, np.random.default_rng(0)):
        assert np.sum(actual[name] * direction) == pytest.approx(slope, rel=2e-3, abs=2e-4), name


def test_every_decoder_has_a_reference():
    assert set(PAPERS) == set(reference.PAPERS) == {x[0] for x in cases.CASES.values()}


@pytest.mark.parametrize("name", cases.CASES)
def test_log_probs_and_attention(name):
    paper, options, decoder, inputs = cases.get_case(name)
    packed = cases.convert_to_tensors(pack_captions(cases.CAPTIONS))
    logits, attention = run_teacher_forcing(
        decoder, cases.convert_to_tensors(inputs), packed, Noise()
    )
    log_probs = packed.unpack(tf.nn.log_softmax(logits)).numpy()
    for index, image, token_ids in cases.iterate_captions(inputs):
        expected, expected_attention, *_ = reference.run_paper(
            paper, cases.get_arrays(decoder), image, token_ids, **options
        )
        assert_allclose(log_probs[: len(token_ids), *index], expected, atol=2e-5)
        assert attention.keys() == expected_attention.keys()
        for key in expected_attention:
            assert_allclose(
                attention[key].numpy()[: len(token_ids), *index], expected_attention[key], atol=1e-5
            )


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_loss_and_weight_gradients(name):
    paper, options, decoder, inputs = cases.get_case(name)
    w = cases.get_arrays(decoder)

    def compute_loss():
        value = cases.compute_totals(decoder, inputs, capacity=20)["loss"]
        assert float(value) == pytest.approx(
            compute_reference_loss(paper, w, inputs, options), rel=1e-5
        )
        return value

    assert_slopes(
        cases.compute_gradients(decoder, compute_loss),
        lambda w: compute_reference_loss(paper, w, inputs, options),
        w,
    )


def test_weight_gradients_under_xla():
    paper, options, decoder, inputs = cases.get_case("adaptive")

    @tf.function(jit_compile=True, autograph=False)
    def compute_compiled_gradients(inputs):
        def compute_loss():
            reads = [(x, tf.convert_to_tensor(x.value)) for x in decoder.weights]
            with keras.StatelessScope(reads):
                return cases.compute_totals(decoder, inputs, capacity=20)["loss"]

        return cases.compute_gradients(decoder, compute_loss)

    w = cases.get_arrays(decoder)
    assert_slopes(
        compute_compiled_gradients(inputs),
        lambda w: compute_reference_loss(paper, w, inputs, options),
        w,
    )


def test_feature_gradients_for_finetuning():
    paper, options, decoder, inputs = cases.get_case("eca")
    w, regions = cases.get_arrays(decoder), tf.constant(inputs["regions"])
    with tf.GradientTape() as tape:
        tape.watch(regions)
        loss = cases.compute_totals(decoder, {"regions": regions})["loss"]
    assert_slopes(
        tape.gradient(loss, {"regions": regions}),
        lambda inputs: compute_reference_loss(paper, w, inputs, options),
        {"regions": np.float64(regions)},
    )


def test_initial_eca_equals_model_without_it():
    decoder, inputs = cases.create_decoder("eca"), cases.create_inputs("eca")
    decoder.channel_attention.kernel.assign(np.zeros(decoder.channel_attention.kernel.shape))
    expected = compute_reference_loss("eca", cases.get_arrays(decoder), inputs, {"eca": False})
    assert float(cases.compute_totals(decoder, inputs)["loss"]) == pytest.approx(expected, rel=1e-5)
