import numpy as np
import pytest
import tensorflow as tf
from decoding import table_decoder
from decoding.table_decoder import (
    EXHAUSTIVE_BEAM,
    A,
    B,
    C,
    assert_same_captions,
    list_captions,
    search_tables,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from tfcaption.decoding.beam_search import run_beam_search
from tfcaption.decoding.constraints import DecodingConstraints, build_constraints
from tfcaption.decoding.ensemble import Ensemble
from tfcaption.text import END, PAD, START, UNKNOWN, Tokenizer, Vocabulary

few_examples = settings(max_examples=12)
seeds, penalties = st.integers(0, 10**6), st.sampled_from([0, 0.7, 2])
VOCABULARY_AND_TOKENIZER = Vocabulary(["ant", "bee", "cat"]), Tokenizer("en")


def test_unfinished_caption_is_marked():
    hypotheses = search_tables(
        table_decoder.create_table({START: {A: 1}, A: {A: 0.6, B: 0.4}, B: {A: 0.5, B: 0.5}}), 2
    )
    assert list_captions(hypotheses)[0] == ((A, A, A, A), pytest.approx(3 * np.log(0.6), abs=1e-5))
    assert not np.any(hypotheses.finished)


def test_finished_caption_outranks_unfinished():
    table = table_decoder.create_table({START: {A: 0.9, B: 0.1}, A: {A: 1}, B: {END: 1}})
    hypotheses = search_tables(table, 2)
    assert [token_ids for token_ids, _ in list_captions(hypotheses)] == [(B, END), (A, A, A, A)]
    assert hypotheses.finished.numpy().ravel().tolist() == [True, False]


@pytest.mark.parametrize(("penalty", "token_ids"), [(0, (A, END)), (1, (B, C, END))])
def test_length_penalty_favors_longer_caption(penalty, token_ids):
    table = table_decoder.create_table(
        {START: {A: 0.55, B: 0.45}, A: {END: 1}, B: {C: 1}, C: {END: 1}}
    )
    score = np.log(0.55) if penalty == 0 else np.log(0.45) / 3
    best = list_captions(search_tables(table, 2, length_penalty=penalty))[0]
    assert best == (token_ids, pytest.approx(score, abs=1e-5))


def test_bonus_reranks_only_finished_captions():
    probabilities = {START: {A: 0.5, B: 0.3, C: 0.2}, A: {END: 1}, B: {END: 1}, C: {C: 1}}
    hypotheses = search_tables(
        table_decoder.create_table(probabilities),
        3,
        bonus=lambda token_ids: tf.cast(token_ids[..., 0], "float32"),
    )
    assert list_captions(hypotheses) == [
        ((B, END), pytest.approx(np.log(0.3) + B, abs=1e-5)),
        ((A, END), pytest.approx(np.log(0.5) + A, abs=1e-5)),
        ((C, C, C, C), pytest.approx(np.log(0.2) + C, abs=1e-5)),
    ]


def test_finished_caption_keeps_its_score():
    probabilities = {START: {A: 0.6, B: 0.4}, A: {END: 1}, B: {B: 1}, END: {A: 0.5, B: 0.5}}
    hypotheses = search_tables(table_decoder.create_table(probabilities), 2, num_steps=8)
    assert hypotheses.token_ids[0, 0, 0].numpy().tolist() == [A, END, *[PAD] * 6]
    assert float(hypotheses.scores[0, 0, 0]) == pytest.approx(np.log(0.6), abs=1e-5)


@pytest.mark.parametrize("beam", [1, 3, EXHAUSTIVE_BEAM])
def test_reserved_ids_and_empty_captions_are_not_generated(beam):
    tables = table_decoder.create_random_tables(0)
    tables[..., [PAD, START, UNKNOWN, END]] += 20
    captions = [token_ids for token_ids, _ in list_captions(search_tables(tables, beam))]
    assert captions
    assert all(x[0] != END and {*x[:-1]} <= {A, B, C} and x[-1] in (A, B, C, END) for x in captions)


def test_literal_end_word_does_not_finish_caption():
    vocabulary = Vocabulary(["the", "end", "<end>"])
    table = table_decoder.create_table({START: {A: 1}, A: {B: 1}, B: {C: 1}, C: {END: 1}})
    assert vocabulary.decode(search_tables(table, 2, 6).token_ids[0, 0, 0]) == [
        "the",
        "end",
        "<end>",
    ]


def test_beam_of_one_equals_greedy_search():
    tables = table_decoder.create_random_tables(1, num_images=8)
    hypotheses = search_tables(tables, 1, num_steps=6, length_penalty=0.7)
    for image, table in enumerate(tables):
        token_ids = [PAD, START]
        while token_ids[-1] != END and len(token_ids) < 8:
            choices = [A, B, C] if token_ids[-1] == START else [A, B, C, END]
            token_ids.append(choices[table[token_ids[-2], token_ids[-1], choices].argmax()])
        assert list_captions(hypotheses, image)[0][0] == tuple(token_ids[2:])


@few_examples
@given(seeds, st.integers(1, 9), st.integers(1, 6), penalties)
def test_batched_search_equals_reference_search(seed, beam, num_steps, penalty):
    tables = table_decoder.create_random_tables(seed, num_images=3)
    hypotheses = search_tables(tables, beam, num_steps, length_penalty=penalty)
    for image, table in enumerate(tables):
        assert_same_captions(
            list_captions(hypotheses, image),
            table_decoder.run_reference_beam_search(table, beam, num_steps, penalty),
        )
    table_decoder.assert_attention_matches_tokens(hypotheses)


@few_examples
@given(seeds, st.integers(2, 9), penalties, st.sampled_from([[], [B]]))
def test_early_stopping_preserves_best_caption(seed, beam, penalty, required):
    tables = table_decoder.create_random_tables(seed)
    constraints = DecodingConstraints.create_default(table_decoder.VOCABULARY_SIZE)._replace(
        required_ids=np.int32(required)
    )
    early, complete = (
        list_captions(
            search_tables(
                tables, beam, 10, constraints, length_penalty=penalty, best_only=best_only
            )
        )
        for best_only in (True, False)
    )
    assert_same_captions(early[:1], complete[:1])


def test_early_stopping_is_disabled_by_bonus():
    table = table_decoder.create_table(
        {START: {A: 0.9, B: 0.1}, A: {END: 1}, B: {C: 1}, C: {END: 1}}
    )
    assert list_captions(search_tables(table, 2, best_only=True))[1][0] == (B, C)
    hypotheses = search_tables(
        table, 2, best_only=True, bonus=lambda x: 9 * tf.cast(x[..., 0], "float32")
    )
    assert list_captions(hypotheses)[0][0] == (B, C, END)


@few_examples
@given(seeds, penalties, st.sampled_from([[], [B], [C, A], [A, B, C]]), st.integers(0, 3))
def test_wide_beam_equals_exhaustive_search(seed, penalty, required, no_repeat):
    def is_allowed(token_ids):
        ngrams = [token_ids[i : i + no_repeat] for i in range(len(token_ids) - no_repeat + 1)]
        return set(required) <= set(token_ids) and (
            not no_repeat or len(set(ngrams)) == len(ngrams)
        )

    tables = table_decoder.create_random_tables(seed)
    constraints = DecodingConstraints.create_default(table_decoder.VOCABULARY_SIZE)._replace(
        required_ids=np.int32(required)
    )
    hypotheses = search_tables(
        tables, EXHAUSTIVE_BEAM, 4, constraints, length_penalty=penalty, no_repeat=no_repeat
    )
    assert_same_captions(
        list_captions(hypotheses),
        table_decoder.search_exhaustively(tables[0], 4, penalty, is_allowed),
    )
    table_decoder.assert_attention_matches_tokens(hypotheses)


@few_examples
@given(seeds, st.integers(1, 3), st.sampled_from([["ant"], ["cat", "bee"]]), st.booleans())
def test_narrow_beam_includes_required_words(seed, beam, require, bans_adjacent):
    tables = table_decoder.create_random_tables(seed, num_images=3)
    constraints = build_constraints(
        *VOCABULARY_AND_TOKENIZER, require, ["cat bee", "bee cat"] * bans_adjacent
    )
    hypotheses = search_tables(tables, beam, 6, constraints)
    for image, table in enumerate(tables):
        assert list_captions(hypotheses, image) or bans_adjacent
        for token_ids, score in list_captions(hypotheses, image):
            assert set(constraints.required_ids) <= set(token_ids)
            assert score == pytest.approx(table_decoder.sum_log_probs(table, token_ids), abs=1e-4)
    assert_same_captions(
        list_captions(search_tables(tables[1:2], beam, 6, constraints)),
        list_captions(hypotheses, 1),
    )


def test_required_words_respect_adjacency_bans():
    tables, constraints = (
        table_decoder.create_random_tables(2),
        build_constraints(*VOCABULARY_AND_TOKENIZER, ["ant", "bee"], ["ant bee", "bee ant"]),
    )

    def is_allowed(token_ids):
        return {A, B} <= set(token_ids) and {A, B} not in (
            {*token_ids[i : i + 2]} for i in range(3)
        )

    assert_same_captions(
        list_captions(search_tables(tables, EXHAUSTIVE_BEAM, 4, constraints)),
        table_decoder.search_exhaustively(tables[0], 4, 0, is_allowed),
    )


def test_too_many_required_words_give_no_caption():
    assert (
        list_captions(
            search_tables(
                table_decoder.create_random_tables(0),
                3,
                1,
                build_constraints(*VOCABULARY_AND_TOKENIZER, ["ant", "bee"]),
            )
        )
        == []
    )


def test_conditions_are_searched_independently():
    tables = table_decoder.create_random_tables(3, num_images=2)
    condition = np.float32(
        np.random.default_rng(0).normal(size=(2, 3, table_decoder.VOCABULARY_SIZE))
    )
    hypotheses = run_beam_search(
        table_decoder.create_ensemble(tables, condition=condition),
        DecodingConstraints.create_default(table_decoder.VOCABULARY_SIZE),
        2,
        4,
    )
    for image, variant in np.ndindex(2, 3):
        table = log_softmax(tables[image] + condition[image, variant], -1)
        assert_same_captions(
            list_captions(hypotheses, image, variant),
            table_decoder.run_reference_beam_search(table, 2),
        )


def test_ensemble_averages_probabilities():
    members = [table_decoder.create_random_tables(seed) for seed in range(3)]
    hypotheses = run_beam_search(
        table_decoder.create_ensemble(*members),
        DecodingConstraints.create_default(table_decoder.VOCABULARY_SIZE),
        4,
        4,
    )
    assert_same_captions(
        list_captions(hypotheses),
        table_decoder.run_reference_beam_search(np.log(np.exp(members).mean(0))[0], 4),
    )


@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_dynamic_batch_size_graph_equals_eager_search(xla):
    adapter = table_decoder.create_table_adapter()
    constraints = build_constraints(*VOCABULARY_AND_TOKENIZER, ["cat"], ["ant bee"])

    def run_search(tables):
        ensemble = Ensemble([adapter], [{"regions": tables}])
        return run_beam_search(ensemble, constraints, 3, 6, length_penalty=0.7, no_repeat=2)

    signature = [tf.TensorSpec((None, *[table_decoder.VOCABULARY_SIZE] * 3))]
    graph = tf.function(run_search, input_signature=signature, jit_compile=xla, autograph=False)
    for num_images in [3] if xla else [1, 3]:
        tables = tf.constant(table_decoder.create_random_tables(4, num_images))
        hypotheses, expected = graph(tables), run_search(tables)
        for image in range(num_images):
            assert_same_captions(list_captions(hypotheses, image), list_captions(expected, image))
        table_decoder.assert_attention_matches_tokens(hypotheses)


@pytest.mark.parametrize(("prefix", "min_words"), [("", 0), ("好", 0), ("", 3), ("一个", 2)])
def test_bans_prefix_and_min_words_equal_exhaustive_search(prefix, min_words):
    vocabulary, ban = Vocabulary(["第", "一个", "好"]), ["第一", "个好好"]
    constraints = build_constraints(vocabulary, Tokenizer("zh"), (), ban, prefix, min_words)

    def is_allowed(token_ids):
        words = vocabulary.decode(token_ids)
        text = "".join(words)
        has_banned_text = any(banned in text for banned in ban)
        return text.startswith(prefix) and len(words) >= min_words and not has_banned_text

    tables = table_decoder.create_random_tables(5)
    expected = table_decoder.search_exhaustively(tables[0], is_allowed=is_allowed)
    assert 0 < len(expected) < len(table_decoder.search_exhaustively(tables[0]))
    hypotheses = search_tables(tables, EXHAUSTIVE_BEAM, 4, constraints)
    assert_same_captions(list_captions(hypotheses), expected)
