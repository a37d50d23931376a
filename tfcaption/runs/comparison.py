"""Differences between runs, computed from their stored predictions without TensorFlow."""

import logging
import statistics
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.evaluation import Scores, paired_difference, score
from tfcaption.evaluation.metrics import METRIC_LABELS
from tfcaption.runs.directory import RunDirectory
from tfcaption.utils.tables import Cell, Estimate, format_table

logger = logging.getLogger(__name__)

# The metrics that have per-image statistics, and therefore bootstrap intervals.
BOOTSTRAP_METRICS = ("Bleu", "ROUGE_L", "CIDEr")
HEADLINE_METRICS = ("Bleu_4", "CIDEr")


def compare(
    runs: Sequence[str | Path], split: str = "val", data: Dataset | None = None
) -> list[dict[str, Any]]:
    """Compare each system with the first. Runs that differ only in their seed are one system.

    Only the images for which every run has a prediction are scored. BLEU, ROUGE-L and CIDEr-D are
    recomputed on them. Other metrics, such as METEOR, are read from the runs' stored scores, and
    are omitted for a system whose stored scores cover other images.

    Args:
        runs: Two or more run directories, each evaluated on `split`.
        split: "val" or "test".
        data: The dataset. By default, that of the first run.

    Returns:
        For each system: its `runs`, their `signature`, whether it is an `oracle`, and the number
        of `images` compared. For each metric: the `mean` over its seeds, their standard deviation
        as `spread` (`None` for one seed) and, after the first system, the `difference` from it,
        with its `value` and the `low` and `high` bounds of a paired 95% bootstrap interval. The
        bounds are `None` for a metric that was read from the stored scores.
    """
    if isinstance(runs, str | Path) or len({Path(x).resolve() for x in runs}) < max(len(runs), 2):
        raise InputError(
            f"A comparison requires two or more distinct runs, each listed once. Received: {runs}"
        )
    directories = [RunDirectory.open(run) for run in runs]
    ids = _find_common_ids(directories, split)
    data = data or directories[0].load_dataset()
    groups = _group_by_system(directories, split)
    scores = [[rescore_predictions(run, data, split, ids) for run in group] for group in groups]
    systems = [
        _summarize_system(group, group_scores, split)
        for group, group_scores in zip(groups, scores, strict=True)
    ]
    for system, group_scores in zip(systems[1:], scores[1:], strict=True):
        differences = paired_difference(group_scores, scores[0])
        for metric in METRIC_LABELS.keys() & system.keys() & systems[0].keys():
            value = system[metric]["mean"] - systems[0][metric]["mean"]
            system[metric]["difference"] = (
                asdict(differences[metric])
                if metric in differences
                else {"value": value, "low": None, "high": None}
            )
    return systems


def format_comparison(systems: Sequence[Mapping[str, Any]], format: str = "markdown") -> str:
    """Return the result of `compare` as a table, with one row for each system and scores ×100.

    Args:
        systems: The result of `compare`.
        format: "markdown" or "latex", which show the differences in BLEU-4 and CIDEr-D, or "csv",
            which has the difference in every metric.
    """
    metrics = [name for name in METRIC_LABELS if any(name in system for system in systems)]
    difference_metrics = metrics if format == "csv" else HEADLINE_METRICS

    def create_mean_cell(entry: Mapping[str, Any] | None) -> Cell:
        return Estimate(entry["mean"], deviation=entry["spread"]) if entry else None

    def create_difference_cell(entry: Mapping[str, Any] | None) -> Cell:
        if not entry or not (difference := entry.get("difference")):
            return None
        interval = None if difference["low"] is None else (difference["low"], difference["high"])
        return Estimate(difference["value"], interval, signed=True)

    header = [
        "System",
        "Runs",
        *(METRIC_LABELS[name] for name in metrics),
        *(f"Δ {METRIC_LABELS[name]}" for name in difference_metrics),
    ]
    rows = [
        [
            ", ".join(system["runs"]) + (" (oracle)" if system["oracle"] else ""),
            len(system["runs"]),
            *(create_mean_cell(system.get(name)) for name in metrics),
            *(create_difference_cell(system.get(name)) for name in difference_metrics),
        ]
        for system in systems
    ]
    return format_table(header, rows, format)


