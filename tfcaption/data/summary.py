"""Dataset statistics, as `tfcaption data` reports them."""

from collections import Counter
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tfcaption.data.dataset import Dataset, Example, Skipped, group_by_reason
from tfcaption.data.images import find_image_error
from tfcaption.data.parallel import map_images
from tfcaption.text import Tokenizer
from tfcaption.utils.progress import track_progress

FEATURES_PER_IMAGE = {"resnet50": 49 * 2048, "vgg16": 196 * 512, "dinov2-small": 65 * 384}
FLOAT16_BYTES = 2
MIN_COUNTS = (1, 5)
MAX_ITEMS_SHOWN = 10


def find_unreadable_images(data: Dataset) -> dict[Path, str]:
    """Decode every image; return the error message for each that fails."""
    paths = [example.image for example in data.list_examples()]
    errors = map_images(find_image_error, paths, "Checking images")
    return {path: error for path, error in zip(paths, errors, strict=True) if error}


def summarize_dataset(data: Dataset, check_images: bool = True) -> dict[str, Any]:
    """Return a dataset's statistics as JSON values. Word statistics exclude the test split.

    Args:
        data: The dataset.
        check_images: Whether to decode every image, and count the unreadable ones as skipped.
    """
    check_images = check_images and any(e.image.exists() for e in data.list_examples())
    if check_images:
        data = data.exclude_images(find_unreadable_images(data))
    word_counts, lengths = _count_words(data)
    image_count = len(data.list_examples())
    return {
        "name": data.name,
        "format": data.format,
        "language": data.language,
        "synthetic": data.synthetic,
        "images_checked": check_images,
        "splits": {name: _count_annotations(split) for name, split in data.splits.items()},
        "caption_words": _summarize_lengths(lengths or [0]),
        "vocabulary": [_compute_coverage(word_counts, min_count) for min_count in MIN_COUNTS],
        "cache_bytes": {k: image_count * n * FLOAT16_BYTES for k, n in FEATURES_PER_IMAGE.items()},
        "first_example": next(
            ({"image": str(e.image), "caption": e.captions[0]} for e in data.splits["train"]), None
        ),
        "notes": list(data.notes),
        "skipped": [asdict(skipped) for skipped in data.skipped],
    }


def format_summary(summary: dict[str, Any]) -> str:
    """Format the result of `summarize_dataset` as plain text."""
    format_name = summary["format"] + (", synthetic" if summary["synthetic"] else "")
    lines = [f"{summary['name']}: {format_name}; language {summary['language']}", ""]
    splits = summary["splits"]
    columns = [key for key in splits["train"] if any(split[key] for split in splits.values())]
    lines.append(" " * 5 + "".join(f"{key.replace('_', ' '):>15}" for key in columns))
    lines += [f"{name:5}" + "".join(f"{n[k]:15,}" for k in columns) for name, n in splits.items()]
    lines.append("")
    if example := summary["first_example"]:
        lines.append(f"First example: {Path(example['image']).name}: {example['caption']}")
    lines.append(
        "Words per caption: {min} to {max}, mean {mean}; 99% have {p99} or fewer".format_map(
            summary["caption_words"]
        )
    )
    for entry in summary["vocabulary"]:
        coverage = ", ".join(f"{value:.1%} of {name}" for name, value in entry["coverage"].items())
        lines.append(
            f"Words seen {entry['min_count']}+ times: {entry['words']:,}, covering {coverage}"
        )
    sizes = ", ".join(f"{name} {_format_size(n)}" for name, n in summary["cache_bytes"].items())
    lines.append(f"Feature cache: {sizes}")
    lines += [f"Note: {note}" for note in summary["notes"]]
    return "\n".join([*lines, "", *_format_skipped(summary["skipped"])])


def _count_words(data: Dataset) -> tuple[dict[str, Counter[str]], list[int]]:
    """Return the word frequencies of `train` and of `val`, and the length of each caption."""
    # Whitespace-separated chunks repeat often, so each is tokenized once.
    tokenize = lru_cache(maxsize=200_000)(Tokenizer(data.language).tokenize)
    word_counts: dict[str, Counter[str]] = {"train": Counter(), "val": Counter()}
    lengths = []
    image_count = sum(len(data.splits[name]) for name in word_counts)
    with track_progress("Counting words", image_count) as advance:
        for name, counts in word_counts.items():
            for example in data.splits[name]:
                for caption in example.captions:
                    words = [word for chunk in caption.split() for word in tokenize(chunk)]
                    counts.update(words)
                    lengths.append(len(words))
                advance(1)
    return word_counts, lengths


def _count_annotations(split: tuple[Example, ...]) -> dict[str, int]:
    return {
        "images": len(split),
        "captions": sum(len(example.captions) for example in split),
        "with_keywords": sum(bool(example.keywords) for example in split),
        "with_boxes": sum(bool(example.boxes) for example in split),
    }


def _summarize_lengths(lengths: list[int]) -> dict[str, float]:
    return {
        "min": min(lengths),
        "mean": round(sum(lengths) / len(lengths), 1),
        "p99": int(np.percentile(lengths, 99, method="higher")),
        "max": max(lengths),
    }


def _compute_coverage(word_counts: dict[str, Counter[str]], min_count: int) -> dict[str, Any]:
    """Return the vocabulary size at `min_count`, and the fraction of each split's words in it."""
    vocabulary = {word for word, count in word_counts["train"].items() if count >= min_count}
    coverage = {
        name: round(sum(n for word, n in counts.items() if word in vocabulary) / counts.total(), 4)
        for name, counts in word_counts.items()
        if counts
    }
    return {"min_count": min_count, "words": len(vocabulary), "coverage": coverage}


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"


def _format_skipped(skipped: list[dict[str, str]]) -> list[str]:
    lines = [f"Skipped: {len(skipped):,}"]
    for reason, items in group_by_reason(Skipped(**entry) for entry in skipped).items():
        lines.append(f"  {reason} ({len(items):,})")
        lines += [f"    {item}" for item in items[:MAX_ITEMS_SHOWN]]
        if len(items) > MAX_ITEMS_SHOWN:
            lines.append(f"    and {len(items) - MAX_ITEMS_SHOWN:,} more, in the JSON output")
    return lines
