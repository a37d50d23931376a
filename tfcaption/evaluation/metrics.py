"""`score`: BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE by pycocoevalcap's scorers, and CHAIR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tfcaption.errors import InputError
from tfcaption.evaluation import java
from tfcaption.evaluation.chair import compute_chair
from tfcaption.evaluation.chair_synonyms import SYNONYMS_VERSION
from tfcaption.evaluation.matching import Id, check_pairs, format_count, format_ids
from tfcaption.evaluation.objects import read_objects
from tfcaption.text import Tokenizer, detect_language, is_detected_as, is_same_language

METRICS = ("Bleu", "METEOR", "ROUGE_L", "CIDEr")
BLEU = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4")
UNPENALISED = tuple(f"{name}_no_penalty" for name in BLEU)
# Display names. pycocoevalcap's "CIDEr" is CIDEr-D.
METRIC_LABELS = {name: name.replace("Bleu_", "BLEU-") for name in BLEU} | {
    "METEOR": "METEOR",
    "ROUGE_L": "ROUGE-L",
    "CIDEr": "CIDEr-D",
    "SPICE": "SPICE",
    "CHAIR_s": "CHAIR_s",
    "CHAIR_i": "CHAIR_i",
    "CLIPScore": "CLIPScore",
}

# The scorers' input format, for predictions too: space-separated tokens by image id.
type TokenizedCaptions = dict[Id, list[str]]


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of one system on one set of images, on pycocoevalcap's scale.

    Attributes:
        values: Each metric's value; None if it was not requested or could not be computed.
        signature: The scoring settings. Only scores with equal signatures are comparable.
        notes: What was left out or is unavailable, and why.
        distinct: The number of distinct captions, as a fraction of the number of images.
        ids: The ids of the scored images, as `predictions` has them.
        statistics: One row for each image, for the bootstrap. "ROUGE_L" and "CIDEr" hold its
            score. "Bleu" holds four counts of matched n-grams, four counts of all n-grams, and
            the closest reference length.
        captions: Each image's raw prediction.
        invented_objects: Each image's invented COCO classes. Empty without `objects`.
    """

    values: dict[str, float | None]
    signature: str
    notes: list[str]
    distinct: float
    ids: tuple[Id, ...] = field(repr=False)
    statistics: dict[str, np.ndarray] = field(repr=False)
    captions: dict[Id, str] = field(default_factory=dict, repr=False)
    invented_objects: dict[Id, tuple[str, ...]] = field(default_factory=dict, repr=False)

    @property
    def per_image_cider(self) -> dict[Id, float]:
        """Each image's CIDEr-D. Empty if that metric was not requested."""
        if "CIDEr" not in self.statistics:
            return {}
        return dict(zip(self.ids, self.statistics["CIDEr"].tolist(), strict=True))

    def as_dict(self) -> dict[str, Any]:
        """Return the values, signature, image count, distinct fraction and notes, for JSON."""
        return self.values | {
            "signature": self.signature,
            "images": len(self.ids),
            "distinct": self.distinct,
            "notes": list(self.notes),
        }

    def list_per_image_rows(self) -> list[dict[str, Any]]:
        """Return one table row for each scored image.

        The keys are `id`, `caption` and, where computed, `CIDEr`, `CLIPScore` and
        `invented_objects` (class names separated by ", ").
        """
        columns: dict[str, Mapping[Id, Any]] = {
            "caption": self.captions,
            "CIDEr": self.per_image_cider,
            "CLIPScore": dict(
                zip(self.ids, map(float, self.statistics.get("CLIPScore", ())), strict=False)
            ),
            "invented_objects": {
                image_id: ", ".join(names) for image_id, names in self.invented_objects.items()
            },
        }
        return [
            {"id": image_id} | {key: column[image_id] for key, column in columns.items() if column}
            for image_id in self.ids
        ]


