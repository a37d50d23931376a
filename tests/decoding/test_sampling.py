from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from decoding import table_decoder
from decoding.table_decoder import A, B, C
from papers.cases import create_noise

from tfcaption.decoding.constraints import DecodingConstraints, build_constraints
from tfcaption.decoding.ensemble import Ensemble
from tfcaption.decoding.sampling import sample_captions
from tfcaption.layers import Noise
from tfcaption.text import END, START, UNKNOWN, Tokenizer, Vocabulary

NUM_SAMPLES = 6000
DEFAULT_CONSTRAINTS = DecodingConstraints.create_default(table_decoder.VOCABULARY_SIZE)
FIRST_TOKEN_TABLE = table_decoder.create_table(
    {START: {A: 0.25, B: 0.15, C: 0.1, UNKNOWN: 0.3, END: 0.2}}
)


def draw_samples(
    tables, num_steps, constraints=DEFAULT_CONSTRAINTS, count=NUM_SAMPLES, seed=0, **options
):
    return sample_captions(
        table_decoder.create_ensemble(tables),
        constraints,
        count,
        num_steps,
        create_noise(seed),
        **options,
    )


@pytest.mark.parametrize(
    ("options", "frequencies"),
    [
        ({}, [5, 3, 2]),
        ({"temperature": 0.5}, [25, 9, 4]),
        ({"temperature": 2}, np.sqrt([5, 3, 2])),
        ({"top_k": 1}, [1, 0, 0]),
        ({"top_k": 2}, [5, 3, 0]),
        ({"top_k": 100}, [5, 3, 2]),
        ({"top_p": 0.01}, [1, 0, 0]),
        ({"top_p": 0.6}, [5, 3, 0]),
        ({"top_p": 0.85}, [5, 3, 2]),
        ({"top_k": 2, "top_p": 0.6}, [1, 0, 0]),
        ({"temperature": 0.5, "top_p": 0.6}, [1, 0, 0]),
        ({"temperature": 1e-10, "top_k": 2}, [1, 0, 0]),
        ({"temperature": 1e-50}, [1, 0, 0]),
        ({"temperature": 1e10}, [1, 1, 1]),
        ({"temperature": np.inf}, [1, 1, 1]),
    ],
    ids=str,
)
def test_first_token_frequencies(options, frequencies):
    expected = np.r_[[0] * A, frequencies] / np.sum(frequencies)
    actual = (
        np.bincount(
            np.ravel(draw_samples(FIRST_TOKEN_TABLE, 1, **options).token_ids),
            minlength=table_decoder.VOCABULARY_SIZE,
        )
        / NUM_SAMPLES
    )
    np.testing.assert_allclose(actual, expected, atol=0.025)
    assert not actual[expected == 0].any()


@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_caption_frequencies_with_dynamic_batch_size(xla):
    probabilities = {START: {A: 0.5, B: 0.5}, A: {A: 0.3, B: 0.3, END: 0.4}, B: {A: 0.6, END: 0.4}}
    table, adapter = table_decoder.create_table(probabilities), table_decoder.create_table_adapter()

    def run_sampling(tables, seed):
        ensemble = Ensemble([adapter], [{"regions": tables}])
        return sample_captions(
            ensemble, DEFAULT_CONSTRAINTS, NUM_SAMPLES // 60, 3, Noise(seed), length_penalty=0.7
        )

    signature = [tf.TensorSpec((None, *table.shape[1:])), tf.TensorSpec((2,), tf.int32)]
    graph = tf.function(run_sampling, input_signature=signature, jit_compile=xla, autograph=False)
    actual = tf.nest.map_structure(np.asarray, graph(table.repeat(60, 0), [0, 1]))
    samples = [pair for image in range(60) for pair in table_decoder.list_captions(actual, image)]
    counts = Counter(token_ids for token_ids, _ in samples)
    for token_ids, total in table_decoder.search_exhaustively(table[0], 3):
        assert counts[token_ids] / NUM_SAMPLES == pytest.approx(np.exp(total), abs=0.025)
    for token_ids, score in dict(samples).items():
        assert score == pytest.approx(
            table_decoder.sum_log_probs(table[0], token_ids) / len(token_ids) ** 0.7, abs=1e-5
        )
    assert np.array_equal(actual.finished, (actual.token_ids == END).any(-1))
    table_decoder.assert_attention_matches_tokens(actual)


def test_samples_respect_bans_and_no_repeat():
    constraints = build_constraints(
        Vocabulary(["ant", "bee", "cat"]), Tokenizer("en"), ban=["ant bee"]
    )
    samples = dict(
        table_decoder.list_captions(
            draw_samples(np.zeros_like(FIRST_TOKEN_TABLE), 4, constraints, no_repeat=1)
        )
    )

    def is_allowed(token_ids):
        return len(set(token_ids)) == len(token_ids) and (A, B) not in (
            token_ids[i : i + 2] for i in range(3)
        )

    assert (
        samples.keys()
        == dict(
            table_decoder.search_exhaustively(FIRST_TOKEN_TABLE[0], is_allowed=is_allowed)
        ).keys()
    )


def test_seed_determines_samples():
    first, repeated, other = (
        draw_samples(table_decoder.create_random_tables(0), 4, count=20, seed=s) for s in (0, 0, 1)
    )
    assert np.array_equal(first.token_ids, repeated.token_ids)
    assert not np.array_equal(first.token_ids, other.token_ids)
