"""The input size and pixel normalization that a pretrained model's configuration declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Computes `pixels * scale + offset` for RGB images of `size` × `size` pixels in [0, 255]."""

    size: int
    scale: ArrayLike
    offset: ArrayLike

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        scale, offset, _ = self.to_arrays()
        return pixels * scale + offset

    def to_arrays(self) -> list[np.ndarray]:
        """Return the scale, offset and size, in the dtypes that stored checksums cover."""
        scale, offset = np.asarray(self.scale, np.float32), np.asarray(self.offset, np.float32)
        return [scale, offset, np.asarray(self.size, np.int64)]

    @classmethod
    def from_statistics(
        cls, size: int, mean: ArrayLike, deviation: ArrayLike, rescale_factor: float = 1 / 255
    ) -> Self:
        """Return the preprocessing `(pixels * rescale_factor - mean) / deviation`."""
        return cls(size, np.divide(rescale_factor, deviation), -np.divide(mean, deviation))

    @classmethod
    def from_transformers_config(cls, config: Mapping[str, Any]) -> Self:
        """Read a transformers `preprocessor_config.json`. Raises `KeyError` if it is incomplete.

        The defaults of the `do_*` switches and of `rescale_factor` are those of transformers.
        """
        has_crop = "crop_size" in config and config.get("do_center_crop", True)
        size = config["crop_size" if has_crop else "size"]
        if isinstance(size, dict):
            size = size["height" if "height" in size else "shortest_edge"]
        factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        if not config.get("do_normalize", True):
            return cls(size, factor, 0)
        return cls.from_statistics(size, config["image_mean"], config["image_std"], factor)
