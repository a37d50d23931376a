"""Each kernel's value and gradient against its plain version."""

import numpy as np
import pytest
import tensorflow as tf
from papers import cases

from tfcaption.layers import AdditiveAttention, Linear
from tfcaption.layers._kernels import barrier, buffer_write, deferred_product
from tfcaption.layers._kernels.deferred_product import DeferredOffset, Offset, add_product

eager_and_xla = pytest.mark.parametrize("xla", [False, True], ids=["eager", "xla"])


def create_variables(*shapes, scale=1):
    generator = np.random.default_rng(3)
    return [tf.Variable(np.float32(generator.normal(0, scale, shape))) for shape in shapes]


def compute_gradients(function, sources, xla=False):
    def run_tape():
        with tf.GradientTape() as tape:
            y = function()
            loss = y * tf.cos(tf.reshape(tf.range(tf.size(y), dtype="float32"), tf.shape(y)))
        return [y, *map(tf.convert_to_tensor, tape.gradient(loss, sources))]

    return tf.function(run_tape, jit_compile=True, autograph=False)() if xla else run_tape()


def assert_same_gradients(kernel, plain, sources, xla):
    results = compute_gradients(kernel, sources, xla), compute_gradients(plain, sources)
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=3e-5)


def create_attention(scale, num_regions=5, num_sequences=3):
    value, query = create_variables((2, num_regions, 4), (2, num_sequences, 7), scale=scale)
    layer = AdditiveAttention(7)
    layer(query, value)
    cases.randomize_weights(layer)
    weights = [*layer.key.weights, layer.energy]
    return layer, value, query, [value, query, *(weight.value for weight in weights)]


@pytest.mark.parametrize(
    ("scale", "xla", "sizes"),
    [(1, False, (5, 3)), (1, True, (5, 3)), (4, True, (5, 3)), (1, True, (17, 1))],
)
def test_additive_scores(scale, xla, sizes):
    layer, value, query, sources = create_attention(scale, *sizes)

    def compute_plain():
        hidden = tf.tanh(layer.key(value)[:, None] + query[:, :, None])
        return tf.reduce_sum(hidden * layer.energy.value, -1)

    assert_same_gradients(
        lambda: layer.compute_scores(query, layer.compute_keys(value)), compute_plain, sources, xla
    )


def test_saturated_additive_scores_are_finite():
    layer, value, query, sources = create_attention(1000)
    results = compute_gradients(
        lambda: layer.compute_scores(query, layer.compute_keys(value)), sources, xla=True
    )
    assert all(np.isfinite(x).all() for x in results)


def double_offset(offset):
    return tf.nest.map_structure(lambda x: 2 * x, offset)


OFFSET_USES = {
    "once": add_product,
    "twice": lambda offset, h: add_product(offset, h) * add_product(offset, h**2),
    "modified": lambda offset, h: add_product(double_offset(offset), h),
    "read": lambda offset, h: add_product(offset, h) * offset.value,
    "flattened": lambda offset, h: add_product(offset, h) * tf.nest.flatten(offset)[0],
}


@eager_and_xla
@pytest.mark.parametrize("use", OFFSET_USES)
def test_deferred_product(use, xla):
    values, initial_state = create_variables((3, 2, 6), (2, 4))
    layer, apply_step = Linear(6, use_bias=False), OFFSET_USES[use]
    layer.build((4,))
    cases.randomize_weights(layer)

    def unroll_steps(defer):
        offsets, h = Offset(values + 0, layer), initial_state + 0
        if defer:
            probe = tf.nest.map_structure(lambda x: x[0], offsets)
            apply_step(probe, h)
            offsets = deferred_product.defer_gradients(offsets, probe)
            assert isinstance(offsets, DeferredOffset) == (use == "once")
        for t in range(3):
            y = tf.tanh(apply_step(tf.nest.map_structure(lambda x, t=t: x[t], offsets), h))
            h = y[:, :4] * y[:, 2:]
        return h

    sources = [values, initial_state, layer.kernel.value]
    assert_same_gradients(lambda: unroll_steps(True), lambda: unroll_steps(False), sources, xla)


@eager_and_xla
def test_prevent_fusion(xla):
    [x] = create_variables((2, 3))
    assert_same_gradients(lambda: barrier.prevent_fusion(x * x) ** 2, lambda: x**4, [x], xla)


@eager_and_xla
def test_write_row(xla):
    [rows] = create_variables((2, 3))

    def fill_buffer(write):
        return write(write(tf.zeros((4, 3)), tf.constant(2), rows[0]), tf.constant(0), rows[1])

    assert_same_gradients(
        lambda: fill_buffer(buffer_write.write_row),
        lambda: fill_buffer(buffer_write.write_row_plain),
        [rows],
        xla,
    )
