"""The keyword-guided paper's figures: retrieved images, and the word vector space."""

import difflib
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tfcaption.data import ImageSource
from tfcaption.errors import InputError
from tfcaption.plots.explanation import Neighbour
from tfcaption.plots.layout import (
    BLUE,
    GRID_COLOUR,
    MARGIN,
    MUTED_COLOUR,
    PAGE_WIDTH,
    SKY_BLUE,
    TEXT_COLOUR,
    PageFigure,
    compute_grid_shape,
    draw_image,
    draw_label,
    fit_image_size,
    load_thumbnail,
    style_axes,
)
from tfcaption.plots.typography import (
    POINTS_PER_INCH,
    fit_font_size,
    get_text_style,
    measure_text_width,
    wrap_text,
)
from tfcaption.plots.validation import validate_array

LINE_HEIGHT = 10  # Points.
MAX_NAME_LENGTH = 26
MIN_MAP_WORDS = 3


def retrieved_neighbours(
    image: ImageSource, neighbours: Sequence[Neighbour], images: Mapping[str, ImageSource]
) -> Figure:
    """Draw an image beside its nearest training images, with their cosines and keywords.

    Args:
        image: The query image.
        neighbours: `Explanation.neighbours`.
        images: The neighbours' images by name. One that is absent is drawn as its name.
    """
    if not neighbours:
        raise InputError("There are no neighbours to draw: this model retrieves none.")
    rows, columns = compute_grid_shape(len(neighbours), 5)
    has_images = any(neighbour.name in images for neighbour in neighbours)
    width, height = 1.0, (0.85 if has_images else 0.3)
    labels = [", ".join(neighbour.keywords) for neighbour in neighbours]
    style = get_text_style(" ".join(labels))
    label_lines = [wrap_text(label, width, 7.5, style) for label in labels]
    row_height = height + 0.12 + (1 + max(map(len, label_lines))) * LINE_HEIGHT / POINTS_PER_INCH
    pixels = load_thumbnail(image, 600)
    query_size = fit_image_size(pixels, 1.55, max(rows * row_height - 0.3, 1))
    left = query_size[0] + 3 * MARGIN
    figure = PageFigure(
        left + columns * (width + MARGIN), MARGIN + max(rows * row_height, query_size[1] + 0.3)
    )
    axes = figure.add_panel(MARGIN, MARGIN, *query_size)
    draw_image(axes, pixels)
    draw_label(axes, "query", 7, color=MUTED_COLOUR)
    for index, (neighbour, lines) in enumerate(zip(neighbours, label_lines, strict=True)):
        row, column = divmod(index, columns)
        corner = left + column * (width + MARGIN), MARGIN + row * row_height
        axes = figure.add_panel(*corner, width, height)
        if neighbour.name in images:
            draw_image(axes, load_thumbnail(images[neighbour.name], 300))
            axes.set_anchor("S")
        else:
            _draw_placeholder(axes, neighbour.name, width - 0.1)
        draw_label(axes, f"cosine {neighbour.similarity:.2f}", 7, color=MUTED_COLOUR)
        for line_number, line in enumerate(lines, 1):
            draw_label(axes, line, 7.5, offset=3 + line_number * LINE_HEIGHT, **style)
    return figure


def nearest_words(word: str, words: Sequence[str], vectors: ArrayLike, count: int = 10) -> Figure:
    """Draw the words nearest to `word` by cosine similarity.

    Args:
        word: The query, one of `words`.
        words: The vocabulary.
        vectors: Shape `(len(words), dimension)`.
        count: The number of words to draw.
    """
    unit_vectors = _normalize_vectors(words, vectors)
    if word not in words:
        suggestions = difflib.get_close_matches(word, words)
        hint = f" Did you mean {', '.join(suggestions)}?" if suggestions else ""
        raise InputError(f"{word!r} has no word vector.{hint}", parameter="word")
    query_index = list(words).index(word)
    cosines = unit_vectors @ unit_vectors[query_index]
    ranking = np.argsort(-cosines, kind="stable")
    nearest = ranking[ranking != query_index][:count]
    labels = [words[index] for index in nearest]
    figure = PageFigure(PAGE_WIDTH / 2, 0.8 + 0.2 * len(nearest), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(nearest)), cosines[nearest], height=0.65, color=BLUE)
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7, color=MUTED_COLOUR)
    style_axes(axes, f"Words nearest to “{word}”", "cosine similarity", grid=False)
    axes.set_yticks(range(len(nearest)), labels, **get_text_style("".join(labels)))
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.14, y=0.02)
    axes.invert_yaxis()
    return figure


