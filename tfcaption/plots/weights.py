"""Non-spatial attention: over attribute words, and over channels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tfcaption.data import ImageSource
from tfcaption.plots.layout import (
    BLUE,
    MARGIN,
    ORANGE,
    PAGE_WIDTH,
    PageFigure,
    draw_image,
    fit_image_size,
    load_thumbnail,
    style_axes,
)
from tfcaption.plots.typography import get_text_style, is_right_to_left, measure_text_width
from tfcaption.plots.validation import validate_array

ROW_HEIGHT, TITLE_HEIGHT, COLORBAR_SPACE = 0.17, 0.3, 0.6  # Inches.
LABEL_FONT_SIZE = 7.5


def attribute_weights(
    image: ImageSource,
    words: Sequence[str],
    attributes: Sequence[str],
    attention: ArrayLike,
    input_attention: ArrayLike | None = None,
) -> Figure:
    """Draw semantic attention as a matrix of attributes by words, beside the image.

    Args:
        image: A path, bytes, a PIL image or an array.
        words: The caption's words.
        attributes: The attribute words.
        attention: The output attention β, shape `(num_words, num_attributes)`.
        input_attention: The input attention α, of the same shape.
    """
    shape = len(words), len(attributes)
    matrices = {}
    if input_attention is not None:
        matrices["Input attention α"] = validate_array("input_attention", input_attention, *shape)
    matrices["Output attention β"] = validate_array("attention", attention, *shape)
    peak = max(matrix.max() for matrix in matrices.values())
    style = get_text_style(" ".join([*words, *attributes]))
    attribute_width, word_width = (
        max(measure_text_width(label, LABEL_FONT_SIZE, style) for label in labels)
        for labels in (attributes, words)
    )

    pixels = load_thumbnail(image, 600)
    height = max(ROW_HEIGHT * len(attributes), 0.5)
    stride = height + TITLE_HEIGHT
    image_size = fit_image_size(pixels, 1.9, max(stride * len(matrices) - TITLE_HEIGHT, 1))
    left = MARGIN + image_size[0] + attribute_width + 0.25
    column_width = float(np.clip((PAGE_WIDTH - left - COLORBAR_SPACE) / len(words), 0.19, 0.45))
    width = max(column_width * len(words), 1.3)
    is_rotated = word_width > 0.9 * width / len(words)
    footer_height = 0.25 + (0.75 * word_width if is_rotated else 0.05)
    body_height = max(stride * len(matrices), image_size[1] + TITLE_HEIGHT)
    figure = PageFigure(left + width + COLORBAR_SPACE, body_height + footer_height)

    draw_image(figure.add_panel(MARGIN, TITLE_HEIGHT, *image_size), pixels)
    for index, (title, matrix) in enumerate(matrices.items()):
        axes = figure.add_panel(left, TITLE_HEIGHT + index * stride, width, height)
        mesh = axes.pcolormesh(matrix.T, cmap="Blues", vmin=0, vmax=peak, ec="white", lw=0.6)
        style_axes(axes, title, grid=False)
        axes.invert_yaxis()
        axes.xaxis.set_inverted(is_right_to_left(" ".join(words)))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set_xticks([])
        axes.set_yticks(np.arange(len(attributes)) + 0.5, attributes, **style)
    if is_rotated:
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.arange(len(words)) + 0.5, words, **style)
    legend = figure.add_panel(left + width + 0.1, TITLE_HEIGHT, 0.07, height)
    figure.colorbar(mesh, legend)
    legend.spines[:].set_visible(False)
    legend.tick_params(labelsize=7, length=2, width=0.6)
    return figure


def channel_weights(weights: ArrayLike) -> Figure:
    """Draw ECA's gate `weights`, shape `(channels,)`, beside their histogram."""
    values = validate_array("weights", weights, None)
    figure = PageFigure(PAGE_WIDTH, 2.3, layout="constrained")
    scatter, histogram = figure.subplots(1, 2, sharey=True, width_ratios=(6, 1))
    scatter.plot(values, ".", color=BLUE, markersize=2.5, markeredgewidth=0)
    scatter.margins(x=0.005)
    histogram.hist(values.astype(float), bins=40, orientation="horizontal", color=BLUE)
    style_axes(scatter, "ECA's weight on each channel", "channel")
    style_axes(histogram, f"mean {values.mean():.2f}", "channels")
    for axes in scatter, histogram:
        axes.axhline(values.mean(), color=ORANGE, linewidth=0.8)
    return figure
