import numpy as np
import pytest
import tensorflow as tf
from decoding import table_decoder
from decoding.table_decoder import A, B, C
from papers import cases, reference

from tfcaption.text import END, PAD, RESERVED, START


def run_reference(name):
    paper, options, decoder, inputs = cases.get_case(name)
    for index, image, token_ids in cases.iterate_captions(inputs):
        log_probs, _, log_likelihood, penalty = reference.run_paper(
            paper, cases.get_arrays(decoder), image, token_ids, **options
        )
        yield index, token_ids, log_probs, log_likelihood, penalty


def test_totals_count_real_tokens_and_captions():
    totals = cases.compute_totals(*cases.get_case("soft")[2:], capacity=32)
    assert (float(totals["num_tokens"]), float(totals["num_captions"])) == (16, 5)
    log_likelihood = sum(log_likelihood for *_, log_likelihood, _ in run_reference("soft"))
    assert float(totals["cross_entropy"]) == pytest.approx(-log_likelihood, rel=1e-5)


def test_label_smoothing_mixes_in_uniform_target():
    totals = cases.compute_totals(*cases.get_case("nic")[2:], label_smoothing=0.2, capacity=32)
    loss = cross_entropy = 0
    for _, token_ids, log_probs, log_likelihood, _ in run_reference("nic"):
        loss -= np.sum(
            (0.8 * np.eye(cases.VOCABULARY_SIZE)[token_ids] + 0.2 / cases.VOCABULARY_SIZE)
            * log_probs
        )
        cross_entropy -= log_likelihood
    assert float(totals["loss"]) == pytest.approx(loss, rel=1e-5)
    assert float(totals["cross_entropy"]) == pytest.approx(cross_entropy, rel=1e-5)


def test_weights_scale_log_likelihood_but_not_penalty():
    weights = np.float32([[2, -1, 0], [0.5, 9, -3]])
    expected = sum(
        penalty - weights[index] * log_likelihood
        for index, *_, log_likelihood, penalty in run_reference("soft")
    )
    actual = cases.compute_totals(*cases.get_case("soft")[2:], weights=weights)["loss"]
    assert float(actual) == pytest.approx(expected, rel=1e-5)


def test_padding_batch_has_zero_totals():
    totals = cases.compute_totals(*cases.get_case("hard")[2:], np.full((2, 3, 4), PAD), capacity=16)
    assert not any(map(float, totals.values()))


def test_seed_determines_dropout():
    decoder = cases.create_decoder("soft", dropout=0.3, output_dropout=0.3)
    first, repeated, other = (
        float(
            cases.compute_totals(
                decoder, cases.create_inputs("soft"), noise=cases.create_noise(seed)
            )["loss"]
        )
        for seed in (0, 0, 1)
    )
    assert first == repeated != other


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_scheduled_sampling_replaces_inputs_at_its_rate(rate):
    """The model samples B for the target A, after which END has probability 0.5, not 0.1."""
    table = table_decoder.create_table(
        {START: {B: 0.999, A: 0.001}, A: {END: 0.1, C: 0.9}, B: {END: 0.5, C: 0.5}}
    )
    captions, decoder = (
        np.tile([A, END], (1, 4000, 1)),
        table_decoder.TableDecoder(table_decoder.VOCABULARY_SIZE),
    )
    totals = cases.compute_totals(
        decoder, {"regions": table}, captions, sampling_rate=tf.constant(rate, "float32")
    )
    gain = -float(totals["loss"]) / 4000 - np.log(0.001 * 0.1)
    assert gain / np.log(5) == pytest.approx(rate, abs=0.025)


def test_samples_are_scored_over_allowed_tokens_without_penalty():
    expected, weights = 0, np.float32([[2, -1, -1], [1, 0, 0]])
    for index, token_ids, log_probs, _, _ in run_reference("soft"):
        allowed_mass = np.exp(log_probs[:, [END, *range(RESERVED, cases.VOCABULARY_SIZE)]]).sum(1)
        expected -= weights[index] * np.sum(
            log_probs[range(len(token_ids)), token_ids] - np.log(allowed_mass)
        )
    actual = cases.compute_totals(*cases.get_case("soft")[2:], weights=weights, is_sampled=True)[
        "loss"
    ]
    assert float(actual) == pytest.approx(expected, rel=1e-5)
