"""What a model's scores must be read against: retrieval alone, and copying."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.evaluation import Id, score
from tfcaption.evaluation.copying import compute_copied_fraction
from tfcaption.inference.evaluator import find_nearest_training_images
from tfcaption.models.bundle import ModelBundle
from tfcaption.papers.registry import PAPERS
from tfcaption.recipes import get_base_paper

BASELINE_METRICS = ("Bleu", "ROUGE_L", "CIDEr")


def predict_nearest_captions(bundle: ModelBundle, data: Dataset, split: str) -> dict[Id, str]:
    """Return, for each image of `split`, the first caption of the nearest training image."""
    pairs = zip(
        data.splits[split], find_nearest_training_images(bundle, data, split, 1), strict=True
    )
    return {example.id: nearest.captions[0] for example, [nearest] in pairs}


def compute_baselines(
    bundle: ModelBundle, data: Dataset, split: str, predictions: Mapping[Id, str], unit: str
) -> tuple[dict[str, Any], list[str]]:
    """Return `copied` and `nearest_neighbour` for the result of `evaluate`, and any notes.

    Args:
        data: A dataset with the model's own training split.
        predictions: The model's captions of the scored images of `split`.
    """
    result: dict[str, Any] = {}
    notes = []
    try:
        sentences = PAPERS[get_base_paper(bundle.recipe)].list_sentences(bundle.recipe)
        texts = chain(sentences, *(example.captions for example in data.splits["train"]))
        result["copied"] = compute_copied_fraction(predictions.values(), texts)
    except InputError as error:
        notes.append(f"The share of copied captions is unavailable. {error}")
    examples = tuple(example for example in data.splits[split] if example.id in predictions)
    try:
        scored_data = replace(data, splits={**data.splits, split: examples})
        result["nearest_neighbour"] = score(
            predict_nearest_captions(bundle, scored_data, split),
            {example.id: example.captions for example in examples},
            tokenizer=bundle.tokenizer,
            unit=unit,
            metrics=BASELINE_METRICS,
        ).values
    except InputError as error:
        notes.append(f"The nearest-neighbour baseline is unavailable. {error}")
    return result, notes
