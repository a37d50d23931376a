"""Confidence intervals by a seeded bootstrap over images.

A resample is a vector of counts, so its totals are one product with the per-image statistics.
CIDEr-D keeps the n-gram weights of the whole set of images.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfcaption.errors import InputError
from tfcaption.evaluation.matching import format_count, format_ids
from tfcaption.evaluation.metrics import BLEU, Scores

RESAMPLES_PER_BLOCK = 50


@dataclass(frozen=True)
class Difference:
    """A difference between two systems' scores, and the bounds of its 95% interval."""

    value: float
    low: float
    high: float


def intervals(scores: Scores, samples: int = 1000, seed: int = 0) -> dict[str, tuple[float, float]]:
    """Return 95% percentile intervals of BLEU-1 to BLEU-4, ROUGE-L and CIDEr-D.

    Args:
        scores: The result of `score`. Metrics that it lacks get no interval.
        samples: The number of bootstrap resamples.
        seed: The seed of the resampling.

    Returns:
        `(low, high)` by metric name.
    """
    resampled = _resample_metrics(scores, samples, seed)
    return {name: _compute_interval(values) for name, values in resampled.items()}


def paired_difference(
    a: Sequence[Scores], b: Sequence[Scores], samples: int = 1000, seed: int = 0
) -> dict[str, Difference]:
    """Return the mean of `a` minus the mean of `b` by metric name, with a paired 95% interval.

    All runs share the resamples. The interval covers the choice of images, not that of seeds.

    Args:
        a: One system's scores, one for each training seed.
        b: The other system's scores, of the same images and with the same signature.
        samples: The number of bootstrap resamples.
        seed: The seed of the resampling.
    """
    if not a or not b:
        raise InputError(
            f"Expected at least one set of scores on each side. Received: {len(a)} and {len(b)}."
        )
    for other in (*a[1:], *b):
        if unshared_ids := sorted(set(map(str, a[0].ids)) ^ set(map(str, other.ids))):
            raise InputError(
                "Only scores of the same images can be compared. One side lacks "
                f"{format_count(len(unshared_ids), 'image')}: {format_ids(unshared_ids)}."
            )
        if other.signature != a[0].signature:
            raise InputError(
                "Only scores with equal signatures can be compared. "
                f"Received: {a[0].signature} and {other.signature}."
            )
    runs = [*a, *b]
    coefficients = np.array([1 / len(a)] * len(a) + [-1 / len(b)] * len(b))
    resampled = [_resample_metrics(run, samples, seed) for run in runs]
    return {
        name: Difference(
            float(coefficients @ np.array([run.values[name] for run in runs])),
            *_compute_interval(coefficients @ np.array([metrics[name] for metrics in resampled])),
        )
        for name in resampled[0]
        if all(name in metrics for metrics in resampled)
    }


def _compute_interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return low, high


def _draw_counts(image_count: int, samples: int, seed: int) -> Iterator[np.ndarray]:
    """Yield blocks of shape `(resamples, image_count)`: how often each image was drawn."""
    rng = np.random.default_rng(seed)
    for start in range(0, samples, RESAMPLES_PER_BLOCK):
        block_size = min(RESAMPLES_PER_BLOCK, samples - start)
        indices = rng.integers(image_count, size=(block_size, image_count))
        yield np.array([np.bincount(row, minlength=image_count) for row in indices], float)


def _resample_metrics(scores: Scores, samples: int, seed: int) -> dict[str, np.ndarray]:
    """Return each metric on each resample. Images are sorted by id, so their order is ignored."""
    if samples < 1:
        raise InputError(f"`samples` must be at least 1. Received: {samples}.", parameter="samples")
    order = np.argsort([str(image_id) for image_id in scores.ids])
    blocks: dict[str, list[np.ndarray]] = {name: [] for name in scores.statistics}
    for counts in _draw_counts(len(order), samples, seed):
        for name, rows in scores.statistics.items():
            blocks[name].append(counts @ rows[order])
    resampled: dict[str, np.ndarray] = {}
    for name, totals in blocks.items():
        if name == "Bleu":
            resampled.update(zip(BLEU, _compute_bleu(np.concatenate(totals)).T, strict=True))
        else:
            resampled[name] = np.concatenate(totals) / len(order)
    return resampled


def _compute_bleu(totals: np.ndarray) -> np.ndarray:
    """Return BLEU-1 to BLEU-4 from summed `Scores.statistics`, with pycocoevalcap's smoothing."""
    matched, predicted, reference_length = np.split(totals, [4, 8], axis=1)
    precisions = np.cumprod((matched + 1e-15) / (predicted + 1e-9), axis=1) ** (1 / np.arange(1, 5))
    length_ratio = (reference_length + 1e-9) / (predicted[:, :1] + 1e-15)
    return precisions * np.exp(np.minimum(1 - length_ratio, 0))
