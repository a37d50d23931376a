"""What must hold for every decoder."""

import json

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases

from tfcaption.decoding.ensemble import Ensemble
from tfcaption.layers import Noise
from tfcaption.models.packing import pack_captions
from tfcaption.models.teacher_forcing import run_teacher_forcing
from tfcaption.papers.registry import PAPERS
from tfcaption.text import PAD

every_paper = pytest.mark.parametrize("name", PAPERS)
# The decoders that are given padded regions. A grid is always whole.
every_masking_paper = pytest.mark.parametrize("name", ["adaptive", "adaptive-no-sentinel"])


def pad_regions(inputs, num_real, num_padded):
    """Return `num_real` regions, then `num_padded` masked ones with arbitrary values."""
    padding = np.random.default_rng(num_padded).normal(0, 50, (2, num_padded, cases.CHANNELS))
    regions = np.concatenate([inputs["regions"][:, :num_real], np.float32(padding)], 1)
    return {
        "regions": regions,
        "mask": np.tile(np.arange(num_real + num_padded) < num_real, (2, 1)),
    }


@every_paper
def test_teacher_forcing_equals_stepwise_decoding(name):
    *_, decoder, inputs = cases.get_case(name)
    actual = cases.search_captions(decoder, inputs, 2, 3)
    token_ids = actual.token_ids.numpy().reshape(2, -1, 3)
    if "condition" in inputs:
        inputs = inputs | {"condition": inputs["condition"].repeat(2, 1)}
    packed = cases.convert_to_tensors(pack_captions(token_ids))
    logits, attention = run_teacher_forcing(
        decoder, cases.convert_to_tensors(inputs), packed, Noise()
    )
    log_probs = packed.unpack(tf.nn.log_softmax(logits))
    totals = np.sum(tf.gather(log_probs, packed.targets, batch_dims=3), 0)
    assert_allclose(actual.scores.numpy().reshape(totals.shape), totals, atol=2e-5)
    assert actual.attention.keys() == attention.keys()
    for key, forced in attention.items():
        forced = np.moveaxis(forced, 0, 2)
        stepped = actual.attention[key].numpy().reshape(forced.shape)
        assert_allclose(stepped[token_ids != PAD], forced[token_ids != PAD], atol=1e-5)


@every_paper
def test_embedding_table_does_not_change_log_probs(name):
    *_, decoder, inputs = cases.get_case(name)
    adapter = cases.adapt_decoder(decoder)
    plain, tabulated = (
        Ensemble([adapter], [cases.convert_to_tensors(inputs)], tables)
        for tables in ((), [adapter.embed_vocabulary()])
    )
    token_ids = tf.tile([[4, 10]], (plain.num_groups, 1))
    log_probs = [x.run_step(x.create_states(2, 1), token_ids)[0] for x in (plain, tabulated)]
    assert_allclose(*log_probs, atol=1e-5)


@pytest.mark.parametrize("name", cases.CASES)
def test_config_round_trip(name):
    paper, options, decoder, _ = cases.get_case(name)
    config = json.loads(json.dumps(decoder.get_config()))
    copy = cases.build_for_paper(type(decoder).from_config(config), paper)
    assert copy.get_config() == config == config | options
    shapes = [{k: x.shape for k, x in cases.get_arrays(layer).items()} for layer in (copy, decoder)]
    assert shapes[0] == shapes[1]
    assert len(shapes[0]) == len(decoder.weights), "a run directory would miss a weight"


@every_paper
def test_loss_is_independent_of_padded_length(name):
    *_, decoder, inputs = cases.get_case(name)
    short, long = (
        cases.compute_totals(
            decoder, inputs, np.pad(cases.CAPTIONS, [(0, 0), (0, 0), (0, n - 4)]), capacity=2 * n
        )
        for n in (10, 20)
    )
    for key, value in short.items():
        assert np.isfinite(value)
        assert float(long[key]) == pytest.approx(float(value), rel=1e-6)


@every_masking_paper
@pytest.mark.parametrize("num_real", [1, 4], ids=["no box", "three boxes"])
def test_loss_is_independent_of_padded_regions(name, num_real):
    *_, decoder, inputs = cases.get_case(name)
    plain = cases.compute_totals(decoder, {"regions": inputs["regions"][:, :num_real]})["loss"]
    padded = cases.compute_totals(decoder, pad_regions(inputs, num_real, 3))["loss"]
    assert np.isfinite(plain)
    assert float(padded) == pytest.approx(float(plain), rel=1e-5)


@every_paper
def test_zero_features_and_empty_mask_give_finite_gradients(name):
    *_, decoder, inputs = cases.get_case(name)
    zeros = {k: np.zeros_like(x) for k, x in inputs.items()}
    zeros["mask"] = np.zeros((2, cases.NUM_REGIONS), bool)
    actual = cases.compute_gradients(decoder, lambda: cases.compute_totals(decoder, zeros)["loss"])
    assert all(np.isfinite(x).all() for x in actual.values())
    assert np.any(actual["output_bias"])
