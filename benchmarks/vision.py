"""The backbones and the detector."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.generated import use_empty_cache
from benchmarks.measure import measure_batches
from tfcaption.detection.faster_rcnn import load_detector
from tfcaption.detection.roi_features import RoiFeatures
from tfcaption.features.backbones import Backbone, load_backbone
from tfcaption.features.extraction import BATCH_SIZE, extract_backbone_features
from tfcaption.runtime.precision import resolve_precision


def measure_extraction(name: str, images: Sequence[Path]) -> tuple[float, str]:
    """Return images a second from files to an empty cache, and the precision.

    The clock runs from the first batch's files to the last's, which leaves out compilation.
    """
    backbone = load_backbone(name)
    precision = backbone.resolve_precision(resolve_precision("auto"))
    with use_empty_cache() as directory:
        extract_backbone_features(backbone, images, precision)
        written = sorted(path.stat().st_mtime for path in Path(directory).rglob("*.npz"))
    return (len(written) - BATCH_SIZE) / (written[-1] - written[BATCH_SIZE - 1]), precision


def measure_backbone(name: str, images: Sequence[Path], sizes: Sequence[int]) -> list[float]:
    """Time the backbone alone, in float32, from decoded pixels, for each size of batch."""
    backbone = load_backbone(name)
    return _measure_graph(backbone, _read_pixels(backbone, images), sizes)


def measure_detector(
    name: str, directory: str, proposals: int, images: Sequence[Path], sizes: Sequence[int]
) -> list[float]:
    """Time the detector alone, from the backbone's grid, for each size of batch."""
    backbone, detector = load_backbone(name), load_detector(directory)
    detector.verify_backbone(backbone)
    fc7, grids = RoiFeatures(backbone), backbone(_read_pixels(backbone, images))["grid"]
    return _measure_graph(lambda grid: detector.detect(grid, fc7, proposals), grids, sizes)


def _read_pixels(backbone: Backbone, images: Sequence[Path]) -> tf.Tensor:
    return tf.constant(np.stack([backbone.read_input(image)["pixels"] for image in images]))


def _measure_graph(compute: Callable, inputs: tf.Tensor, sizes: Sequence[int]) -> list[float]:
    graph = tf.function(compute, autograph=False)
    return measure_batches(lambda x: tf.nest.map_structure(np.asarray, graph(x)), inputs, sizes)
