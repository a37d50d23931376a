"""What every public layer does as a Keras layer."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases

from tfcaption import layers
from tfcaption.models.caption_model import create_caption_model
from tfcaption.papers.registry import PAPERS

# A layer's arguments, its call arguments' shapes, and its outputs' shapes, without the batch axis.
CONTRACTS = {
    "Linear": ({"units": 5}, {"inputs": [3, 4]}, [(3, 5)]),
    "Projection": ({"units": 5}, {"inputs": [3, 4]}, [(3, 5)]),
    "ECA": ({"return_gates": True}, {"inputs": [3, 16]}, [(3, 16), (16,)]),
    "LSTM": (
        {"units": 4, "context_units": 2, "sentinel": True},
        {"state": {"h": [3, 4], "c": [3, 4]}, "inputs": [3, 5], "context": [3, 2]},
        [(3, 4)] * 3,
    ),
    "AdditiveAttention": ({"units": 7}, {"query": [3, 6], "value": [5, 4]}, [(3, 4), (3, 5)]),
    "SemanticAttention": ({"units": 4}, {"query": [3, 4], "value": [5, 4]}, [(3, 4), (3, 5)]),
    "VisualSentinel": (
        {"units": 7},
        {"query": [3, 4], "value": [5, 4], "sentinel": [3, 4]},
        [(3, 4), (3, 5), (3,)],
    ),
}
every_layer = pytest.mark.parametrize("name", CONTRACTS)

LOAD_SCRIPT = """
import pathlib, sys
import keras, numpy as np
import tfcaption.papers

for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    outputs = keras.saving.load_model(path)(dict(np.load(path.with_suffix(".inputs.npz"))))
    np.savez(path.with_suffix(".outputs.npz"), *keras.tree.flatten(outputs))
