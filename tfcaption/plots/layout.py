"""What the figures share: the page, the colours, image panels, chart style and saving."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from tfcaption.data import ImageError, ImageSource, read_image
from tfcaption.errors import InputError
from tfcaption.plots.typography import get_text_style, ignore_missing_glyphs
from tfcaption.utils.files import OUTPUT_MARKER, write_output

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1c2430", "#667080", "#e1e5ea"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY_BLUE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9"
YELLOW = "#ffd23f"
PAGE_WIDTH = 7.2  # Inches: the text width of a two-column paper.
MARGIN = 0.08


class PageFigure(Figure):
    """A white figure of `width` by `height` inches that a notebook can show without pyplot."""

    def __init__(self, width: float, height: float, **options: Any) -> None:
        super().__init__(figsize=(width, height), dpi=200, facecolor="white", **options)

    def add_panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add axes, measured in inches from the top left corner."""
        page_width, page_height = self.get_size_inches()
        bottom = 1 - (top + height) / page_height
        return self.add_axes((left / page_width, bottom, width / page_width, height / page_height))

    def savefig(self, *args: Any, **options: Any) -> None:
        with ignore_missing_glyphs():
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue(), {"width": round(self.get_figwidth() * 110)}


def save_figure(figure: Figure, path: str | Path, parameter: str = "path") -> None:
    """Write `figure` as a PNG file, replacing only a file that tfcaption wrote.

    Args:
        figure: The figure to save. For other formats, use its `savefig`.
        path: The destination, with the suffix `.png`. Missing directories are created.
        parameter: The parameter that named the destination, for error messages.

    Raises:
        OutputExistsError: `path` holds a file that tfcaption did not write.
    """
    path = Path(path)
    if path.suffix.lower() != ".png":
        raise InputError(f"`{parameter}` must end in .png. Received: {path}.", parameter=parameter)
    with write_output(path, parameter) as temporary_path:
        figure.savefig(temporary_path, metadata={"Comment": OUTPUT_MARKER})


def load_thumbnail(image: ImageSource, max_size: int) -> np.ndarray:
    """Return the image's RGB pixels, scaled down until no side exceeds `max_size`."""
    try:
        thumbnail = Image.fromarray(read_image(image))
    except ImageError as error:
        name = image if isinstance(image, str | Path) else "the image"
        raise InputError(f"Cannot draw {name}: {error}.") from error
    thumbnail.thumbnail((max_size, max_size), Image.Resampling.LANCZOS)
    return np.asarray(thumbnail)


def fit_image_size(pixels: np.ndarray, max_width: float, max_height: float) -> tuple[float, float]:
    """Return the largest `(width, height)` within the limits that keeps the aspect ratio."""
    scale = min(max_width / pixels.shape[1], max_height / pixels.shape[0])
    return pixels.shape[1] * scale, pixels.shape[0] * scale


def compute_grid_shape(panel_count: int, max_columns: int) -> tuple[int, int]:
    """Return `(rows, columns)` for `panel_count` panels, with the last row as full as possible."""
    rows = math.ceil(panel_count / max_columns)
    return rows, math.ceil(panel_count / rows)


def draw_image(axes: Axes, pixels: np.ndarray) -> None:
    """Fill `axes` with an image. Data coordinates become fractions from its top left corner."""
    axes.imshow(pixels, extent=(0, 1, 1, 0), aspect=pixels.shape[0] / pixels.shape[1])
    axes.set_axis_off()


def draw_label(
    axes: Axes, text: str, font_size: float, offset: float = 3, **properties: Any
) -> None:
    """Centre `text` `offset` points below `axes`. `properties` are those of matplotlib's `Text`."""
    properties.setdefault("color", TEXT_COLOUR)
    axes.annotate(
        text,
        (0.5, 0),
        (0, -offset - font_size * 0.8),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="baseline",
        fontsize=font_size,
        **properties,
    )


def style_axes(axes: Axes, title: str, xlabel: str = "", grid: bool = True) -> None:
    """Apply the common chart style, with a left-aligned `title`."""
    axes.set_title(title, loc="left", fontsize=9, color=TEXT_COLOUR, **get_text_style(title))
    axes.set_xlabel(xlabel, fontsize=8, color=MUTED_COLOUR)
    axes.tick_params(
        labelsize=7.5, color=MUTED_COLOUR, labelcolor=TEXT_COLOUR, length=2.5, width=0.6
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(color=MUTED_COLOUR, linewidth=0.6)
    axes.set_axisbelow(True)
    if grid:
        axes.grid(axis="y", color=GRID_COLOUR, linewidth=0.6)