def word_map(words: Sequence[str], vectors: ArrayLike, count: int = 100, seed: int = 0) -> Figure:
    """Draw a t-SNE map of word vectors.

    Args:
        words: The vocabulary.
        vectors: Shape `(len(words), dimension)`.
        count: The number of words to draw, from the start of `words`.
        seed: The seed of t-SNE.
    """
    unit_vectors, labels = _normalize_vectors(words, vectors)[:count], words[:count]
    if len(labels) < MIN_MAP_WORDS:
        raise InputError(
            f"A word map needs at least {MIN_MAP_WORDS} words. Received: {len(labels)}."
        )
    from sklearn.manifold import TSNE

    perplexity = min(30, max(1, len(labels) / 6))
    points = TSNE(perplexity=perplexity, random_state=seed).fit_transform(unit_vectors)
    page_size = np.array([PAGE_WIDTH, 5.4])
    points = 0.5 + (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9) * (page_size - 1)
    figure = PageFigure(*page_size)
    axes = figure.add_panel(0, 0, *page_size)
    axes.set(xlim=(0, page_size[0]), ylim=(0, page_size[1]))
    axes.set_axis_off()
    axes.plot(*points.T, ".", color=BLUE, markersize=4)
    style = get_text_style("".join(labels))
    widths = [measure_text_width(label, 7, style) for label in labels]
    centres = _position_labels(widths, points, page_size)
    for label, width, point, centre in zip(labels, widths, points, centres, strict=True):
        axes.annotate(label, centre, ha="center", va="center", size=7, color=TEXT_COLOUR, **style)
        if np.abs(centre - point).max() > width / 2 + 0.08:
            axes.plot(*np.transpose([point, centre]), color=SKY_BLUE, linewidth=0.4, zorder=0)
    return figure


def _draw_placeholder(axes: Axes, name: str, text_width: float) -> None:
    """Draw an image's name in place of the image."""
    axes.set(facecolor=GRID_COLOUR, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if len(name) > MAX_NAME_LENGTH:
        name = f"…{name[1 - MAX_NAME_LENGTH :]}"
    style = get_text_style(name)
    font_size = fit_font_size(name, text_width, 7, style)
    axes.text(0.5, 0.5, name, ha="center", va="center", fontsize=font_size, **style)


def _normalize_vectors(words: Sequence[str], vectors: ArrayLike) -> np.ndarray:
    matrix = validate_array("vectors", vectors, len(words), None)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)


def _position_labels(
    widths: Sequence[float], points: np.ndarray, page_size: np.ndarray
) -> np.ndarray:
    """Return each label's centre: the nearest position with the fewest overlaps."""
    angles = np.array([0, 4, 2, 6, 1, 3, 5, 7]) * np.pi / 4
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    gaps = np.arange(0.035, 0.8, 0.06)
    centres, half_sizes = points, np.full_like(points, 0.025)
    for width, point in zip(widths, points, strict=True):
        half_size = np.array([width / 2 + 0.015, 0.055])
        candidates = np.vstack([point + directions * (half_size + gap) for gap in gaps])
        overlaps = (np.abs(candidates[:, None] - centres) < half_size + half_sizes).all(axis=2)
        is_off_page = ((candidates < half_size) | (candidates > page_size - half_size)).any(axis=1)
        costs = overlaps.sum(axis=1) + 10 * is_off_page
        centres = np.vstack([centres, candidates[costs.argmin()]])
        half_sizes = np.vstack([half_sizes, half_size])
    return centres[len(points) :]
