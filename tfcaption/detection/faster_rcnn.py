"""Faster R-CNN (Ren et al. 2015) over a frozen VGG, and its file format."""

import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from tfcaption.detection.box_ops import (
    apply_deltas,
    clip_boxes,
    gather_masked,
    generate_anchors,
    suppress_non_maxima,
)
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.utils.files import write_atomically

FILE_NAME = "detector.npz"
FORMAT_VERSION = 1
DEFAULT_PROPOSALS = 16
HIDDEN_UNITS = 256
ANCHOR_SIZES = (0.1, 0.2, 0.4, 0.7)
ANCHOR_RATIOS = (0.5, 1.0, 2.0)
PROPOSAL_IOU_THRESHOLD = 0.6
DETECTION_IOU_THRESHOLD = 0.5
# A proposal is already close to its object, so the box head's deltas are scaled down.
BOX_DELTA_SCALES = (0.1, 0.1, 0.2, 0.2)
READ_ERRORS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)


class FasterRCNN(keras.Layer):
    """The detector's trained layers: the proposal network, the class head and the box head.

    The convolutions, fc6 and fc7 belong to the backbone, and the methods receive their outputs.
    `grid` has shape `(batch_size, rows, columns, channels)`, with any number of rows and columns.
    Boxes are (top, left, bottom, right), normalized by the image's size.

    Args:
        classes: The names of the classes, without the background.
        channels: The number of channels of the backbone's grid.
        units: The width of fc7.
        backbone_checksum: The checksum of the backbone that the detector is trained on.
        seed: The seed of the initial weights.

    >>> detector, backbone = load_detector(), load_backbone("vgg16")
    >>> detector.detect(backbone(pixels)["grid"], RoiFeatures(backbone), 16)["boxes"].shape
    (1, 10, 4)
    """

    def __init__(
        self,
        classes: Sequence[str],
        channels: int,
        units: int,
        backbone_checksum: str,
        seed: int = 0,
    ) -> None:
        super().__init__(name="faster_rcnn", dtype="float32")
        self.classes = tuple(classes)
        self.channels, self.units, self.backbone_checksum = channels, units, backbone_checksum
        seeds = keras.random.SeedGenerator(seed)

        def create_dense(name: str, input_dim: int, output_dim: int, stddev: float) -> keras.Layer:
            layer = keras.layers.Dense(
                output_dim, kernel_initializer="zeros", name=name, dtype="float32"
            )
            layer.build((None, input_dim))
            layer.kernel.assign(keras.random.normal(layer.kernel.shape, 0, stddev, seed=seeds))
            return layer

        anchors_per_cell = len(ANCHOR_SIZES) * len(ANCHOR_RATIOS)
        self.window = create_dense("window", 9 * channels, HIDDEN_UNITS, (9 * channels) ** -0.5)
        self.objectness = create_dense("objectness", HIDDEN_UNITS, anchors_per_cell, 0.01)
        self.anchor_deltas = create_dense("anchor_deltas", HIDDEN_UNITS, 4 * anchors_per_cell, 1e-3)
        self.class_head = create_dense("class_head", units, len(classes) + 1, 1e-3)
        self.box_head = create_dense("box_head", units, 4, 1e-3)
        self.objectness.bias.assign(tf.fill([anchors_per_cell], -4.0))  # Most are background.
        self.built = True

    def score_anchors(self, grid: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return objectness logits `(batch_size, num_anchors)`, and each anchor's regressed box."""
        _, rows, columns, _ = grid.shape
        padded = tf.pad(_normalize_rms(grid), [(0, 0), (1, 1), (1, 1), (0, 0)])
        # The 3 × 3 convolution as one matrix product, which trains faster on a CPU.
        shifts = [padded[:, y : y + rows, x : x + columns] for y, x in np.ndindex(3, 3)]
        hidden = tf.nn.relu(self.window(tf.reshape(tf.concat(shifts, -1), (-1, 9 * self.channels))))
        anchors = generate_grid_anchors(grid)
        logits = tf.reshape(self.objectness(hidden), (-1, anchors.shape[0]))
        deltas = tf.reshape(self.anchor_deltas(hidden), (-1, *anchors.shape))
        return logits, apply_deltas(anchors, deltas)

    def propose_regions(self, grid: tf.Tensor, count: int) -> tuple[tf.Tensor, ...]:
        """Return the best boxes `(batch_size, count, 4)`, their objectness, and a padding mask."""
        logits, boxes = self.score_anchors(grid)
        boxes = clip_boxes(boxes)
        indices, mask = suppress_non_maxima(boxes, logits, count, PROPOSAL_IOU_THRESHOLD)
        objectness = gather_masked(tf.sigmoid(logits), indices, mask)
        return gather_masked(boxes, indices, mask), objectness, mask

    def apply_heads(self, features: tf.Tensor, proposals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return class logits `(..., num_classes + 1)`, the background last, and refined boxes."""
        features = _normalize_rms(features)
        deltas = self.box_head(features) * BOX_DELTA_SCALES
        return self.class_head(features), apply_deltas(proposals, deltas)

    def detect(
        self,
        grid: tf.Tensor,
        roi_features: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        proposals: int = DEFAULT_PROPOSALS,
        count: int = 10,
    ) -> dict[str, tf.Tensor]:
        """Return each image's detections by descending score, padded with zeros.

        Args:
            grid: The backbone's feature map.
            roi_features: Maps `grid` and boxes to their fc7.
            proposals: The number of boxes to classify in each image.
            count: The number of detections to return for each image.

        Returns:
            `boxes` `(batch_size, count, 4)`; `scores`, `classes` and `mask` `(batch_size, count)`;
            and `features` `(batch_size, count, units)`, the fc7 of each detection's proposal.
        """
        regions, objectness, _ = self.propose_regions(grid, proposals)
        features = roi_features(grid, regions)
        logits, boxes = self.apply_heads(features, regions)
        probabilities = tf.nn.softmax(logits)[..., :-1]
        boxes = clip_boxes(boxes)  # A padded proposal stays empty, and so is never selected.
        scores = tf.sqrt(objectness * tf.reduce_max(probabilities, -1))
        classes = tf.argmax(probabilities, -1, tf.int32)
        indices, mask = suppress_non_maxima(boxes, scores, count, DETECTION_IOU_THRESHOLD)
        outputs = {"boxes": boxes, "scores": scores, "classes": classes, "features": features}
        return {k: gather_masked(x, indices, mask) for k, x in outputs.items()} | {"mask": mask}

    def verify_backbone(self, backbone: Backbone) -> None:
        """Raise `InputError` unless the detector was trained on `backbone`."""
        if backbone.checksum != self.backbone_checksum:
            raise InputError(
                f"The detector was trained on another backbone than {backbone.name!r}. Use the one "
                "it was trained on (vgg16 for the shipped detector), or train a detector with "
                f"`backbone={backbone.name}`.",
                parameter="backbone",
            )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the content of `detector.npz`: float16 weights and their metadata."""
        weights = {k: x.numpy().astype(np.float16) for k, x in self._get_named_weights().items()}
        return weights | {
            "format": np.array(FORMAT_VERSION),
            "classes": np.array(self.classes),
            "backbone_checksum": np.array(self.backbone_checksum),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Create a detector from the result of `to_arrays`, or raise `InputError`."""
        try:
            if int(arrays["format"]) != FORMAT_VERSION:
                raise ValueError(f"its format is {arrays['format']}, not {FORMAT_VERSION}")
            detector = cls(
                [str(name) for name in arrays["classes"]],
                len(arrays["window_kernel"]) // 9,
                len(arrays["class_head_kernel"]),
                str(arrays["backbone_checksum"]),
            )
            for name, weight in detector._get_named_weights().items():
                if arrays[name].shape != weight.shape or not np.isfinite(arrays[name]).all():
                    raise ValueError(f"{name} is not {tuple(weight.shape)} finite numbers")
                weight.assign(arrays[name].astype(np.float32))
        except (KeyError, TypeError, ValueError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"These are not the weights of a detector: {reason}.") from error
        return detector

    def _get_named_weights(self) -> dict[str, keras.Variable]:
        layers = self.window, self.objectness, self.anchor_deltas, self.class_head, self.box_head
        return {f"{layer.name}_{x.name}": x for layer in layers for x in layer.weights}


def generate_grid_anchors(grid: tf.Tensor) -> tf.Tensor:
    """Return the detector's anchors for the cells of `grid`, shape `(num_anchors, 4)`."""
    return tf.constant(generate_anchors(grid.shape[1], grid.shape[2], ANCHOR_SIZES, ANCHOR_RATIOS))


def load_detector(source: str | Path = "") -> FasterRCNN:
    """Load the detector in the directory `source`, or by default the shipped one."""
    directory = Path(source).expanduser() if source else resources.files("tfcaption") / "weights"
    path = directory / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"There is no {FILE_NAME} in {directory}. Expected a trained detector's directory.",
            parameter="detector",
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return FasterRCNN.from_arrays(dict(arrays))
    except READ_ERRORS as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def save_detector(detector: FasterRCNN, directory: str | Path) -> None:
    """Write `detector.npz` to `directory`, atomically."""
    with write_atomically(Path(directory) / FILE_NAME) as temporary_path:
        np.savez_compressed(temporary_path, allow_pickle=False, **detector.to_arrays())


def _normalize_rms(x: tf.Tensor) -> tf.Tensor:
    """Scale vectors to a root mean square of 1, so that one learning rate suits any VGG."""
    x = tf.cast(x, tf.float32)
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-12)
