"""Measures whether a model attends to the objects that it names, on the synthetic shapes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tfcaption.data import Dataset, Example, read_image
from tfcaption.data.sources.shape_words import COLORS, SHAPES
from tfcaption.errors import InputError
from tfcaption.plots.explanation import Explanation
from tfcaption.text import is_content_word
from tfcaption.utils.tables import Cell, Estimate, format_table

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner

WORD_CATEGORIES = dict.fromkeys([*COLORS, *COLORS.values()], "colours")
WORD_CATEGORIES |= dict.fromkeys([*SHAPES, *SHAPES.values()], "shapes")
WHOLE_IMAGE = np.array([[0.0, 0.0, 1.0, 1.0]])
COUNT_LABELS = {
    "run": "Run",
    "paper": "Paper",
    "words": "Words",
    "not_in_scene": "Not in the scene",
}
MEAN_LABELS = {
    "on_box": "On the box, %",
    "chance": "Chance, %",
    "on_box_colours": "At colours, %",
    "on_box_shapes": "At shapes, %",
    "beta_function": "β × 100, function words",
    "beta_colours": "β × 100, colours",
    "beta_shapes": "β × 100, shapes",
}


@dataclass(frozen=True)
class Grounding:
    """The result of `measure_grounding`. Each mean is over words, and `None` if there are none.

    Attributes:
        run: The run directory.
        paper: The run's paper.
        words: The number of colour and shape words that name an object in the scene.
        not_in_scene: The number that name none.
        on_box: The mean fraction of attention inside the named object's box.
        chance: The same for uniform attention, which is the box's fraction of the image.
        on_box_colours: `on_box` over the colour words.
        on_box_shapes: `on_box` over the shape words.
        beta_function: The mean sentinel gate β over function words.
        beta_colours: The same over colour words.
        beta_shapes: The same over shape words.
    """

    run: str
    paper: str
    words: int
    not_in_scene: int
    on_box: float | None
    chance: float | None
    on_box_colours: float | None
    on_box_shapes: float | None
    beta_function: float | None
    beta_colours: float | None
    beta_shapes: float | None


def measure_grounding(
    captioner: Captioner, data: Dataset | None = None, *, limit: int | None = None
) -> Grounding:
    """Measure the attention at each colour and shape word of a run's own validation captions.

    A region counts in proportion to its area inside the box. Hard attention counts only its
    highest-weighted region.

    Args:
        captioner: One run that attends to image regions, trained on `shapes`.
        data: The dataset. By default, the run's own.
        limit: The maximum number of validation images.
    """
    from tfcaption.studies.validation import ValidationDecoder

    decoder, tokenizer = ValidationDecoder(captioner, data, limit), captioner.bundles[0].tokenizer
    if not decoder.data.synthetic:
        raise InputError(f"Grounding requires the shapes dataset. Received: {decoder.data.name}")
    captions = decoder.decode_images(range(len(decoder.examples)), explain=True)
    if not {x.explanation.attention_type for x in captions} & {"grid", "boxes"}:
        raise InputError(f"{decoder.run.path} has no attention over image regions to measure.")
    values: dict[str, list[float]] = defaultdict(list)
    absent_count = 0
    for example, caption in zip(decoder.examples, captions, strict=True):
        for step, word in enumerate(map(tokenizer.fold_text, caption.words)):
            category = WORD_CATEGORIES.get(word)
            is_function_word = word and not is_content_word(word, tokenizer.language)
            if (sentinel := caption.explanation.sentinel) is not None and (
                category or is_function_word
            ):
                values[f"beta_{category or 'function'}"].append(sentinel[step])
            if category is None:
                continue
            if (box := _find_named_box(example, word)) is None:
                absent_count += 1
                continue
            fraction = compute_attention_inside(caption.explanation, step, box)
            values["on_box"].append(fraction)
            values[f"on_box_{category}"].append(fraction)
            values["chance"].append(_compute_overlap(WHOLE_IMAGE, box)[0])
    means = {name: float(np.mean(values[name])) if values[name] else None for name in MEAN_LABELS}
    word_count = len(values["on_box"])
    return Grounding(
        str(decoder.run.path), captioner.recipe.paper, word_count, absent_count, **means
    )


def format_grounding(results: Iterable[Grounding], format: str = "markdown") -> str:
    """Return a "markdown", "latex" or "csv" table, with one row for each result."""
    rows: list[Sequence[Cell]] = [
        [
            *(fields[name] for name in COUNT_LABELS),
            *(None if fields[name] is None else Estimate(fields[name]) for name in MEAN_LABELS),
        ]
        for fields in map(vars, results)
    ]
    return format_table([*COUNT_LABELS.values(), *MEAN_LABELS.values()], rows, format)


def compute_attention_inside(explanation: Explanation, step: int, box: np.ndarray) -> float:
    """Return the fraction of the attention at `step` inside `box`.

    Args:
        explanation: Attention over a grid, or over the whole image and boxes.
        step: The index of the word.
        box: (top, left, bottom, right), as fractions of the image.
    """
    if explanation.boxes is not None:
        regions = np.vstack([WHOLE_IMAGE, explanation.boxes])
    else:
        grid = np.array(explanation.grid)
        corners = [(y, x, y + 1, x + 1) for y, x in np.ndindex(*grid)]
        regions = np.array(corners) / np.tile(grid, 2)
    weights, overlap = np.asarray(explanation.attention)[step], _compute_overlap(regions, box)
    return float(
        overlap[weights.argmax()] if explanation.hard else np.average(overlap, weights=weights)
    )


def _compute_overlap(regions: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the fraction of each region's area that is inside `box`, shape `(num_regions,)`."""
    sides = np.minimum(regions[:, 2:], box[2:]) - np.maximum(regions[:, :2], box[:2])
    return sides.clip(0).prod(1) / (regions[:, 2:] - regions[:, :2]).prod(1)


def _find_named_box(example: Example, word: str) -> np.ndarray | None:
    """Return the relative box of the object that `word` names. Objects share no colour or shape."""
    for box in example.boxes or ():
        if word in box.label:
            corners = np.array([box.y, box.x, box.y + box.height, box.x + box.width])
            return corners / np.tile(read_image(example.image).shape[:2], 2)
    return None
