"""Caption templates of the `shapes` dataset, and the naming accuracy of generated captions."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tfcaption.data.dataset import Example
from tfcaption.errors import InputError

COLORS = {
    "red": "红色",
    "green": "绿色",
    "blue": "蓝色",
    "yellow": "黄色",
    "purple": "紫色",
    "black": "黑色",
}
SHAPES = {"circle": "圆形", "square": "正方形", "triangle": "三角形", "star": "五角星"}

_CAPTIONS_PER_IMAGE = 5

# Templates by language and layout. {0} is the left or upper object.
_TEMPLATES = {
    ("en", "alone"): (
        "a {0} on its own",
        "a picture of a {0}",
        "there is a {0}",
        "a {0} on a plain background",
        "a {0} in the middle",
        "the picture shows a {0}",
    ),
    ("en", "beside"): (
        "a {0} and a {1}",
        "a {0} next to a {1}",
        "a {0} to the left of a {1}",
        "a {1} to the right of a {0}",
        "there is a {0} beside a {1}",
        "a {0} with a {1} beside it",
    ),
    ("en", "above"): (
        "a {0} and a {1}",
        "a {0} above a {1}",
        "a {0} over a {1}",
        "a {1} below a {0}",
        "there is a {0} above a {1}",
        "a {0} with a {1} under it",
    ),
    ("zh", "alone"): (
        "图中有一个{0}",
        "只有一个{0}",
        "这是一个{0}",
        "浅色背景上有一个{0}",
        "中间有一个{0}",
        "一个{0}在画面中间",
    ),
    ("zh", "beside"): (
        "一个{0}和一个{1}",
        "{0}的旁边有一个{1}",
        "一个{0}在{1}的左边",
        "一个{1}在{0}的右边",
        "左边是{0}，右边是{1}",
        "{0}的右边是一个{1}",
    ),
    ("zh", "above"): (
        "一个{0}和一个{1}",
        "{0}的下面有一个{1}",
        "一个{0}在{1}的上面",
        "一个{1}在{0}的下面",
        "上面是{0}，下面是{1}",
        "{0}的下面是一个{1}",
    ),
}


def format_label(color: str, shape: str, language: str) -> str:
    return f"{color} {shape}" if language == "en" else COLORS[color] + SHAPES[shape]


def sample_captions(
    objects: Sequence[tuple[str, str]], layout: str, language: str, rng: random.Random
) -> tuple[str, ...]:
    """Return distinct, true captions for the (color, shape) `objects` arranged as `layout`."""
    labels = [format_label(color, shape, language) for color, shape in objects]
    templates = rng.sample(_TEMPLATES[language, layout], _CAPTIONS_PER_IMAGE)
    return tuple(template.format(*labels) for template in templates)


def find_named_objects(text: str, language: str) -> list[tuple[str, str]]:
    """Return each (color, shape) pair in `text`, in order, as words of `language`."""
    pattern = rf"({_build_pattern(COLORS, language)})[\s的]*({_build_pattern(SHAPES, language)})"
    return re.findall(pattern, text.lower())


def compute_naming_accuracy(
    examples: Sequence[Example], captions: Sequence[str]
) -> dict[str, float]:
    """Return how much of each `shapes` scene its caption names, averaged over the scenes.

    A scene's accuracy is the number of correctly named items, divided by the number of true items
    or of named items, whichever is larger. Naming every item therefore lowers it.

    Args:
        examples: Scenes from `make_shapes`, with their true boxes.
        captions: One generated caption for each example.

    Returns:
        Accuracies from 0 to 1, under the keys `colours`, `shapes` and `pairs` (color and shape).
    """
    if not examples or len(examples) != len(captions):
        raise InputError(
            "Expected one caption for each example, and at least one example. "
            f"Received: {len(captions)} captions, {len(examples)} examples."
        )
    totals: dict[str, float] = defaultdict(float)
    for example, caption in zip(examples, captions, strict=True):
        labels = " ".join(box.label for box in example.boxes or ())
        language = "en" if labels.isascii() else "zh"
        if not find_named_objects(labels, language):
            raise InputError(f"{example.image} is not a `shapes` scene with its true boxes.")
        predicted_counts = _count_named_items(caption, language)
        for kind, expected in _count_named_items(labels, language).items():
            predicted = predicted_counts[kind]
            totals[kind] += (expected & predicted).total() / max(
                expected.total(), predicted.total()
            )
    return {kind: total / len(examples) for kind, total in totals.items()}


def _count_named_items(text: str, language: str) -> dict[str, Counter]:
    return {
        "colours": Counter(re.findall(_build_pattern(COLORS, language), text.lower())),
        "shapes": Counter(re.findall(_build_pattern(SHAPES, language), text.lower())),
        "pairs": Counter(find_named_objects(text, language)),
    }


def _build_pattern(words: dict[str, str], language: str) -> str:
    """Return a regular expression for any English key, or any Chinese value, of `words`."""
    return rf"\b(?:{'|'.join(words)})\b" if language == "en" else "|".join(words.values())
