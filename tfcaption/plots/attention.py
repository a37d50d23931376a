"""Spatial attention over the image, one panel for each word."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike
from PIL import Image

from tfcaption.data import ImageSource
from tfcaption.plots.layout import (
    BLUE,
    GRID_COLOUR,
    MARGIN,
    MUTED_COLOUR,
    PAGE_WIDTH,
    TEXT_COLOUR,
    YELLOW,
    PageFigure,
    compute_grid_shape,
    draw_image,
    draw_label,
    fit_image_size,
    load_thumbnail,
)
from tfcaption.plots.typography import (
    POINTS_PER_INCH,
    fit_font_size,
    get_text_style,
    is_right_to_left,
    wrap_text,
)
from tfcaption.plots.validation import validate_array

PANEL_PIXELS = 400
HEAT_COLORMAP = colormaps["inferno"]
UNATTENDED_BRIGHTNESS = 0.45
BOX_COLOURS = colormaps["Set3"]([11, 4, 3, 6, 7, 0, 5, 2, 9, 1])
WHOLE_IMAGE_BOX = (0.0, 0.0, 1.0, 1.0)
CAPTION_FONT_SIZE, CAPTION_LINE_HEIGHT = 10, 15


def captioned_photo(image: ImageSource, text: str) -> Figure:
    """Draw `image` above its caption `text`, wrapped to the image's width."""
    pixels = load_thumbnail(image, 900)
    width, height = fit_image_size(pixels, 4, 3.2)
    text_width, style = max(width, 3), get_text_style(text)
    lines = wrap_text(text, text_width, CAPTION_FONT_SIZE, style)
    text_height = 0.06 + len(lines) * CAPTION_LINE_HEIGHT / POINTS_PER_INCH
    figure = PageFigure(text_width + 2 * MARGIN, height + text_height + 2 * MARGIN)
    axes = figure.add_panel(MARGIN + (text_width - width) / 2, MARGIN, width, height)
    draw_image(axes, pixels)
    for index, line in enumerate(lines):
        draw_label(axes, line, CAPTION_FONT_SIZE, 7 + CAPTION_LINE_HEIGHT * index, **style)
    return figure


def heat_maps(
    image: ImageSource,
    words: Sequence[str],
    attention: ArrayLike,
    grid: tuple[int, int],
    sentinel: ArrayLike | None = None,
) -> Figure:
    """Draw a heat map for each word, scaled to that word's largest weight.

    Args:
        image: A path, bytes, a PIL image or an array.
        words: The caption's words.
        attention: Shape `(num_words, rows * columns)`, in row-major order.
        grid: `(rows, columns)`.
        sentinel: The sentinel gate β, shape `(num_words,)`.
    """
    weights = validate_array("attention", attention, len(words), grid[0] * grid[1])
    pixels = load_thumbnail(image, PANEL_PIXELS)
    figure, panels = _create_word_panels(pixels, words, sentinel, footer_height=0.24)
    grey = (pixels.mean(axis=-1, keepdims=True) / 255) ** 0.75  # The gamma brightens shadows.
    for axes, cells in zip(panels, _normalize_by_peak(weights), strict=True):
        upsampled = Image.fromarray(cells.reshape(grid)).resize(
            pixels.shape[1::-1], Image.Resampling.BICUBIC
        )
        heat = HEAT_COLORMAP(np.asarray(upsampled).clip(0, 1))[..., :3]
        draw_image(axes, (grey + heat) / 2)
    width, height = figure.get_size_inches()
    legend = figure.add_panel(width - 1.33, height - 0.19, 0.8, 0.07)
    figure.colorbar(ScalarMappable(cmap=HEAT_COLORMAP), legend, orientation="horizontal")
    legend.set_axis_off()
    for x, text, alignment in (-0.06, "attention:  0", "right"), (1.06, "peak", "left"):
        legend.text(x, 0.4, text, ha=alignment, va="center", fontsize=7, color=MUTED_COLOUR)
    return figure


def chosen_cells(
    image: ImageSource, words: Sequence[str], attention: ArrayLike, grid: tuple[int, int]
) -> Figure:
    """Draw hard attention: each word's highest-weighted cell. The arguments are `heat_maps`'s."""
    weights = validate_array("attention", attention, len(words), grid[0] * grid[1])
    pixels = load_thumbnail(image, PANEL_PIXELS)
    figure, panels = _create_word_panels(pixels, words)
    for axes, cell in zip(panels, weights.argmax(axis=1), strict=True):
        row, column = divmod(cell, grid[1])
        box = np.array([row, column, row + 1, column + 1]) / np.tile(grid, 2)
        draw_image(axes, _highlight_boxes(pixels, box[None], np.ones(1)))
        _draw_outline(axes, box, YELLOW)
    return figure


