"""Hard attention's learning rule, on a case small enough to enumerate every sample."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from papers import cases, reference
from scipy.stats import entropy

from tfcaption.layers import Noise
from tfcaption.text import END, PAD

TOKEN_IDS = [6, END]
CAPTION = np.array([[[*TOKEN_IDS, PAD]]])
INPUTS = cases.create_inputs("hard", batch_size=1, num_regions=2)
[(_, IMAGE, _)] = cases.iterate_captions(INPUTS, CAPTION)
SAMPLES = list(itertools.product(range(2), repeat=len(TOKEN_IDS)))
PURE_REINFORCE = {"reinforce": 1, "reward": "sum", "entropy": 0, "expectation_rate": 0}


class FixedNoise(Noise):
    """Selects the given region at each step."""

    def __init__(self, region_indices, step=0):
        super().__init__(tf.constant([0, 0]))
        self.region_indices, self.step = region_indices, step

    def fold_in(self, step):
        return FixedNoise(self.region_indices, int(step))

    def draw_categorical(self, logits):
        return tf.fill(logits.shape[:-1], [*self.region_indices, 0][self.step])


def compute_terms(w, region_indices):
    """Return log p(y|s), log p(s) and H[s]."""
    _, attention, log_likelihood, _ = reference.run_paper(
        "hard", w, IMAGE, TOKEN_IDS, region_indices=region_indices
    )
    alpha = attention["attention"]
    return (
        log_likelihood,
        np.log(alpha[range(len(TOKEN_IDS)), region_indices]).sum(),
        entropy(alpha, axis=1).sum(),
    )


def compute_lower_bound(w):
    """L_s = Σ_s p(s) log p(y|s)."""
    return sum(
        np.exp(log_probs) * log_likelihood
        for log_likelihood, log_probs, _ in (compute_terms(w, s) for s in SAMPLES)
    )


def estimate_gradients(decoder, noise, inputs=INPUTS, captions=CAPTION):
    return cases.compute_gradients(
        decoder, lambda: -cases.compute_totals(decoder, inputs, captions, noise)["loss"]
    )


def compare_slopes(actual, function, decoder):
    """Return the slopes that `actual` gives, and those of `function`, in the same directions."""
    w = cases.get_arrays(decoder)
    rows = reference.compute_slopes(function, w, np.random.default_rng(0))
    return np.transpose([(np.sum(actual[k] * d), slope) for k, d, slope in rows if k in actual])


@pytest.mark.parametrize("baseline", [0, -3])
def test_estimator_expectation_equals_exact_gradient(baseline):
    decoder = cases.create_decoder("hard", **PURE_REINFORCE)
    decoder.baseline.assign(baseline)
    probabilities = [np.exp(compute_terms(cases.get_arrays(decoder), s)[1]) for s in SAMPLES]
    estimates = [estimate_gradients(decoder, FixedNoise(s)) for s in SAMPLES]
    mean = {k: np.average([x[k] for x in estimates], 0, probabilities) for k in estimates[0]}
    assert sum(probabilities) == pytest.approx(1)
    np.testing.assert_allclose(*compare_slopes(mean, compute_lower_bound, decoder), atol=1e-4)


def test_sampled_estimates_average_to_exact_gradient():
    decoder, num_copies = cases.create_decoder("hard", **PURE_REINFORCE), 20_000
    decoder.baseline.assign(compute_lower_bound(cases.get_arrays(decoder)))
    inputs = {"regions": INPUTS["regions"].repeat(num_copies, 0)}
    total = estimate_gradients(decoder, cases.create_noise(), inputs, CAPTION.repeat(num_copies, 0))
    actual, exact = compare_slopes(
        {k: x / num_copies for k, x in total.items()}, compute_lower_bound, decoder
    )
    assert np.linalg.norm(actual - exact) < 0.02 * np.linalg.norm(exact)


def test_single_sample_gradient_has_all_terms():
    decoder, region_indices = (
        cases.create_decoder("hard", reinforce=0.4, entropy=0.3, expectation_rate=0),
        (1, 0),
    )
    decoder.baseline.assign(-1)
    advantage = compute_terms(cases.get_arrays(decoder), region_indices)[0] / len(TOKEN_IDS) + 1

    def compute_objective(w):
        return np.dot([1, 0.4 * advantage, 0.3], compute_terms(w, region_indices))

    np.testing.assert_allclose(
        *compare_slopes(
            estimate_gradients(decoder, FixedNoise(region_indices)), compute_objective, decoder
        ),
        atol=1e-4,
    )


def test_expectation_mode_is_plain_backpropagation():
    decoder = cases.create_decoder("hard", expectation_rate=1)

    def compute_log_likelihood(w):
        return reference.run_paper("hard", w, IMAGE, TOKEN_IDS, decode_with="expectation")[2]

    np.testing.assert_allclose(
        *compare_slopes(
            estimate_gradients(decoder, cases.create_noise()), compute_log_likelihood, decoder
        ),
        atol=1e-4,
    )


def test_expectation_rate_applies_per_image():
    decoder = cases.create_decoder("hard", expectation_rate=0.3)
    memory = decoder.prepare(
        cases.convert_to_tensors(cases.create_inputs("hard", 4000)), cases.create_noise()
    )
    assert np.mean(memory["is_sampled"]) == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(("reward", "divisor"), [("sum", 1), ("mean", len(TOKEN_IDS))])
def test_baseline_is_moving_average_of_reward(reward, divisor):
    decoder = cases.create_decoder("hard", **PURE_REINFORCE | {"reward": reward})
    cases.compute_totals(decoder, INPUTS, CAPTION, FixedNoise((0, 1)), update_state=True)
    expected_reward = compute_terms(cases.get_arrays(decoder), (0, 1))[0] / divisor
    assert decoder.baseline.numpy() == pytest.approx(0.1 * expected_reward, 1e-5)
    decoder.baseline.assign(0)
    for value in (-2.0, -4.0):
        decoder.update_baseline(tf.constant([value, 9.0]), tf.constant([1.0, 0.0]))
    assert cases.get_arrays(decoder)["baseline"] == pytest.approx(0.9 * -0.2 + 0.1 * -4)
    assert not decoder.baseline.trainable
