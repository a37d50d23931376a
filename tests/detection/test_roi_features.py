import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf

from tfcaption.detection.roi_features import RoiFeatures, pool_regions
from tfcaption.errors import InputError
from tfcaption.features.backbones import load_backbone

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (2, 28, 28, 3), np.uint8)
BOXES = np.sort(RNG.random((2, 3, 2, 2), np.float32), 2).reshape(2, 3, 4)
FULL_IMAGE_BOXES = np.float32([[[0, 0, 1, 1]]] * 2)


def save_classifier(directory, pooling):
    """Save a VGG with nonzero biases and, like VGG-16, a 14 × 14 feature map."""
    keras.utils.set_random_seed(0)
    converter = keras_hub.layers.VGGImageConverter(image_size=(28, 28), scale=1 / 255)
    classifier = keras_hub.models.VGGImageClassifier(
        keras_hub.models.VGGBackbone([1, 1], [4, 6], (28, 28, 3)),
        num_classes=2,
        preprocessor=keras_hub.models.VGGImageClassifierPreprocessor(converter),
        pooling=pooling,
        pooling_hidden_dim=32,
    )
    classifier.head.set_weights([weight + 0.01 for weight in classifier.head.get_weights()])
    classifier.save_to_preset(directory)
    return classifier, load_backbone(str(directory))


def pool_with_numpy(grid, box, pool_size):
    """Interpolate between cell centres along each axis in turn, then take each bin's maximum."""
    for axis in (0, 1):
        cells = grid.shape[axis]
        positions = np.linspace(box[axis], box[axis + 2], 4 * pool_size + 1)[1::2]
        centers = (np.arange(cells) + 0.5) / cells
        grid = np.apply_along_axis(
            lambda line, x, xp: np.interp(x, xp, line), axis, grid, positions, centers
        )
    return grid.reshape(pool_size, 2, pool_size, 2, -1).max((1, 3))


def test_pooling_matches_numpy_on_rectangular_grid():
    grid = RNG.normal(size=(2, 5, 9, 3)).astype(np.float32)
    boxes = np.concatenate([BOXES, FULL_IMAGE_BOXES, np.zeros_like(FULL_IMAGE_BOXES)], 1)
    expected = [
        [pool_with_numpy(grid[index], box, 3) for box in boxes[index]] for index in range(2)
    ]
    assert np.allclose(pool_regions(grid, boxes, 3), expected, atol=1e-5)


@pytest.mark.parametrize("pooling", ["avg", "flatten"])
def test_full_image_box_matches_classifier_fc7(tmp_path, pooling):
    classifier, backbone = save_classifier(tmp_path, pooling)
    fc7 = keras.Model(classifier.head.inputs[0], classifier.head.get_layer("fc2").output)
    expected = fc7(classifier.backbone(backbone.normalize(PIXELS))).numpy().reshape(2, 1, 32)
    assert expected.any()
    assert np.allclose(
        RoiFeatures(backbone)(backbone(PIXELS)["grid"], FULL_IMAGE_BOXES), expected, atol=1e-5
    )


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("vgg"), "avg")[1]


@pytest.fixture(scope="module")
def roi_features(backbone):
    return RoiFeatures(backbone)


def test_compiled_gradient_matches_finite_difference(roi_features):
    grid, direction = RNG.normal(size=(2, 2, 14, 14, 6)).astype(np.float32)

    @tf.function(jit_compile=True, autograph=False)
    def compute_sum_and_gradient(grid):
        total = tf.reduce_sum(roi_features(grid, BOXES))
        return total, tf.gradients(total, grid)[0]

    above, below = (compute_sum_and_gradient(grid + step * direction)[0] for step in (1e-3, -1e-3))
    slope = np.sum(compute_sum_and_gradient(grid)[1] * direction)
    assert slope == pytest.approx(float(above - below) / 2e-3, rel=0.05)
    assert not roi_features.trainable_variables


def test_dynamic_batch_size_and_box_count(roi_features):
    grid = RNG.random((2, 14, 14, 6), np.float32)
    specs = [tf.TensorSpec((None, 14, 14, 6)), tf.TensorSpec((None, None, 4))]
    traced = tf.function(roi_features.__call__, input_signature=specs, autograph=False)
    assert np.allclose(
        traced(grid[1:], BOXES[1:, 2:]), roi_features(grid, BOXES)[1:, 2:], atol=1e-5
    )
    assert traced(grid, BOXES[:, :0]).shape == (2, 0, 32)


def test_checksum_covers_dense_weights(backbone, roi_features, tmp_path):
    assert RoiFeatures(backbone).checksum == roi_features.checksum
    classifier = keras_hub.models.ImageClassifier.from_preset(backbone.name)
    classifier.head.get_layer("fc2").bias.assign(np.ones(32))
    classifier.save_to_preset(tmp_path)
    assert RoiFeatures(load_backbone(str(tmp_path))).checksum != roi_features.checksum


def test_preset_without_classifier_is_refused(tmp_path):
    keras_hub.models.VGGBackbone([1], [4]).save_to_preset(tmp_path)
    keras_hub.layers.VGGImageConverter(image_size=(8, 8)).save_to_preset(tmp_path)
    with pytest.raises(InputError, match="has no fc6 and fc7"):
        RoiFeatures(load_backbone(str(tmp_path)))


def test_non_vgg_backbone_is_refused(tmp_path):
    keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block").save_to_preset(
        tmp_path
    )
    keras_hub.layers.ResNetImageConverter(image_size=(8, 8)).save_to_preset(tmp_path)
    with pytest.raises(InputError, match="must be a VGG"):
        RoiFeatures(load_backbone(str(tmp_path)))
