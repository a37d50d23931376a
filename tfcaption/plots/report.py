"""A run's report: one HTML page that needs no network and no other file."""

import base64
import io
import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from tfcaption.data import ImageSource
from tfcaption.evaluation.metrics import BLEU, METRIC_LABELS, METRICS
from tfcaption.plots.curves import training_curves
from tfcaption.plots.explanation import Explanation
from tfcaption.plots.layout import load_thumbnail
from tfcaption.plots.typography import is_right_to_left
from tfcaption.utils.files import OUTPUT_MARKER

THUMBNAIL_SIZE = 560
SPLIT_LABELS = {"val": "Validation", "test": "Test", "all": "All"}
GROUP_LABELS = {"best": "Best captions", "worst": "Worst captions", "random": "Random captions"}


@dataclass(frozen=True, eq=False)
class Sample:
    """A captioned image in the report.

    Attributes:
        group: Its section: "best", "worst", "random", or a heading.
        name: The image's name.
        image: A path, bytes, a PIL image or an array.
        text: The whole caption.
        words: The display string of each token, one for each row of the attention.
        references: The reference captions.
        cider: The image's CIDEr-D, on pycocoevalcap's scale.
        explanation: The attention behind each word.
    """

    group: str
    name: str
    image: ImageSource
    text: str
    words: Sequence[str]
    references: Sequence[str]
    cider: float
    explanation: Explanation = field(default_factory=Explanation)


def choose_samples[Key](
    cider: Mapping[Key, float], count: int = 8, seed: int = 0
) -> dict[str, list[Key]]:
    """Return up to `count` ids for each of the disjoint groups "best", "worst" and "random".

    Fewer than `3 * count` images are divided evenly between the groups.
    """
    ranked = sorted(cider, key=lambda key: (-cider[key], str(key)))
    best_count = min(count, (len(ranked) + 2) // 3)
    worst_count = min(count, (len(ranked) + 1) // 3)
    remaining = ranked[best_count : len(ranked) - worst_count]
    return {
        "best": ranked[:best_count],
        "worst": ranked[::-1][:worst_count],
        "random": random.Random(seed).sample(remaining, min(count, len(remaining))),
    }


def render_report(
    *,
    title: str,
    recipe: Mapping[str, Any],
    facts: Mapping[str, str],
    scores: Mapping[str, Mapping[str, Any]],
    intervals: Mapping[str, Mapping[str, Sequence[float]]],
    history: Sequence[Mapping[str, Any]],
    samples: Sequence[Sample],
    language: str = "",
) -> str:
    """Return the report's HTML, with `OUTPUT_MARKER` in its head.

    Args:
        title: The page's title.
        recipe: The run's settings.
        facts: The header's entries, by label.
        scores: `Scores.as_dict()` by split.
        intervals: `(low, high)` by split and metric, on pycocoevalcap's scale.
        history: One record for each epoch.
        samples: The captioned images, in order.
        language: The captions' BCP 47 code, by which a browser selects fonts.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfcaption.plots"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda score: f"{100 * score:.1f}"
    environment.filters["direction"] = lambda text: "rtl" if is_right_to_left(text) else "ltr"
    groups: dict[str, list[dict[str, Any]]] = {}
    for sample in samples:
        heading = GROUP_LABELS.get(sample.group, sample.group)
        groups.setdefault(heading, []).append(_create_card(sample))
    metrics = {*BLEU, *METRICS}.union(*scores.values())
    page = environment.get_template("report.html").render(
        marker=OUTPUT_MARKER,
        title=title,
        language=language,
        facts=facts,
        metrics={name: label for name, label in METRIC_LABELS.items() if name in metrics},
        splits=SPLIT_LABELS,
        scores=scores,
        intervals=intervals,
        curves=_encode_curves(history) if history else None,
        groups=groups,
        recipe=_flatten_settings(recipe),
    )
    return page.encode(errors="replace").decode()  # A file name need not be valid UTF-8.


def encode_thumbnail(image: ImageSource) -> tuple[str, int, int]:
    """Return a JPEG thumbnail's data URI, width and height."""
    thumbnail = Image.fromarray(load_thumbnail(image, THUMBNAIL_SIZE))
    buffer = io.BytesIO()
    thumbnail.save(buffer, "JPEG", quality=82)
    return _encode_data_uri("image/jpeg", buffer), *thumbnail.size


def split_caption(text: str, words: Sequence[str]) -> list[tuple[str, str]]:
    """Return each word with the separator that follows it in `text`.

    If `words` do not occur in `text` in order, every separator is a space.
    """
    starts, ends = [], [0]
    for word in map(str.strip, words):
        if (start := text.find(word, ends[-1])) < 0:
            return [(word, " ") for word in words]
        starts.append(start)
        ends.append(start + len(word))
    spans = zip(starts, ends[1:], [*starts, len(text)][1:], strict=True)
    return [(text[start:end], text[end:next_start]) for start, end, next_start in spans]


def serialize_attention(explanation: Explanation) -> dict[str, Any] | None:
    """Return the JSON object that `attention.js` draws, or None if there is no attention."""

    def round_values(values: np.ndarray | None) -> list[Any] | None:
        return None if values is None else np.nan_to_num(values).astype(float).round(4).tolist()

    attention_type = explanation.attention_type
    if attention_type is None:
        return None
    return {
        "type": "cell" if attention_type == "grid" and explanation.hard else attention_type,
        "attention": round_values(explanation.attention),
        "input": round_values(explanation.input_attention),
        "grid": explanation.grid and [int(length) for length in explanation.grid],
        "boxes": round_values(explanation.boxes),
        "sentinel": round_values(explanation.sentinel),
    }


def _create_card(sample: Sample) -> dict[str, Any]:
    thumbnail, width, height = encode_thumbnail(sample.image)
    return {
        "sample": sample,
        "thumbnail": thumbnail,
        "width": width,
        "height": height,
        "words": split_caption(sample.text, sample.words),
        "weights": serialize_attention(sample.explanation),
    }


def _encode_curves(history: Sequence[Mapping[str, Any]]) -> str:
    buffer = io.BytesIO()
    training_curves(history).savefig(buffer, format="svg")
    return _encode_data_uri("image/svg+xml", buffer)


def _flatten_settings(recipe: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Return the recipe's values as text, with nested fields under dotted names."""
    settings: dict[str, str] = {}
    for key, value in recipe.items():
        if isinstance(value, Mapping) and value:
            settings |= _flatten_settings(value, f"{prefix}{key}.")
        elif isinstance(value, str) and value:
            settings[f"{prefix}{key}"] = value
        else:
            settings[f"{prefix}{key}"] = json.dumps(value, ensure_ascii=False, default=str)
    return settings


def _encode_data_uri(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"
