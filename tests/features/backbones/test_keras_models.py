import json
import sys
import zipfile

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tfcaption.errors import InputError
from tfcaption.features.backbones import load_backbone
from tfcaption.features.backbones.applications import APPLICATIONS

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)


def create_trunk(activation="relu", size=16):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((size, size, 3)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(4, 3, 2, "same"),
            layers.BatchNormalization(moving_mean_initializer="ones"),
            layers.Conv2D(6, 3, 2, "same", activation=activation),
        ]
    )


@keras.saving.register_keras_serializable("tests")
class SubclassedTrunk(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.convolution = layers.Conv2D(6, 4, 4)

    def build(self, input_shape):
        self.convolution.build(input_shape)

    def call(self, pixels):
        return self.convolution(pixels)


class UnregisteredLayer(keras.Layer):
    def call(self, inputs):
        return inputs


def test_model_receives_unscaled_pixels_and_round_trips(tmp_path):
    model = create_trunk("tanh")
    backbone = load_backbone(model)
    assert backbone.is_embedded
    assert (backbone.size, backbone.grid, backbone.channels) == (16, (4, 4), 6)
    expected = model(np.float32(PIXELS)).numpy()
    model.set_weights([weight + 1 for weight in model.get_weights()])
    backbone.save(tmp_path / "run" / "backbone.keras")
    reopened = load_backbone(tmp_path / "run" / "backbone.keras", checksum=backbone.checksum)
    for features in (backbone(PIXELS), reopened(PIXELS)):
        np.testing.assert_allclose(features["grid"], expected, atol=1e-5)
        np.testing.assert_allclose(features["pooled"], expected.mean((1, 2)), atol=1e-5)


def test_checksum_covers_weights_and_architecture_but_not_generated_names():
    checksum = load_backbone(create_trunk()).checksum
    model = create_trunk()
    assert load_backbone(model).checksum == checksum
    assert load_backbone(create_trunk("tanh")).checksum != checksum
    model.layers[-1].bias.assign_add(np.ones(6))
    assert load_backbone(model).checksum != checksum


def test_nested_classifier_is_cut_at_last_feature_map():
    trunk = create_trunk("tanh")
    trunk.trainable = False
    pixels = keras.Input((16, 16, 3))
    x = layers.Identity(name=trunk.layers[-1].name)(pixels)  # The nested model has this name too.
    x = layers.GlobalAveragePooling2D(keepdims=True)(trunk(x * 0.5))
    classifier = keras.Model(pixels, layers.Dense(3)(layers.Flatten()(layers.Conv2D(5, 1)(x))))
    backbone = load_backbone(classifier)
    expected = trunk(np.float32(PIXELS) * 0.5)
    np.testing.assert_allclose(backbone(PIXELS)["grid"], expected, atol=1e-5)
    lower, upper = backbone.split("last")
    assert [weight.shape for weight in upper.trainable_weights] == [(3, 3, 4, 6), (6,)]
    with tf.GradientTape() as tape:
        outputs = upper(lower(backbone.normalize(PIXELS)))
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    assert all(np.any(gradient) for gradient in tape.gradient(outputs, upper.trainable_weights))


def test_flexible_input_gets_default_size():
    backbone = load_backbone(create_trunk(size=None))
    assert (backbone.size, backbone.grid) == (224, (56, 56))


def test_subclassed_model_is_one_block():
    model = SubclassedTrunk()
    expected = model(np.float32(PIXELS))
    backbone = load_backbone(model)
    lower, upper = backbone.split("last")
    np.testing.assert_allclose(backbone(PIXELS)["grid"], expected, atol=1e-3)
    np.testing.assert_allclose(upper(lower(backbone.normalize(PIXELS))), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("create_layers", "message"),
    [
        (lambda: [layers.Conv2D(2, 1)], "is not built"),
        (lambda: [keras.Input((8, 9, 3)), layers.Conv2D(2, 1)], "one square RGB input"),
        (lambda: [keras.Input((8, 8, 1)), layers.Conv2D(2, 1)], "one square RGB input"),
        (lambda: [keras.Input((8, 8, 3)), layers.Flatten()], "must compute a feature map"),
        (lambda: [keras.Input((8, 8, 3)), layers.Lambda(lambda x: x)], "safe mode"),
        (lambda: [keras.Input((8, 8, 3)), UnregisteredLayer()], "UnregisteredLayer"),
    ],
)
def test_unsupported_model_is_refused(create_layers, message):
    with pytest.raises(InputError, match=message):
        load_backbone(keras.Sequential(create_layers()))


def test_keras_hub_model_without_preprocessing_is_refused():
    with pytest.raises(InputError, match="does not include its preprocessing"):
        load_backbone(keras_hub.models.VGGBackbone([1], [2]))


def test_file_does_not_import_its_custom_layers_module(tmp_path, monkeypatch):
    (tmp_path / "user_layers.py").write_text("from keras.layers import Rescaling as Custom")
    monkeypatch.syspath_prepend(tmp_path)
    create_trunk().save(tmp_path / "plain.keras")
    with (
        zipfile.ZipFile(tmp_path / "plain.keras") as source,
        zipfile.ZipFile(tmp_path / "custom.keras", "w") as destination,
    ):
        config = json.loads(source.read("config.json"))
        config["config"]["layers"][1] |= {"module": "user_layers", "class_name": "Custom"}
        destination.writestr("config.json", json.dumps(config))
        for name in set(source.namelist()) - {"config.json"}:
            destination.writestr(name, source.read(name))
    with pytest.raises(InputError, match="import its module first"):
        load_backbone(tmp_path / "custom.keras")
    assert "user_layers" not in sys.modules


def test_missing_or_corrupt_file_is_reported(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_backbone(tmp_path / "model.keras")
    (tmp_path / "model.keras").write_bytes(b"not an archive")
    with pytest.raises(InputError, match="not a zip file"):
        load_backbone(tmp_path / "model.keras")


def create_application(include_top=True, weights=None, input_shape=(16, 16, 3), name=None):
    """Stand in for a constructor of `keras.applications`: its "imagenet" kernel is the identity."""
    pixels = keras.Input(input_shape)
    convolution = layers.Conv2D(3, 1)
    x = convolution(pixels)
    if weights == "imagenet":
        print("Downloading data")
        convolution.kernel.assign(np.eye(3)[None, None])
    return keras.Model(pixels, layers.Flatten()(x) if include_top else x, name=name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("InceptionV3", PIXELS / 127.5 - 1),
        ("ResNet50", PIXELS[..., ::-1] - [103.939, 116.779, 123.68]),
        ("ResNet50V2", PIXELS / 127.5 - 1),
        ("EfficientNetB0", PIXELS),
    ],
)
def test_application_has_its_own_size_and_preprocessing(monkeypatch, capsys, name, expected):
    monkeypatch.setattr(keras.applications, name, create_application)
    backbone = load_backbone(name)
    assert backbone.size == 16 and not backbone.is_embedded
    np.testing.assert_allclose(backbone(PIXELS)["grid"], expected, atol=1e-4)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["inception_v3", "mobilenetv2_1.00_224"])
def test_application_instance_gets_its_preprocessing(name):
    backbone = load_backbone(create_application(name=name))
    np.testing.assert_allclose(backbone.normalize(PIXELS), PIXELS / 127.5 - 1, atol=1e-6)


def test_application_instance_with_own_preprocessing_is_unchanged():
    pixels = keras.Input((16, 16, 3))
    model = keras.Model(pixels, layers.Conv2D(2, 1)(pixels / 127.5 - 1), name="inception_v3")
    np.testing.assert_array_equal(load_backbone(model).normalize(PIXELS), PIXELS)


def test_failed_application_download_raises(monkeypatch):
    def create_offline(weights, **options):
        if weights is not None:
            raise Exception("URL fetch failure")
        return create_application(**options)

    monkeypatch.setattr(keras.applications, "Xception", create_offline)
    with pytest.raises(InputError, match=r"Xception.*URL fetch failure"):
        load_backbone("Xception")


def test_every_application_is_listed():
    assert set(APPLICATIONS) == {name for name in dir(keras.applications) if name[0].isupper()}
