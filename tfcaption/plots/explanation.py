"""The attention weights and retrieval results behind one caption."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Neighbour:
    """A retrieved training image: its name, its cosine similarity and its keywords."""

    name: str
    similarity: float
    keywords: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Explanation:
    """The weights behind a caption of `num_words` words. A model sets the fields that it has.

    Attributes:
        attention: Shape `(num_words, num_regions)`. The regions are the cells of `grid` in
            row-major order, or the whole image followed by the `boxes`, or the `attributes`.
        grid: `(rows, columns)`. The cells cover the whole image, whatever its aspect ratio.
        hard: Whether each word attended to its highest-weighted cell alone.
        boxes: Shape `(num_boxes, 4)`: top, left, bottom and right, as fractions of the image.
            `num_boxes` may be 0.
        sentinel: The sentinel gate β, shape `(num_words,)`: the weight of the language model as
            opposed to the image.
        attributes: The attribute words. `attention` is then the output attention over them.
        input_attention: Shape `(num_words, num_attributes)`.
        channel_weights: ECA's gate, shape `(channels,)`.
        neighbours: The retrieved training images, nearest first.
    """

    attention: np.ndarray | None = None
    grid: tuple[int, int] | None = None
    hard: bool = False
    boxes: np.ndarray | None = None
    sentinel: np.ndarray | None = None
    attributes: tuple[str, ...] = ()
    input_attention: np.ndarray | None = None
    channel_weights: np.ndarray | None = None
    neighbours: tuple[Neighbour, ...] = ()

    @property
    def attention_type(self) -> Literal["attributes", "boxes", "grid"] | None:
        """What the last axis of `attention` ranges over; None if there is nothing to draw."""
        if self.attention is None or not len(self.attention):
            return None
        if self.attributes:
            return "attributes"
        if self.boxes is not None:
            return "boxes"
        return None if self.grid is None else "grid"