"""


def map_shapes(function, shapes):
    if isinstance(shapes, dict):
        return {name: map_shapes(function, shape) for name, shape in shapes.items()}
    return function(tuple(shapes))


def create_arguments(name):
    generator = np.random.default_rng(0)
    return map_shapes(
        lambda shape: tf.constant(generator.normal(size=(2, *shape)), tf.float32),
        CONTRACTS[name][1],
    )


def create_layer(name, /, **options):
    return getattr(layers, name)(**CONTRACTS[name][0], **options)


def create_built_layer(name, **options):
    layer = create_layer(name, **options)
    layer(**create_arguments(name))
    return cases.randomize_weights(layer)


def create_model(name):
    """Return a functional model of the layer, and inputs for it by name."""
    arguments = create_arguments(name)
    arrays = {f"input_{index}": x for index, x in enumerate(keras.tree.flatten(arguments))}
    inputs = {key: keras.Input(x.shape[1:], name=key) for key, x in arrays.items()}
    outputs = create_layer(name)(**keras.tree.pack_sequence_as(arguments, list(inputs.values())))
    return cases.randomize_weights(keras.Model(inputs, outputs)), arrays


def test_every_public_layer_has_a_contract():
    public = {name for name in layers.__all__ if issubclass(getattr(layers, name), keras.Layer)}
    assert public == set(CONTRACTS)


@every_layer
def test_symbolic_and_eager_output_shapes(name):
    model, inputs = create_model(name)
    expected = CONTRACTS[name][2]
    assert [x.shape for x in model.outputs] == [(None, *shape) for shape in expected]
    assert [x.shape for x in keras.tree.flatten(model(inputs))] == [(2, *x) for x in expected]


@every_layer
def test_first_arguments_mask_is_propagated(name):
    arguments, is_real = create_arguments(name), np.array([[1, 1, 0], [1, 0, 0]], bool)
    first = next(iter(arguments))
    arguments[first] = tf.nest.map_structure(
        lambda x: keras.layers.Masking()(x * is_real[..., None]), arguments[first]
    )
    output = keras.tree.flatten(create_layer(name)(**arguments))[0]
    assert np.array_equal(output._keras_mask, is_real)


@pytest.mark.parametrize(
    ("name", "key"),
    [("ECA", "inputs"), *((name, "value") for name in CONTRACTS if "value" in CONTRACTS[name][1])],
)
def test_masked_regions_do_not_change_outputs(name, key):
    layer, arguments = create_built_layer(name), create_arguments(name)
    padded = keras.layers.Masking()(tf.pad(arguments[key], [(0, 0), (0, 2), (0, 0)]))
    outputs = keras.tree.flatten(layer(**arguments | {key: padded}))
    for actual, expected in zip(outputs, keras.tree.flatten(layer(**arguments)), strict=True):
        assert_allclose(actual[tuple(map(slice, expected.shape))], expected, atol=1e-6)


@every_layer
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_dtype_policy(name, policy):
    layer, arguments = create_built_layer(name, dtype=policy), create_arguments(name)
    outputs = keras.tree.flatten(layer(**arguments))
    expected_dtype = "float32" if name == "Linear" else layer.compute_dtype
    symbolic = layer(**map_shapes(keras.Input, CONTRACTS[name][1]))
    assert {x.dtype for x in keras.tree.flatten(symbolic)} == {expected_dtype}
    assert {x.dtype.name for x in outputs} == {expected_dtype}
    assert {weight.dtype for weight in layer.weights} == {"float32"}
    expected = keras.tree.flatten(create_built_layer(name)(**arguments))
    for pair in zip(outputs, expected, strict=True):
        assert_allclose(*(np.asarray(x, float) for x in pair), atol=0.05)


@every_layer
def test_gradient_reaches_every_weight_and_input(name):
    layer, arguments = create_built_layer(name), create_arguments(name)
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        loss = sum(tf.reduce_sum(x**3) for x in keras.tree.flatten(layer(**arguments)))
    for gradient in tape.gradient(loss, [*tf.nest.flatten(arguments), *layer.trainable_weights]):
        assert np.isfinite(gradient).all()
        assert np.any(gradient)


@every_layer
def test_config_preserves_dtype_and_trainable(name):
    layer = create_layer(name, dtype="mixed_bfloat16", trainable=False, name="layer")
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
    copy = keras.saving.deserialize_keras_object(config)
    copy(**create_arguments(name))
    assert copy.get_config() == layer.get_config() == layer.get_config() | CONTRACTS[name][0]
    assert (copy.name, copy.dtype_policy.name) == ("layer", "mixed_bfloat16")
    assert copy.weights
    assert not copy.trainable_weights


def test_layers_and_decoders_load_in_new_process(tmp_path):
    models = {f"layer_{name}": create_model(name) for name in CONTRACTS}
    for paper in PAPERS:
        model = create_caption_model(cases.get_case(paper)[2], cases.get_input_shapes(paper), paper)
        models[paper] = model, cases.create_call_inputs(paper)
    for name, (model, inputs) in models.items():
        model.save(tmp_path / f"{name}.keras")
        np.savez(tmp_path / f"{name}.inputs.npz", **inputs)
    subprocess.run([sys.executable, "-c", LOAD_SCRIPT, tmp_path], check=True)
    for name, (model, inputs) in models.items():
        with np.load(tmp_path / f"{name}.outputs.npz") as outputs:
            for pair in zip(outputs.values(), keras.tree.flatten(model(inputs)), strict=True):
                assert_allclose(*pair, atol=1e-6, err_msg=name)


def test_eca_trains_after_convolution():
    keras.utils.set_random_seed(0)
    eca = layers.ECA()
    convolution, pooling = keras.layers.Conv2D(16, 3), keras.layers.GlobalAveragePooling2D()
    model = keras.Sequential(
        [keras.Input((None, None, 3)), convolution, eca, pooling, keras.layers.Dense(1)]
    )
    images = np.random.default_rng(0).random((16, 6, 5, 3), np.float32)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    losses = model.fit(images, images.mean((1, 2, 3)) + 1, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10
    assert np.all(eca.kernel.numpy() != 0)
