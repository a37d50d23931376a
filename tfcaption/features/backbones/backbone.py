"""A frozen image model with its preprocessing."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfcaption.data import ImageError, ImageSource, read_image
from tfcaption.data.images import needs_color_conversion
from tfcaption.errors import InputError
from tfcaption.features.backbones.splitting import split_model
from tfcaption.runtime.compilation import supports_xla
from tfcaption.runtime.precision import use_precision
from tfcaption.runtime.traversal import list_layers
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.hashing import hash_file, hash_values

MAX_TOKEN_GRID_SIDE = 14


class Backbone:
    """Maps images to a grid of features and a pooled vector. Create one with `load_backbone`.

    A convolutional model gives its last feature map and that map's mean. A transformer gives its
    patch tokens, averaged 2 × 2 if the grid's side exceeds 14, and its class token, or the tokens'
    mean if it has none. This is not a Keras layer, so that models which use it do not track its
    weights.

    Args:
        name: The name in messages.
        model: A functional model from `(batch_size, size, size, 3)` to a feature map
            `(batch_size, rows, columns, channels)` or tokens `(batch_size, count, channels)`.
        checksum: Identifies the weights and the preprocessing.
        preprocess: Maps float32 RGB pixels in [0, 255] to the model's input.
        resize_method: A method of `tf.image.resize`.

    Attributes:
        size: The side of the square input, in pixels.
        grid: The `(rows, columns)` of the output grid.
        channels: The length of each feature vector.
        is_embedded: Whether a run keeps a copy of the model, through `save`.
        reads_pixels: False for precomputed features.
        has_spatial_grid: Whether the grid's cells are known to tile the image.
        has_text_tower: Whether `load_text_encoder(name)` maps sentences to the pooled space.
    """

    is_embedded = False
    reads_pixels = True
    has_spatial_grid = True
    has_text_tower = False

    def __init__(
        self,
        name: str,
        model: keras.Model,
        checksum: str,
        preprocess: Callable[[tf.Tensor], tf.Tensor],
        resize_method: str = "bilinear",
    ) -> None:
        self.name = name
        self.model = model
        self.checksum = checksum
        self._preprocess = preprocess
        self.resize_method = resize_method
        self.size: int = model.input.shape[1]
        self.is_transformer = len(model.output.shape) == 3
        self.channels: int = model.output.shape[-1]
        outputs = self.format_outputs(tf.zeros((1, *model.output.shape[1:])))
        self.grid: tuple[int, int] = tuple(outputs["grid"].shape[1:3])

    def __call__(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return `format_outputs` for uint8 `pixels`, shape `(batch_size, size, size, 3)`."""
        return self.format_outputs(self.model(self.normalize(pixels), training=False))

    @property
    def jit_compile(self) -> bool:
        """Whether extraction uses XLA. On a CPU, convolutions are faster without it."""
        return self.is_transformer and supports_xla(self.model)

    def verify_checksum(self, expected: str) -> None:
        """Raise `InputError` unless `checksum` equals `expected`, the one that a run stored."""
        if self.checksum != expected:
            raise InputError(
                f"The backbone {self.name!r} differs from the one that the run was trained on, in "
                f"its weights or its preprocessing. Expected the checksum {expected[:12]}. "
                f"Received: {self.checksum[:12]}",
                parameter="backbone",
            )

    def read_input(self, source: ImageSource) -> Arrays:
        """Return an image's resized `pixels` and its original `size`, as (height, width).

        Raises:
            ImageError: If the image cannot be read.
        """
        image = read_image(source)
        is_resized = image.shape[:2] == (self.size, self.size)
        pixels = image if is_resized else self.resize(image).numpy()
        return {"pixels": pixels, "size": np.array(image.shape[:2], np.int32)}

    def find_input_file(self, image_path: Path) -> Path:
        """Return the file that `read_input(image_path)` reads."""
        return image_path

    def hash_input(self, image_path: Path) -> str:
        """Return the cache key of an image, or raise `ImageError` if it cannot be read."""
        path = self.find_input_file(image_path)
        try:
            key = hash_file(path)
        except OSError as error:
            raise ImageError(error.strerror or "unreadable") from error
        # The cache may hold this file's features from a version that ignored colour profiles.
        return (
            hash_values(key, "sRGB") if self.reads_pixels and needs_color_conversion(path) else key
        )

    def resize(self, image: tf.Tensor) -> tf.Tensor:
        """Resize uint8 `(height, width, 3)` to `(size, size, 3)`, antialiased and uncropped."""
        resized = tf.image.resize(image, (self.size, self.size), self.resize_method, antialias=True)
        return tf.saturate_cast(tf.round(resized), tf.uint8)

    def normalize(self, pixels: tf.Tensor) -> tf.Tensor:
        """Convert uint8 `pixels` to the float32 input of `model`."""
        return self._preprocess(tf.cast(pixels, tf.float32))

    def format_outputs(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        """Convert the output of `model` to float32 features.

        Returns:
            `grid`, shape `(batch_size, rows, columns, channels)`, and `pooled`, shape
            `(batch_size, channels)`.
        """
        output = tf.cast(output, tf.float32)
        if not self.is_transformer:
            return {"grid": output, "pooled": tf.reduce_mean(output, (1, 2))}
        _, token_count, channels = output.shape
        side = math.isqrt(token_count)
        grid = tf.reshape(output[:, -side * side :], (-1, side, side, channels))
        pooled = output[:, 0] if token_count > side * side else tf.reduce_mean(output, 1)
        if side > MAX_TOKEN_GRID_SIDE:
            grid = tf.nn.avg_pool2d(grid, 2, 2, "SAME")
        return {"grid": grid, "pooled": pooled}

    def resolve_precision(self, precision: str) -> str:
        """Return `precision`, or float32 for a transformer: bfloat16 cost DINOv2 0.7 CIDEr-D."""
        return "float32" if self.is_transformer else precision

    def use_precision(self, precision: str) -> AbstractContextManager[None]:
        """Return a context in which `model` computes in `precision`."""
        return use_precision(precision, list_layers(self.model))

    def split(self, block: str) -> tuple[keras.Model, keras.Model]:
        """Return the frozen layers below `block`, and a trainable copy of the others.

        Only the copy creates variables, so call this in the `tf.distribute` scope that trains it.

        Args:
            block: The prefix of a layer's name, or "last" for the last block.
        """
        return split_model(self.model, block, self.name)

    def save(self, path: Path) -> None:
        """Write a `.keras` file that `load_backbone` opens with the same checksum."""
        raise TypeError(f"save() requires is_embedded=True. Received the backbone {self.name!r}.")
