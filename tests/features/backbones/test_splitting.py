import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tfcaption.errors import InputError
from tfcaption.features.backbones.splitting import split_model

INPUTS = np.float32(np.random.default_rng(0).normal(size=(2, 4, 4, 3)))


@pytest.fixture(scope="module")
def model():
    inputs = keras.Input(INPUTS.shape[1:])
    x = layers.Conv2D(3, 1, name="stem")(inputs)
    for block in ("block1", "block2"):
        branch = layers.Conv2D(3, 1, name=f"{block}_first")(x)
        x = x + layers.Conv2D(3, 1, name=f"{block}_second")(branch)
    return keras.Model(inputs, layers.ReLU(name="top")(x))


@pytest.mark.parametrize(
    ("block", "convolution_count"),
    [("last", 2), ("block2", 2), ("block1", 4), ("block1_second", 4), ("top", 2), ("stem", 5)],
)
def test_split_is_at_single_tensor_boundary_below_block(model, block, convolution_count):
    lower, upper = split_model(model, block, "tiny")
    assert len(upper.trainable_weights) == 2 * convolution_count
    assert not set(map(id, upper.weights)) & set(map(id, model.weights))
    np.testing.assert_allclose(upper(lower(INPUTS)), model(INPUTS), atol=1e-6)


def test_unknown_block_is_refused(model):
    with pytest.raises(InputError, match=r"stem, block1, block2, top\. Received: 'block9'"):
        split_model(model, "block9", "tiny")


def test_copy_belongs_to_current_strategy(model):
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    with strategy.scope():
        lower, upper = split_model(model, "last", "tiny")
    assert all(strategy.extended.variable_created_in_scope(x.value) for x in upper.weights)
    np.testing.assert_allclose(upper(lower(INPUTS)), model(INPUTS), atol=1e-6)