def score(
    predictions: Mapping[Any, str],
    references: Mapping[Any, Sequence[str]],
    *,
    tokenizer: Tokenizer | None = None,
    unit: str = "word",
    metrics: Sequence[str] = METRICS,
    objects: str | Path | None = None,
    image_names: Mapping[Any, str | Path] | None = None,
) -> Scores:
    """Score one caption for each image against that image's references. Both are raw text.

    Args:
        predictions: Captions by image id, an int or a string. 42 and "42" are the same image.
        references: The same images' references. Empty ones are dropped and counted.
        tokenizer: Tokenizes both sides. Defaults to that of the references' detected language.
        unit: "word" or "char".
        metrics: Any of `METRICS`, and "SPICE".
        objects: A COCO instances JSON file that lists every image. Adds CHAIR_s and CHAIR_i.
        image_names: File names by image id, used instead of the ids to find images in `objects`.

    >>> score({1: "A dog runs."}, {"1": ["a dog runs"]}, metrics=["ROUGE_L"]).values["ROUGE_L"]
    1.0
    """
    _validate_arguments(predictions, references, metrics)
    references_by_key = {str(image_id): texts for image_id, texts in references.items()}
    references = {image_id: references_by_key[str(image_id)] for image_id in predictions}
    tokenizer = tokenizer or Tokenizer(detect_language(chain.from_iterable(references.values())))
    candidates, targets, notes = _tokenize_captions(predictions, references, tokenizer, unit)
    captions = {image_id: predictions[image_id] for image_id in candidates}
    signature = _format_signature(targets, tokenizer, unit)

    chair = None
    if objects is not None:
        names = {str(image_id): name for image_id, name in (image_names or {}).items()}
        queries = {image_id: names.get(str(image_id), image_id) for image_id in captions}
        objects_by_image, classes = read_objects(Path(objects), queries)
        chair = compute_chair(captions, references, objects_by_image, tokenizer, classes)
        signature += f"|synonyms:{SYNONYMS_VERSION}|classes:{len(classes)}"
        if not chair.mention_count:
            notes.append("CHAIR is 0 because no caption mentions an annotated class.")

    values, statistics = _compute_python_metrics(candidates, targets, metrics)
    if "CIDEr" in metrics and len(candidates) == 1:
        notes.append("CIDEr-D of one image is 0 by construction: its weights need several images.")
    for name in filter(metrics.__contains__, ("METEOR", "SPICE")):
        try:
            values[name] = _compute_java_metric(name, candidates, targets, tokenizer.language)
        except (java.MetricUnavailableError, OSError) as error:
            values[name] = None
            notes.append(f"{name} is unavailable: {error}.")
    if chair:
        values.update(chair.values)
    return Scores(
        values=values,
        signature=signature,
        notes=notes,
        distinct=len({text for [text] in candidates.values()}) / len(candidates),
        ids=tuple(candidates),
        statistics=statistics,
        captions=captions,
        invented_objects=chair.invented_objects if chair else {},
    )


def _validate_arguments(
    predictions: Mapping[Id, str], references: Mapping[Id, Sequence[str]], metrics: Sequence[str]
) -> None:
    supported = (*METRICS, "SPICE")
    if unknown := [name for name in metrics if name not in supported]:
        raise InputError(
            f"Unknown metric {format_ids(unknown)}. Expected any of {format_ids(supported)}.",
            parameter="metrics",
        )
    check_pairs(predictions.keys(), references.keys())
    if invalid := [key for key, text in predictions.items() if not isinstance(text, str)]:
        raise InputError(
            f"Each prediction must be one string. Received another type for {format_ids(invalid)}.",
            parameter="predictions",
        )
    if invalid := [key for key, texts in references.items() if isinstance(texts, str)]:
        raise InputError(
            f"References must be a list of strings. Received a string for {format_ids(invalid)}.",
            parameter="references",
        )