def rescore_predictions(
    run: RunDirectory, data: Dataset, split: str, ids: Container[str] | None = None
) -> Scores:
    """Score a run's stored predictions again, to obtain their per-image statistics.

    Args:
        run: A run that was evaluated on `split`.
        data: The dataset that provides the references.
        split: "val" or "test".
        ids: The image ids to score, as strings. By default, all that have a prediction.
    """
    predictions, metadata = run.read_predictions(split), run.read_metadata()
    if not metadata.has_split(data, split):
        raise InputError(
            f"{run.path} was not evaluated on this {split} split of {data.name}: the image ids or "
            "the references differ."
        )
    predictions = {id_: text for id_, text in predictions.items() if ids is None or str(id_) in ids}
    references = {x.id: x.captions for x in data.splits[split] if x.id in predictions}
    return score(predictions, references, tokenizer=metadata.tokenizer, metrics=BOOTSTRAP_METRICS)


def _find_common_ids(runs: Sequence[RunDirectory], split: str) -> set[str]:
    """Return the ids of the images for which every run has a prediction."""
    ids_by_run = [set(map(str, run.read_predictions(split))) for run in runs]
    common_ids = set.intersection(*ids_by_run)
    if not common_ids:
        raise InputError(f"The runs' predictions for the {split} split have no image in common.")
    if excluded_count := len(set.union(*ids_by_run)) - len(common_ids):
        logger.warning(
            f"Comparing the {len(common_ids):,} images for which every run has a prediction. "
            f"Excluded images: {excluded_count:,}."
        )
    return common_ids


def _group_by_system(runs: Sequence[RunDirectory], split: str) -> list[list[RunDirectory]]:
    """Group runs that differ only in their seed, unless that leaves a single system."""
    groups: dict[str, list[RunDirectory]] = {}
    seen: set[tuple[str, int]] = set()
    for run in runs:
        metadata = run.read_metadata()
        key = repr(
            (
                replace(metadata.recipe, seed=0),
                metadata.backbone_checksum,
                metadata.data["fingerprints"],
                metadata.decoder,
                metadata.decoder_checksum,
                metadata.init,
                run.read_metrics().get(split, {}).get("signature"),
            )
        )
        if (key, metadata.recipe.seed) in seen:  # A repeated seed is not an independent sample.
            key += str(run.path)
        seen.add((key, metadata.recipe.seed))
        groups.setdefault(key, []).append(run)
    return list(groups.values()) if len(groups) > 1 else [[run] for run in runs]


def _summarize_system(
    runs: Sequence[RunDirectory], scores: Sequence[Scores], split: str
) -> dict[str, Any]:
    """Return a system's entry in the result of `compare`, without the differences."""
    stored = [run.read_metrics().get(split, {}) for run in runs]
    signature, image_count = stored[0].get("signature", ""), len(scores[0].ids)
    system = {
        "runs": [str(run.path) for run in runs],
        "signature": signature,
        "oracle": "|oracle" in signature,
        "images": image_count,
    }
    values_by_run = [
        (stored_scores if stored_scores.get("images") == image_count else {})
        | {name: value for name, value in run_scores.values.items() if value is not None}
        for stored_scores, run_scores in zip(stored, scores, strict=True)
    ]
    for metric in METRIC_LABELS:
        if all(run_values.get(metric) is not None for run_values in values_by_run):
            values = [run_values[metric] for run_values in values_by_run]
            spread = statistics.stdev(values) if len(values) > 1 else None
            system[metric] = {"mean": statistics.mean(values), "spread": spread}
    return system
