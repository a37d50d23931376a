import itertools

import numpy as np
import pytest
import tensorflow as tf
from papers.cases import create_noise

from tfcaption.layers import Noise

SHAPE = (200, 256)
MAX_RANDOM_CORRELATION = 4.5 / np.sqrt(np.prod(SHAPE))  # In standard errors.


def draw_drop_mask(noise, rate=0.5):
    return noise.dropout(tf.ones(SHAPE), rate).numpy() == 0


def compute_correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.95])
def test_dropout_has_its_rate_and_preserves_mean(rate):
    y = create_noise().dropout(tf.ones(SHAPE), rate).numpy()
    assert np.mean(y == 0) == pytest.approx(rate, abs=0.01)
    np.testing.assert_allclose(np.unique(y), [0, 1 / (1 - rate)], rtol=1e-6)


def test_masks_are_independent_across_draws_steps_and_seeds():
    noise = create_noise()
    masks = [
        draw_drop_mask(noise),
        draw_drop_mask(noise),
        draw_drop_mask(create_noise(1)),
        draw_drop_mask(create_noise(2)),
    ]
    masks += [draw_drop_mask(create_noise().fold_in(tf.constant(step))) for step in range(4)]
    assert (
        max(compute_correlation(a, b) for a, b in itertools.combinations(masks, 2))
        < MAX_RANDOM_CORRELATION
    )


@pytest.mark.parametrize("seed", range(3))
def test_mask_elements_are_independent(seed):
    mask = draw_drop_mask(create_noise(seed))
    shifts = [1, 2, 3, 4, 16, 128, 256, 512, 4096]
    assert (
        max(compute_correlation(mask, np.roll(mask, shift)) for shift in shifts)
        < MAX_RANDOM_CORRELATION
    )


def test_mask_is_equal_eagerly_and_under_xla():
    compiled = tf.function(
        lambda seed: Noise(seed).dropout(tf.ones(SHAPE), 0.5), jit_compile=True, autograph=False
    )
    assert np.array_equal(draw_drop_mask(create_noise(3)), draw_drop_mask(create_noise(3)))
    assert np.array_equal(draw_drop_mask(create_noise(3)), compiled(tf.constant([7, 3])) == 0)


def test_dropout_is_identity_at_inference_and_rate_zero():
    assert not Noise()
    assert not draw_drop_mask(Noise().fold_in(0)).any()
    assert not draw_drop_mask(create_noise(), 0).any()


def test_categorical_draws_follow_softmax():
    probabilities = np.float32([[0, 0.1, 0.6, 0, 0.3, 0], [0.5, 0, 0, 0, 0, 0.5]])
    logits = tf.broadcast_to(tf.maximum(tf.math.log(probabilities) + 3, -1e9), (20_000, 2, 6))
    actual = np.eye(6)[create_noise().draw_categorical(logits)].mean(0)
    np.testing.assert_allclose(actual, probabilities, atol=0.012)
    assert not actual[probabilities == 0].any()
