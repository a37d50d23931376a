import keras
import keras_hub
import numpy as np
import pytest

from tfcaption.features.backbones.folding import fold_batch_norms

PIXELS = np.float32(np.random.default_rng(0).normal(size=(2, 16, 16, 3)))


def list_batch_norms(model):
    return [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]


def fold_and_compare(model):
    """Randomize the statistics, fold them, and check the outputs of both models."""
    random = np.random.default_rng(1)
    for weight in model.weights:
        if weight.ndim == 1:
            low = 0.3 if weight.name in ("moving_variance", "gamma") else -1
            weight.assign(random.uniform(low, 1.5, weight.shape))
    expected = model(PIXELS, training=False)
    folded = fold_batch_norms(model)
    np.testing.assert_allclose(folded(PIXELS, training=False), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(model(PIXELS, training=False), expected)
    return folded


@pytest.mark.parametrize("pre_activation", [False, True])
def test_folded_resnet_matches_original(pre_activation):
    keras.utils.set_random_seed(0)
    resnet = keras_hub.models.ResNetBackbone(
        input_conv_filters=[4],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 4],
        stackwise_num_blocks=[1, 1],
        stackwise_num_strides=[1, 2],
        block_type="bottleneck_block",
        use_pre_activation=pre_activation,
        image_shape=PIXELS.shape[1:],
    )
    folded = fold_and_compare(keras.Model(resnet.input, resnet.output))
    assert len(list_batch_norms(folded)) < len(list_batch_norms(resnet))
    assert bool(list_batch_norms(folded)) == pre_activation


@pytest.mark.parametrize("options", [{}, {"scale": False, "center": False, "epsilon": 0.5}])
def test_biased_convolution_is_folded(options):
    x = keras.Input(PIXELS.shape[1:])
    y = keras.layers.BatchNormalization(**options)(keras.layers.Conv2D(6, 3)(x))
    assert not list_batch_norms(fold_and_compare(keras.Model(x, y)))


def test_activated_or_shared_output_is_not_folded():
    x = keras.Input(PIXELS.shape[1:])
    activated = keras.layers.BatchNormalization()(keras.layers.Conv2D(4, 3, activation="relu")(x))
    shared = keras.layers.Conv2D(4, 3)(activated)
    model = keras.Model(x, keras.layers.BatchNormalization()(shared) + shared)
    assert len(list_batch_norms(fold_and_compare(model))) == 2


def test_shared_convolution_or_other_axis_is_not_folded():
    x = keras.Input(PIXELS.shape[1:])
    shared = keras.layers.Conv2D(3, 1)
    y = shared(keras.layers.BatchNormalization()(shared(x)))
    y = keras.layers.BatchNormalization(axis=1)(keras.layers.Conv2D(4, 1)(y))
    assert len(list_batch_norms(fold_and_compare(keras.Model(x, y)))) == 2
