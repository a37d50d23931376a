"""Each layer against its equations."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases, reference
from scipy.special import softmax

from tfcaption import layers
from tfcaption.layers.pooling import compute_masked_softmax
from tfcaption.papers.semantic import compute_attention_penalty


def draw_normal(*shapes):
    generator = np.random.default_rng(2)
    return [tf.constant(generator.normal(size=shape), tf.float32) for shape in shapes]


def call_with_random_weights(layer, call, name="layer"):
    """Return the result of `call` with random weights, and those weights."""
    call()
    w = {f"{name}/{key}": x for key, x in cases.get_arrays(cases.randomize_weights(layer)).items()}
    return tf.nest.map_structure(np.asarray, call()), w


def assert_close(actual, expected):
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("use_bias", [True, False])
def test_linear(use_bias):
    layer, [x] = layers.Linear(5, use_bias), draw_normal((2, 3, 4))
    y, w = call_with_random_weights(layer, lambda: layer(x))
    assert_close(y, reference.apply_linear(w, "layer", x.numpy()))
    assert len(w) == 1 + use_bias


def test_bfloat16_linear_returns_float32():
    layer, [x] = layers.Linear(5, dtype="mixed_bfloat16"), draw_normal((2, 3, 4))
    y, w = call_with_random_weights(layer, lambda: layer(x))
    assert y.dtype == np.float32
    assert 1e-5 < np.abs(y - reference.apply_linear(w, "layer", x.numpy())).max() < 0.05


@pytest.mark.parametrize(("activate", "floor"), [(True, 0), (False, -np.inf)])
def test_projection_is_scale_invariant(activate, floor):
    layer, [x] = layers.Projection(5, activate), draw_normal((2, 3, 4))
    y, w = call_with_random_weights(layer, lambda: layer(x))
    assert_close(y, np.maximum(reference.apply_projection(w, "layer", x.numpy()), floor))
    np.testing.assert_allclose(layer(100 * x), y, atol=1e-3)  # Except for the epsilon.
    assert_close(
        layer(0 * x), np.maximum(reference.apply_projection(w, "layer", 0 * x.numpy()), floor)
    )


@pytest.mark.parametrize(("channels", "size"), [(2048, 7), (512, 5), (384, 5), (64, 3), (1, 1)])
def test_eca_kernel_size(channels, size):
    assert layers.ECA.kernel_size(channels) == size


def test_eca():
    layer, [x] = layers.ECA(return_gates=True), draw_normal((2, 3, 512))
    (rescaled, gates), w = call_with_random_weights(layer, lambda: layer(x))
    assert_close(
        gates, [reference.compute_channel_gates(w["layer/kernel"], image) for image in x.numpy()]
    )
    assert_close(rescaled, x.numpy() * gates[:, None])
    assert layer.count_params() == 5


@pytest.mark.parametrize("sentinel", [False, True])
def test_lstm(sentinel):
    layer = layers.LSTM(4, 3, sentinel)
    x, z, h, c = draw_normal((2, 5), (2, 3), (2, 4), (2, 4))
    state, w = call_with_random_weights(
        layer, lambda: layer({"h": h, "c": c}, projected=layer.project(x), context=z), "cell"
    )
    assert set(state) == set("hcs" if sentinel else "hc")
    for sequence in range(2):
        expected = reference.step_lstm(
            w, np.r_[x[sequence], z[sequence]], h[sequence].numpy(), c[sequence].numpy()
        )
        for name, value in zip("hcs"[: len(state)], expected, strict=False):
            assert_close(state[name][sequence], value)


@pytest.mark.parametrize("scale", [1, 4])
def test_additive_attention(scale):
    layer, (a, h) = layers.AdditiveAttention(7), draw_normal((2, 5, 4), (2, 3, 6))
    a, h = scale * a.numpy(), scale * h.numpy()
    (context, weights), w = call_with_random_weights(layer, lambda: layer(h, a))
    scores = layer.compute_scores(layer.query(h), layer.compute_keys(a))
    for image, sequence in np.ndindex(2, 3):
        expected = reference.compute_attention_scores(w, "layer", a[image], h[image, sequence])
        assert_close(scores[image, sequence], expected)
        assert_close(weights[image, sequence], softmax(expected))
        assert_close(context[image, sequence], softmax(expected) @ a[image])


def test_masked_softmax_gives_padding_zero_weight():
    mask = tf.constant([[True, False, True], [False, False, False]])
    weights = compute_masked_softmax(tf.math.log([[[1.0, 1e30, 3.0]]] * 2), mask)
    assert_close(weights[:, 0], [[0.25, 0, 0.75], [1 / 3] * 3])


def test_semantic_attention():
    layer, (x, a) = layers.SemanticAttention(4), draw_normal((2, 3, 4), (2, 5, 4))
    actual, w = call_with_random_weights(layer, lambda: layer(x, a))
    for index in np.ndindex(2, 3):
        attended, weights = reference.apply_semantic_attention(
            w, "layer", x.numpy()[index], a.numpy()[index[0]]
        )
        assert_close(actual[0][index], attended)
        assert_close(actual[1][index], weights)


def test_semantic_penalty_ignores_padding_and_has_finite_gradient():
    alpha = np.float32([[0.2, 0.5, 0.3], [1, 0, 0], [0.1, 0.1, 0.8]])
    weights, mask = tf.Variable(np.stack([alpha] * 2, 1)), np.float32([[1, 0], [1, 0], [0, 0]])
    with tf.GradientTape() as tape:
        actual = compute_attention_penalty(weights, mask)
    assert_allclose(actual, [reference.compute_semantic_penalty(alpha[:2]), 0], atol=1e-3)
    assert np.isfinite(tape.gradient(actual, weights)).all()


@pytest.mark.parametrize("with_sentinel", [True, False])
def test_visual_sentinel(with_sentinel):
    layer, (v, h, s) = layers.VisualSentinel(7), draw_normal((2, 5, 4), (2, 3, 4), (2, 3, 4))
    s = s.numpy() if with_sentinel else None
    value_mask = np.array([[True] * 5, [True, False, True, False, False]])
    actual, w = call_with_random_weights(layer, lambda: layer(h, v, s, value_mask=value_mask))
    for index in np.ndindex(2, 3):
        is_real, sentinel = value_mask[index[0]], s[index] if with_sentinel else None
        context, alpha, beta = reference.apply_sentinel(
            w, "layer", v.numpy()[index[0], is_real], h.numpy()[index], sentinel
        )
        assert_close(actual[0][index], context)
        assert_close(actual[1][index][is_real], alpha)
        assert_close(actual[2][index], beta)


@pytest.mark.parametrize(
    ("layer_class", "arguments"),
    [
        (layers.Linear, {"units": 3, "use_bias": False}),
        (layers.Projection, {"units": 3, "activate": False}),
        (layers.LSTM, {"units": 3, "context_units": 2, "sentinel": True}),
        (layers.AdditiveAttention, {"units": 3}),
        (layers.SemanticAttention, {"units": 3}),
        (layers.VisualSentinel, {"units": 3}),
        (layers.ECA, {"return_gates": True}),
    ],
)
def test_config_round_trip(layer_class, arguments):
    config = layer_class(**arguments).get_config()
    assert layer_class.from_config(config).get_config() == config == config | arguments
