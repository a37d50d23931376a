"""VGG's fc7 for any box, computed from the feature map of the whole image."""

import gc
import math
import re
from pathlib import Path

import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.backbones.hub import convert_loading_errors
from tfcaption.utils.hashing import hash_arrays


class RoiFeatures(tf.Module):
    """RoI pooling, followed by the frozen fc6 and fc7 of the backbone's own ImageNet classifier.

    The box (0, 0, 1, 1) gives the fc7 that the classifier computes for the image.

    Args:
        backbone: A keras-hub VGG classifier preset.

    Attributes:
        units: The width of fc7.
        checksum: Identifies the weights of fc6 and fc7.

    >>> backbone = load_backbone("vgg16")
    >>> RoiFeatures(backbone)(backbone(pixels)["grid"], [[[0.0, 0.0, 1.0, 1.0]]]).shape
    (1, 1, 4096)
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(name="roi_features")
        self.kernels, self.biases = _load_dense_weights(backbone)
        gc.collect()  # The classifier holds another copy of fc6, in a reference cycle.
        self.units: int = self.kernels[-1].shape[1]
        self.pool_size = math.isqrt(self.kernels[0].shape[0] // backbone.channels)
        self.checksum = hash_arrays(weight.numpy() for weight in [*self.kernels, *self.biases])

    def __call__(self, grid: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        """Return fc7, shape `(batch_size, num_boxes, units)`.

        Args:
            grid: Shape `(batch_size, rows, columns, channels)`.
            boxes: Normalized (top, left, bottom, right), shape `(batch_size, num_boxes, 4)`.
        """
        boxes = tf.cast(boxes, tf.float32)
        pooled = pool_regions(tf.cast(grid, tf.float32), boxes, self.pool_size)
        x = tf.reshape(pooled, (-1, self.kernels[0].shape[0]))
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            x = tf.nn.relu(tf.matmul(x, kernel) + bias)
        x = tf.reshape(x, (tf.shape(boxes)[0], tf.shape(boxes)[1], self.units))
        return tf.ensure_shape(x, (*boxes.shape[:2], self.units))


def pool_regions(grid: tf.Tensor, boxes: tf.Tensor, pool_size: int) -> tf.Tensor:
    """Divide each box into `pool_size`² bins, each the maximum of 2 × 2 bilinear samples.

    Sampling is two matrix products, so XLA compiles it and its gradient; it cannot compile
    `tf.image.crop_and_resize`.

    Returns:
        Shape `(batch_size, num_boxes, pool_size, pool_size, channels)`.
    """
    _, rows, columns, channels = grid.shape
    batch_size, box_count = tf.shape(boxes)[0], tf.shape(boxes)[1]
    row_weights = _compute_sample_weights(boxes[..., 0], boxes[..., 2], 2 * pool_size, rows)
    column_weights = _compute_sample_weights(boxes[..., 1], boxes[..., 3], 2 * pool_size, columns)
    sampled_rows = tf.einsum("bnyh,bhwc->bnywc", row_weights, grid)
    crops = tf.einsum("bnxw,bnywc->bnxyc", column_weights, sampled_rows)
    bins = tf.reshape(crops, (batch_size * box_count, pool_size, 2, pool_size, 2, channels))
    pooled = tf.transpose(tf.reduce_max(bins, (2, 4)), (0, 2, 1, 3))
    return tf.reshape(pooled, (batch_size, box_count, pool_size, pool_size, channels))


def _compute_sample_weights(
    start: tf.Tensor, end: tf.Tensor, sample_count: int, cell_count: int
) -> tf.Tensor:
    """Return linear interpolation weights, shape `(..., sample_count, cell_count)`."""
    fractions = (tf.range(sample_count, dtype=tf.float32) + 0.5) / sample_count
    positions = (start[..., None] + (end - start)[..., None] * fractions) * cell_count - 0.5
    positions = tf.clip_by_value(positions, 0.0, cell_count - 1.0)
    return tf.nn.relu(1 - tf.abs(positions[..., None] - tf.range(cell_count, dtype=tf.float32)))


def _load_dense_weights(backbone: Backbone) -> tuple[list[tf.Variable], list[tf.Variable]]:
    """Return the kernels of fc6 and fc7 as matrices, and their biases."""
    if backbone.is_embedded or not re.fullmatch(
        r"block\d+_conv\d+", backbone.model.layers[-1].name
    ):
        raise InputError(
            "Region features are VGG's fc6 and fc7, so `backbone` must be a VGG preset of "
            f"keras-hub, such as vgg16. Received: {backbone.name!r}",
            parameter="backbone",
        )
    directory = Path(backbone.name)
    if (directory / "model.weights.h5").exists() and not (directory / "task.weights.h5").exists():
        raise InputError(
            f"The preset {backbone.name!r} has no fc6 and fc7. Save the whole VGGImageClassifier "
            "with save_to_preset, not only its backbone.",
            parameter="backbone",
        )
    # Importing keras-hub takes seconds, and only its own presets need it.
    from tfcaption.features.backbones.keras_hub_presets import load_classifier_head

    with convert_loading_errors(backbone.name):
        head = load_classifier_head(backbone.name)
        layers = head.get_layer("fc1"), head.get_layer("fc2")
    kernels = [tf.reshape(layer.kernel.value, (-1, layer.kernel.shape[-1])) for layer in layers]
    return list(map(_freeze_tensor, kernels)), [_freeze_tensor(x.bias.value) for x in layers]


def _freeze_tensor(value: tf.Tensor) -> tf.Variable:
    return tf.Variable(tf.cast(value, tf.float32), trainable=False)
