"""Features that the user computed, one NumPy file for each image."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from tfcaption.data import ImageError, ImageSource
from tfcaption.errors import InputError
from tfcaption.features.backbones.backbone import Backbone
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.hashing import hash_values

NAME_PATTERN = re.compile(r"features:([1-9]\d*)x([1-9]\d*)x([1-9]\d*)")
COCO_STEM_PATTERN = re.compile(r"(?:COCO_\w+_)?(\d{12})")
SUFFIXES = (".npy", ".npz")
NPZ_KEY = "feat"  # ImageCaptioning.pytorch's name for the array.
MAX_MAGNITUDE = float(np.finfo(np.float16).max)
READ_ERRORS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)


class PrecomputedFeatures(Backbone):
    """A backbone whose input is an image's stored array instead of its pixels.

    The checksum covers only the shape, so any directory of that shape can serve new images.

    Args:
        shape: The `(rows, columns, channels)` of every array.
        directory: The directory of the arrays, or None if it is not known.
    """

    reads_pixels = False

    def __init__(self, shape: tuple[int, ...], directory: Path | None) -> None:
        name = f"features:{_format_shape(shape)}"
        inputs = keras.Input(shape)
        model = keras.Model(inputs, keras.layers.Identity()(inputs))
        super().__init__(name, model, hash_values(name), preprocess=lambda features: features)
        self.shape = shape
        self.directory = directory
        self.has_spatial_grid = min(self.grid) > 1

    def read_input(self, source: ImageSource) -> Arrays:
        """Return the array of the image at path `source` as `pixels`, and zeros as its `size`.

        Raises:
            ImageError: If the image has no readable array.
            InputError: If the array has another shape, or `source` is not a path.
        """
        if not isinstance(source, str | os.PathLike):
            raise InputError(
                "A model trained on `features` finds an image's array by the image's file name. "
                f"Expected a path. Received: {type(source).__name__}"
            )
        path = self.find_input_file(Path(source))
        array = _read_array(path)
        if array.shape != self.shape:
            raise InputError(
                "Every array in `features` must have the same rows x columns x channels. "
                f"Expected {_format_shape(self.shape)}. "
                f"Received: {_format_shape(array.shape)} in {path}",
                parameter="features",
            )
        return {"pixels": array, "size": np.zeros(2, np.int32)}

    def find_input_file(self, image_path: Path) -> Path:
        if self.directory is None or not self.directory.is_dir():
            raise InputError(
                "This model was trained on precomputed features, so it needs `features`: a "
                f"directory with one IMAGE_NAME.npy of {_format_shape(self.shape)} values for each "
                f"image. Received: {self.directory}",
                parameter="features",
            )
        for name in _list_candidate_names(image_path):
            for suffix in SUFFIXES:
                if (path := self.directory / f"{name}{suffix}").is_file():
                    return path
        raise ImageError(f"no {image_path.name}.npy or {image_path.stem}.npy in {self.directory}")

    def resolve_precision(self, precision: str) -> str:
        return "float32"

    def split(self, block: str) -> tuple[keras.Model, keras.Model]:
        raise InputError(
            "Precomputed `features` have no backbone to fine-tune. Expected `finetune_epochs=0`.",
            parameter="finetune_epochs",
        )


def load_precomputed_features(source: str, features: str | Path) -> PrecomputedFeatures:
    """Return a backbone with the shape that `source` names, else that of the first array found."""
    directory = Path(features).expanduser() if features else None
    if match := NAME_PATTERN.fullmatch(source):
        return PrecomputedFeatures(tuple(map(int, match.groups())), directory)
    reason = "it holds no such file"
    for path in sorted(Path(features).expanduser().rglob("[!.]*.np[yz]")):
        try:
            return PrecomputedFeatures(_read_array(path).shape, directory)
        except ImageError as error:
            reason = str(error)
    raise InputError(
        "`features` must be a directory with one IMAGE_NAME.npy for each image. "
        f"Received: {features} ({reason})",
        parameter="features",
    )


def _list_candidate_names(image_path: Path) -> Iterator[Path]:
    """Yield relative paths without the array's suffix, the most specific first."""
    parts = (image_path.parent.resolve() / image_path.name).parts
    for start in range(1, len(parts)):
        relative_path = Path(*parts[start:])
        yield relative_path
        yield relative_path.with_suffix("")
    if match := COCO_STEM_PATTERN.fullmatch(image_path.stem):
        yield Path(str(int(match[1])))


def _read_array(path: Path) -> np.ndarray:
    """Return a file's array as float32 `(rows, columns, channels)`, or raise `ImageError`."""
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            array = content if isinstance(content, np.ndarray) else content[NPZ_KEY]
    except READ_ERRORS as error:
        raise ImageError(
            f"{path} is not a .npy array of numbers, or a .npz with one named {NPZ_KEY!r}"
        ) from error
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if not 1 <= array.ndim <= 3 or not array.size or array.dtype.kind not in "biuf":
        raise ImageError(
            f"{path} must hold numbers of shape (regions, channels), (height, width, channels) or "
            f"(channels,). Received: {array.dtype} of shape {array.shape}"
        )
    if not np.all(np.abs(array) <= np.float32(MAX_MAGNITUDE)):
        raise ImageError(f"{path} holds NaN, or a value outside ±{MAX_MAGNITUDE:.0f}")
    rows, columns = (*array.shape[:-1], 1, 1)[:2]
    return array.astype(np.float32).reshape(rows, columns, -1)


def _format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