def _tokenize_captions(
    predictions: Mapping[Id, str],
    references: Mapping[Id, Sequence[str]],
    tokenizer: Tokenizer,
    unit: str,
) -> tuple[TokenizedCaptions, TokenizedCaptions, list[str]]:
    """Return the predictions and references of the images that have a reference, and notes."""

    def tokenize_text(text: str) -> str:
        return " ".join(tokenizer.tokenize_for_scoring(text, unit))

    tokenized = {key: [*filter(None, map(tokenize_text, raw))] for key, raw in references.items()}
    targets = {key: texts for key, texts in tokenized.items() if texts}
    candidates = {key: [tokenize_text(predictions[key])] for key in targets}
    if not candidates:
        raise InputError("There is nothing to score: no image has a reference with a word in it.")

    notes = []
    if dropped_count := sum(map(len, references.values())) - sum(map(len, targets.values())):
        notes.append(f"Dropped {format_count(dropped_count, 'empty reference')}.")
    if ids := [key for key in references if key not in targets]:
        count = format_count(len(ids), "image")
        notes.append(f"Left out {count} with no reference: {format_ids(ids)}.")
    if ids := [key for key, [text] in candidates.items() if not text]:
        count = format_count(len(ids), "empty prediction")
        notes.append(f"Scored {count} as wrong: {format_ids(ids)}.")
    return candidates, targets, notes + _check_languages(predictions, references, tokenizer)


def _check_languages(
    predictions: Mapping[Id, str], references: Mapping[Id, Sequence[str]], tokenizer: Tokenizer
) -> list[str]:
    """Return a note for each side whose script contradicts the tokenizer's language."""
    sides = {"predictions": predictions.values(), "references": chain(*references.values())}
    notes = []
    for side, all_texts in sides.items():
        texts = list(filter(str.strip, all_texts))
        if texts and not is_detected_as(tokenizer.language, detected := detect_language(texts)):
            notes.append(
                f"The {side} look like {detected}, but were tokenized as {tokenizer.language}."
            )
    return notes


def _format_signature(targets: TokenizedCaptions, tokenizer: Tokenizer, unit: str) -> str:
    counts = sorted({len(texts) for texts in targets.values()})
    fields = {
        "lang": tokenizer.language,
        "tok": tokenizer.signature,
        "unit": unit,
        "case": "lower",
        "images": len(targets),
        "refs": counts[0] if len(counts) == 1 else f"{counts[0]}-{counts[-1]}",
        "pycocoevalcap": version("pycocoevalcap"),
    }
    return "|".join(f"{key}:{value}" for key, value in fields.items())


def _compute_python_metrics(
    candidates: TokenizedCaptions, targets: TokenizedCaptions, metrics: Sequence[str]
) -> tuple[dict[str, float | None], dict[str, np.ndarray]]:
    """Return the `values` and `statistics` of BLEU, ROUGE-L and CIDEr-D."""
    from pycocoevalcap.bleu.bleu_scorer import BleuScorer
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    values: dict[str, float | None] = dict.fromkeys((*BLEU, *METRICS[1:], *UNPENALISED))
    statistics = {}
    if "Bleu" in metrics:
        bleu = BleuScorer(n=4)
        for image_id, [text] in candidates.items():
            bleu += text, targets[image_id]
        values.update(zip(BLEU, bleu.compute_score("closest")[0], strict=True))
        bleu.special_reflen = 0  # No caption is shorter than this, so there is no brevity penalty.
        values.update(zip(UNPENALISED, bleu.recompute_score("closest")[0], strict=True))
        statistics["Bleu"] = np.array([_get_bleu_row(**counts) for counts in bleu.ctest], float)
    for name, scorer in ("ROUGE_L", Rouge), ("CIDEr", Cider):
        if name in metrics:
            mean, statistics[name] = scorer().compute_score(targets, candidates)
            values[name] = float(mean)
    return values, statistics


def _get_bleu_row(
    correct: list[int], guess: list[int], testlen: int, reflen: list[int]
) -> list[int]:
    """Return a row of `Scores.statistics["Bleu"]`. The parameter names are pycocoevalcap's."""
    return [*correct, *guess, min(reflen, key=lambda length: (abs(length - testlen), length))]


def _compute_java_metric(
    name: str, candidates: TokenizedCaptions, targets: TokenizedCaptions, language: str
) -> float:
    if not is_same_language(language, "en"):
        raise java.MetricUnavailableError(
            f"only its English resources are installed, and the language is {language}"
        )
    compute_metric = java.compute_meteor if name == "METEOR" else java.compute_spice
    return compute_metric([text for [text] in candidates.values()], list(targets.values()))