def region_boxes(
    image: ImageSource,
    words: Sequence[str],
    attention: ArrayLike,
    boxes: ArrayLike,
    sentinel: ArrayLike | None = None,
) -> Figure:
    """Highlight the regions by each word's weights, and outline the highest-weighted one.

    Args:
        image: A path, bytes, a PIL image or an array.
        words: The caption's words.
        attention: Shape `(num_words, 1 + num_boxes)`, with the whole image first.
        boxes: Shape `(num_boxes, 4)`: top, left, bottom and right, as fractions of the image.
        sentinel: The sentinel gate β, shape `(num_words,)`.
    """
    corners = validate_array("boxes", boxes, None, 4) if np.size(boxes) else np.zeros((0, 4))
    regions = np.vstack([WHOLE_IMAGE_BOX, corners.clip(0, 1)])
    weights = validate_array("attention", attention, len(words), len(regions))
    colours = ["white", *(BOX_COLOURS[index % len(BOX_COLOURS)] for index in range(len(corners)))]
    pixels = load_thumbnail(image, PANEL_PIXELS)
    figure, panels = _create_word_panels(pixels, words, sentinel)
    for box, colour in zip(regions[1:], colours[1:], strict=True):
        _draw_outline(figure.axes[0], box, colour, line_width=0.8)
    for axes, row in zip(panels, weights, strict=True):
        best = row.argmax()
        draw_image(axes, _highlight_boxes(pixels, regions, _normalize_by_peak(row)))
        if best:
            _draw_outline(axes, regions[best], colours[best])
        top, left = regions[best, :2]
        axes.annotate(
            f"{row[best]:.2f}" if best else f"whole image {row[best]:.2f}",
            (min(left, 0.72), top),
            (1, 1 if top > 0.15 else -1),
            textcoords="offset points",
            va="bottom" if top > 0.15 else "top",
            fontsize=6,
            color=TEXT_COLOUR,
            bbox={"facecolor": colours[best], "linewidth": 0, "pad": 1},
        )
    return figure


def _create_word_panels(
    pixels: np.ndarray,
    words: Sequence[str],
    sentinel: ArrayLike | None = None,
    footer_height: float = 0,
) -> tuple[PageFigure, list[Axes]]:
    """Return a figure that shows the image, and an empty labelled panel for each word.

    The panels follow the caption's reading direction.
    """
    is_portrait = pixels.shape[0] > pixels.shape[1]
    rows, columns = compute_grid_shape(len(words) + 1, 7 if is_portrait else 6)
    max_width = min((PAGE_WIDTH - MARGIN) / columns - MARGIN, 1.7)
    width, height = fit_image_size(pixels, max_width, 1.6 * max_width)
    column_width = max(width, 0.9)
    row_height = height + (0.28 if sentinel is None else 0.42)
    page_width = max(columns * (column_width + MARGIN) + MARGIN, 2.1)
    figure = PageFigure(page_width, MARGIN + rows * row_height + footer_height)
    text = " ".join(words)
    style, is_mirrored = get_text_style(text), is_right_to_left(text)
    panels = []
    for index in range(len(words) + 1):
        row, column = divmod(index, columns)
        left = MARGIN + column * (column_width + MARGIN) + (column_width - width) / 2
        if is_mirrored:
            left = page_width - left - width
        panels.append(figure.add_panel(left, MARGIN + row * row_height, width, height))
    draw_image(panels.pop(0), pixels)
    for axes, word in zip(panels, words, strict=True):
        draw_label(axes, word, fit_font_size(word, column_width, 9, style), offset=4, **style)
    if sentinel is not None:
        betas = validate_array("sentinel", sentinel, len(words))
        for axes, beta in zip(panels, betas, strict=True):
            _draw_sentinel_bar(axes, float(beta), height)
    return figure, panels


def _draw_sentinel_bar(axes: Axes, beta: float, panel_height: float) -> None:
    """Draw β as a number and a bar below the word. `panel_height` is in inches."""
    centre, thickness = -0.28 / panel_height, 0.045 / panel_height
    axes.text(
        0.52,
        centre,
        f"β {beta:.2f} ",
        transform=axes.transAxes,
        ha="right",
        va="center",
        fontsize=7,
        color=MUTED_COLOUR,
    )
    for fraction, colour in (1, GRID_COLOUR), (beta, BLUE):
        bar = Rectangle((0.54, centre - thickness / 2), 0.3 * fraction, thickness, facecolor=colour)
        bar.set(transform=axes.transAxes, clip_on=False, linewidth=0)
        axes.add_artist(bar)


def _normalize_by_peak(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.max(axis=-1, keepdims=True), 1e-12)


def _highlight_boxes(pixels: np.ndarray, boxes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the dimmed image, with each box's brightness restored by its weight from 0 to 1."""
    mask = np.zeros((*pixels.shape[:2], 1))
    corners = np.rint(boxes * np.tile(pixels.shape[:2], 2)).astype(int)
    for (top, left, bottom, right), weight in zip(corners, weights, strict=True):
        mask[top:bottom, left:right] = mask[top:bottom, left:right].clip(min=weight)
    return (pixels * (UNATTENDED_BRIGHTNESS + (1 - UNATTENDED_BRIGHTNESS) * mask)).astype(np.uint8)


def _draw_outline(
    axes: Axes, box: np.ndarray, colour: str | np.ndarray, line_width: float = 1.2
) -> None:
    top, left, bottom, right = box
    outline = Rectangle((left, top), right - left, bottom - top, fill=False, linewidth=line_width)
    outline.set(edgecolor=colour)
    axes.add_artist(outline)
