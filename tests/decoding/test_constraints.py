import itertools

import numpy as np
import pytest
import tensorflow as tf

from tfcaption.decoding.constraints import (
    MAX_BANNED,
    MAX_REQUIRED,
    NEGATIVE_INFINITY,
    DecodingConstraints,
    build_constraints,
)
from tfcaption.errors import InputError
from tfcaption.text import END, PAD, RESERVED, Tokenizer, UnknownWordError, Vocabulary

TOKENIZER = Tokenizer.fit("en", ["A dog."])
VOCABULARY = Vocabulary(["a", "dog", ",", "▽a", "Dog", "'s"])
MAX_LENGTH = 4
# Every caption of up to MAX_LENGTH steps, finished or not.
CAPTIONS = [
    tokens
    for length in range(MAX_LENGTH + 1)
    for tokens in itertools.product(VOCABULARY.words, repeat=length)
]
TOKEN_IDS = np.array(
    [([*VOCABULARY.encode(tokens), END] + [PAD] * MAX_LENGTH)[:MAX_LENGTH] for tokens in CAPTIONS],
    np.int32,
)[None]


def list_allowed_captions(constraints, no_repeat=0, jit_compile=False):
    def mask_step(states, token_ids, step):
        log_probs = tf.zeros((*states.shape, len(VOCABULARY)))
        return constraints.apply(log_probs, states, token_ids, step, no_repeat)

    if jit_compile:
        mask_step = tf.function(mask_step, jit_compile=True, autograph=False)
    states, is_allowed = tf.zeros(TOKEN_IDS.shape[:2], tf.int32), True
    for step in range(MAX_LENGTH):
        history = tf.constant(np.where(np.arange(MAX_LENGTH) < step, TOKEN_IDS, PAD))
        next_ids = TOKEN_IDS[..., step]
        log_probs = tf.gather(mask_step(states, history, tf.constant(step)), next_ids, batch_dims=2)
        is_allowed &= (log_probs.numpy() > NEGATIVE_INFINITY / 2) | (next_ids == PAD)
        states = constraints.advance(states, next_ids)
    return list(itertools.compress(CAPTIONS, is_allowed[0]))


def fold_tokens(tokens):
    return [token.removeprefix("▽").lower() for token in tokens]


def count_words(tokens):
    return sum(token not in (",", "'s") for token in tokens)


def has_repeated_ngram(tokens, size):
    ngrams = list(zip(*(fold_tokens(tokens)[start:] for start in range(size)), strict=False))
    return len(set(ngrams)) < len(ngrams)


def test_default_constraints_forbid_reserved_ids_and_empty_caption():
    constraints = DecodingConstraints.create_default(len(VOCABULARY))
    assert list_allowed_captions(constraints) == CAPTIONS[1:]
    assert np.flatnonzero(constraints.penalty[0]).tolist() == sorted({*range(RESERVED)} - {END})


@pytest.mark.parametrize("min_words", [0, 1, 2, 3])
def test_min_words_is_reached_with_one_step_left_for_end(min_words):
    constraints = build_constraints(VOCABULARY, TOKENIZER, min_words=min_words)
    expected = [tokens for tokens in CAPTIONS if count_words(tokens[:3]) >= max(min_words, 1)]
    assert list_allowed_captions(constraints) == expected


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_repeat_ignores_case(size):
    constraints = build_constraints(VOCABULARY, TOKENIZER)
    expected = [
        tokens
        for tokens in CAPTIONS
        if count_words(tokens[:3]) and not has_repeated_ngram(tokens, size)
    ]
    assert list_allowed_captions(constraints, no_repeat=size) == expected


@pytest.mark.parametrize(
    ("prefix", "folded_prefix"),
    [("DOG", ["dog"]), ("a Dog's", ["a", "dog", "'s"]), (" a, ", ["a", ","])],
)
def test_prefix_allows_every_case_variant(prefix, folded_prefix):
    constraints = build_constraints(VOCABULARY, TOKENIZER, prefix=prefix)
    expected = [
        tokens for tokens in CAPTIONS if fold_tokens(tokens[: len(folded_prefix)]) == folded_prefix
    ]
    assert list_allowed_captions(constraints) == expected


def test_prefix_may_repeat_ngrams():
    constraints = build_constraints(VOCABULARY, TOKENIZER, prefix="a a")
    captions = list_allowed_captions(constraints, no_repeat=1)
    assert ("a", "a", "dog") in captions
    assert ("a", "a", "a") not in captions


def test_combined_constraints_compile_with_xla():
    constraints = build_constraints(VOCABULARY, TOKENIZER, ban=["A DOG"], prefix="dog", min_words=2)
    expected = [
        tokens
        for tokens in CAPTIONS
        if fold_tokens(tokens[:1]) == ["dog"]
        and count_words(tokens[:3]) >= 2
        and "adog" not in "".join(fold_tokens(tokens)).replace(",", "")
        and not has_repeated_ngram(tokens, 2)
    ]
    assert list_allowed_captions(constraints, no_repeat=2, jit_compile=True) == expected


def test_required_words_map_to_canonical_ids():
    constraints = build_constraints(VOCABULARY, TOKENIZER, require=["Dog", "A dog"])
    assert VOCABULARY.decode(constraints.required_ids) == ["dog", "a"]


@pytest.mark.parametrize(
    ("arguments", "token_count"),
    [
        ({"require": ["a", "dog"]}, 2),
        ({"prefix": "a dog,", "require": ["dog"]}, 3),
        ({"prefix": "a,", "require": ["dog"], "min_words": 4}, 5),
    ],
)
def test_check_max_words(arguments, token_count):
    constraints = build_constraints(VOCABULARY, TOKENIZER, **arguments)
    constraints.check_max_words(token_count)
    with pytest.raises(InputError, match=f"`max_words` must be at least {token_count}"):
        constraints.check_max_words(token_count - 1)


@pytest.mark.parametrize("arguments", [{"require": ["dgo"]}, {"prefix": "a dgo"}])
def test_unknown_word_raises(arguments):
    with pytest.raises(UnknownWordError, match=r"'dgo'.*dog"):
        build_constraints(VOCABULARY, TOKENIZER, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"require": ["T-shirt"], "ban": ["shirt"]}, "'t-shirt' is in both"),
        ({"prefix": "a, b", "ban": ["A B"]}, "`prefix` contains"),
        ({"require": list("abcdefghi")}, f"at most {MAX_REQUIRED} words"),
        ({"ban": ["a"] * (MAX_BANNED + 1)}, f"at most {MAX_BANNED} words"),
        ({"ban": [*"abcdefghi", "shirt"]}, "excludes every word"),
        ({"min_words": -1}, "`min_words`"),
    ],
)
def test_invalid_constraints_raise(arguments, message):
    with pytest.raises(InputError, match=message):
        build_constraints(Vocabulary([*"abcdefghi,", "t-shirt"]), TOKENIZER, **arguments)
