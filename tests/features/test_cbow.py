import random

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfcaption.features import cbow
from tfcaption.features.cbow import CBOW, NO_WORD, ExampleSampler, count_words, train_cbow

CONTEXTS = np.array([[0, 1, NO_WORD], [NO_WORD, 2, NO_WORD], [3, 3, 0]], np.int32)
CANDIDATES = np.array([[2, 0, 0], [1, 1, 3], [4, 0, 2]], np.int32)


def test_loss_and_update_match_numpy():
    inputs, outputs = np.random.default_rng(0).normal(size=(2, 5, 4))
    model = CBOW(5, 4)
    model.set_weights([inputs, outputs])
    expected_losses, expected_inputs, expected_outputs = [], inputs.copy(), outputs.copy()
    for row, (target, *negatives) in zip(CONTEXTS, CANDIDATES, strict=True):
        context = row[row != NO_WORD]
        hidden, loss = inputs[context].mean(axis=0), 0
        for word, label in [(target, 1), *((word, 0) for word in negatives if word != target)]:
            probability = 1 / (1 + np.exp(-outputs[word] @ hidden))
            loss -= np.log(probability if label else 1 - probability)
            step = 0.1 * (label - probability)
            expected_outputs[word] += step * hidden
            for context_word in context:
                expected_inputs[context_word] += step * outputs[word] / len(context)
        expected_losses.append(loss)

    batch = tf.constant(CONTEXTS), tf.constant(CANDIDATES)
    np.testing.assert_allclose(model(batch), expected_losses, rtol=1e-5)
    model.apply_sgd_step(batch, tf.constant(0.1))
    np.testing.assert_allclose(model.get_weights(), [expected_inputs, expected_outputs], atol=1e-5)


def test_contexts_are_windows_within_one_sentence():
    token_ids = np.arange(3000, dtype=np.int32)  # No word is frequent enough to be subsampled.
    sampler = ExampleSampler(np.ones(len(token_ids)), seed=0)
    contexts, candidates = sampler.sample_examples(token_ids, token_ids // 15)
    assert sorted(candidates[:, 0]) == token_ids.tolist()
    radii = set()
    for row, target in zip(contexts, candidates[:, 0], strict=True):
        context = row[row != NO_WORD]
        radius, start = np.abs(context - target).max(), target // 15 * 15
        assert context.tolist() == [
            word for word in range(start, start + 15) if 0 < abs(word - target) <= radius
        ]
        radii.add(radius)
    assert radii == {1, 2, 3, 4, 5}


def test_subsampling_and_noise_follow_word2vec():
    counts = np.array([8100.0, 1600, 300])
    token_ids = np.repeat(np.arange(3, dtype=np.int32), 30_000)
    _, candidates = ExampleSampler(counts, 0).sample_examples(token_ids, 0 * token_ids)
    frequencies = counts / counts.sum()
    keep_rates = (np.sqrt(frequencies / 1e-3) + 1) * 1e-3 / frequencies
    np.testing.assert_allclose(np.bincount(candidates[:, 0]) / 30_000, keep_rates, rtol=0.1)
    negative_counts = np.bincount(candidates[:, 1:].ravel())
    noise = counts**0.75 / sum(counts**0.75)
    np.testing.assert_allclose(negative_counts / negative_counts.sum(), noise, atol=0.01)


def test_word_counts_are_bounded_and_keep_required_words(monkeypatch):
    monkeypatch.setattr(cbow, "MAX_COUNTED_WORDS", 20)
    monkeypatch.setattr(cbow, "MAX_CONTEXT_WORDS", 1)
    sentences = [["rare"], *(["the", "the", "of", f"unique{index}"] for index in range(100))]
    assert count_words(sentences, {"rare", "absent"}) == {"rare": 1, "the": 200}


def test_chunks_are_bounded_and_hold_whole_sentences(monkeypatch):
    monkeypatch.setattr(cbow, "CHUNK_TOKEN_COUNT", 3)
    chunks = cbow.encode_chunks([["a", "unknown", "b"]] * 3, {"a": 0, "b": 1})
    assert [(tokens.tolist(), sentences.tolist()) for tokens, sentences in chunks] == [
        ([0, 1, 0, 1], [0, 0, 1, 1]),
        ([0, 1], [2, 2]),
    ]


@pytest.fixture(scope="module")
def sentences():
    numbers = np.random.default_rng(0).integers(40, size=(600, 4))
    topics = [("dog", "x"), ("puppy", "x"), ("car", "y")] * 200
    return [
        [word, *(f"{topic}{number}" for number in row)]
        for (word, topic), row in zip(topics, numbers, strict=True)
    ]


def train_matrix(sentences, seed):
    return np.array(list(train_cbow(sentences, ["dog", "puppy", "car"], 16, seed).values()))


@pytest.fixture(scope="module")
def matrix(sentences):
    return train_matrix(sentences, seed=0)


def test_shared_contexts_give_similar_vectors(matrix):
    dog, puppy, car = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    assert dog @ puppy > dog @ car + 0.3


def test_result_depends_only_on_seed(sentences, matrix):
    def draw_global_numbers():
        return random.random(), np.random.random(), float(keras.random.uniform(()))

    keras.utils.set_random_seed(7)
    expected = draw_global_numbers()
    keras.utils.set_random_seed(7)
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        repeated = train_matrix(sentences, seed=0)
    finally:
        keras.config.set_dtype_policy(policy)
    assert draw_global_numbers() == expected
    np.testing.assert_array_equal(repeated, matrix)
    assert not np.allclose(train_matrix(sentences, seed=1), matrix)
