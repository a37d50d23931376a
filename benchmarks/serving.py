"""Captioning new images, warm: from Python and from the SavedModel."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

import tfcaption
from benchmarks.measure import measure_batches


def measure_captioner(
    run: str, images: Sequence[Path], sizes: Sequence[int], export_directory: str
) -> tuple[list[float], Path]:
    """Return the times of `Captioner.caption`, and the SavedModel, exported from the loaded run."""
    captioner = tfcaption.load(run)
    return measure_batches(captioner.caption, images, sizes), captioner.export(export_directory)


def measure_saved_model(
    directory: Path, images: Sequence[Path], sizes: Sequence[int]
) -> list[float]:
    loaded = tf.saved_model.load(str(directory))
    serve, encoded = loaded.signatures["serving_default"], [path.read_bytes() for path in images]
    return measure_batches(
        lambda x: serve(images=tf.constant(x))["caption"].numpy(), encoded, sizes
    )
