import keras
import numpy as np
import pytest
import tensorflow as tf
from decoding import table_decoder
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import floats
from papers.in_memory import create_corpus

from tfcaption.models.bundle import ModelBundle
from tfcaption.recipes import Recipe
from tfcaption.text import END, PAD, START, UNKNOWN
from tfcaption.training.self_critical import SelfCriticalSampler, compute_advantages

CAPTIONS = [["dog with ball"] * 2, ["ball", "ball zebra"], ["with", "with with"]]
CORPUS = create_corpus(CAPTIONS, min_count=2)
DOG, WITH, BALL = CORPUS.vocabulary.encode(["dog", "with", "ball"])
NUM_SAMPLES = 12


def create_sampler(corpus):
    recipe = Recipe(self_critical_samples=NUM_SAMPLES, max_words=5)
    encoder, decoder = keras.layers.Identity(), table_decoder.TableDecoder()
    bundle = ModelBundle(recipe, corpus.tokenizer, corpus.vocabulary, encoder, decoder)
    return SelfCriticalSampler(bundle, corpus)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=floats(0, 10)))
def test_advantage_subtracts_mean_of_other_samples(rewards):
    others = [np.delete(rewards, i, 1).mean(1) for i in range(rewards.shape[1])]
    np.testing.assert_allclose(
        compute_advantages(rewards), rewards - np.transpose(others), atol=1e-9
    )


def test_reward_counts_end_and_ignores_unknown_tokens():
    reward = create_sampler(CORPUS).reward
    finished, truncated = reward([0, 0], [[DOG, WITH, BALL, END], [DOG, WITH, BALL, PAD]])
    unknown, wrong = reward([1, 1], [[BALL, UNKNOWN, END], [BALL, 99, END]])
    assert finished == pytest.approx(10)
    assert truncated < finished
    assert unknown == pytest.approx(wrong)


def test_samples_replace_captions_and_are_weighted_by_advantage():
    probabilities = {START: {DOG: 1}, DOG: {WITH: 1}, WITH: {BALL: 0.5, END: 0.5}, BALL: {END: 1}}
    shard = {
        "images": np.array([0, 0]),
        "features": {
            "regions": tf.constant(table_decoder.create_table(probabilities).repeat(2, 0))
        },
        "weights": tf.constant([[1.0] * NUM_SAMPLES, [0.0] * NUM_SAMPLES]),  # the second is padding
    }
    sampler = create_sampler(CORPUS)
    actual, repeated, other = (sampler(shard, (0, seed)) for seed in (1, 1, 2))
    token_ids, weights = actual["captions"].targets.numpy(), actual["weights"].numpy()
    is_complete = token_ids[2, 0] == BALL
    assert 0 < is_complete.sum() < NUM_SAMPLES
    assert np.array_equal(np.sign(weights[0]), np.where(is_complete, 1, -1))
    assert not token_ids[:, 1].any()
    assert not weights[1].any()
    assert np.array_equal(weights, repeated["weights"])
    assert not np.array_equal(weights, other["weights"])


def test_image_without_words_has_zero_reward():
    reward = create_sampler(create_corpus([*CAPTIONS, ["..."]], min_count=2)).reward
    assert reward([3], [[DOG, END]]) == 0
