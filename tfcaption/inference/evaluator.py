"""Score a model on a split by free decoding, against the images' whole, raw references."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfcaption.data import (
    Dataset,
    Example,
    Skipped,
    compute_image_hashes,
    compute_naming_accuracy,
    find_duplicates,
    log_skipped,
)
from tfcaption.errors import InputError
from tfcaption.evaluation import Id, Scores, score
from tfcaption.evaluation.objects import read_objects
from tfcaption.features.extraction import Features, extract_backbone_features
from tfcaption.features.retrieval import NeighbourIndex, read_pooled_vectors
from tfcaption.inference.clip_score import add_clip_score
from tfcaption.inference.generation import DecodingConfig
from tfcaption.inference.predictor import Predictor
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.corpus import Corpus, tokenize_examples
from tfcaption.runtime.precision import resolve_precision
from tfcaption.text import Tokenizer, is_detected_as, is_same_language
from tfcaption.utils.arrays import pad_sequences

logger = logging.getLogger(__name__)

NUM_SIMILAR_IMAGES, NUM_DRAWN_REFERENCES = 20, 5
ORACLE_NOTE = "Oracle: the model was given words from each image's own references. An upper bound."
SIMILAR_NOTE = (
    "The references are five captions of similar training images, as in Shi 2020, not the image's "
    "own. That favours a model that retrieves."
)


class SplitScorer:
    """Decodes and scores fixed examples. References reach only the scorers, unless `oracle`."""

    def __init__(
        self,
        bundles: Sequence[ModelBundle],
        config: DecodingConfig,
        examples: Sequence[Example],
        features: Sequence[Features],
        oracle: bool = False,
    ) -> None:
        self.config, self.examples, self.features = config, examples, features
        self.predictor = Predictor(bundles)
        bundle = bundles[0]
        self.tokenizer, self.oracle_inputs = bundle.tokenizer, None
        if oracle or bundle.encoder.uses_oracle:
            tokens = tokenize_examples(examples, bundle.tokenizer)
            corpus = Corpus(examples, tokens, bundle.tokenizer, bundle.vocabulary)
            self.oracle_inputs = bundle.encoder.read_oracle_inputs(corpus)

    def __call__(self, metrics: Sequence[str], **options: Any) -> tuple[dict[Id, str], Scores]:
        """Return the captions by id, and their scores. `options` are those of `score`."""
        captions = self.predictor.predict_features(self.features, self.config, self.oracle_inputs)
        predictions = {x.id: y.text for x, y in zip(self.examples, captions, strict=True)}
        references = {example.id: example.captions for example in self.examples}
        scores = score(
            predictions, references, tokenizer=self.tokenizer, metrics=metrics, **options
        )
        scores = _label_scores(scores, self.config.signature)
        if self.oracle_inputs is not None:
            scores = _label_scores(scores, "oracle", ORACLE_NOTE)
        return predictions, scores

    def calibrate_confidence(self, scores: Scores) -> None:
        """Calibrate the first model's confidence, if it has one, on the `scores` of a call."""
        bundle = self.predictor.bundles[0]
        if bundle.encoder.estimate_confidence is None:
            return
        indices = {example.id: index for index, example in enumerate(self.examples)}
        tokens = (bundle.tokenizer.tokenize(scores.captions[id_]) for id_ in scores.ids)
        token_ids = list(map(bundle.token_index.encode_tokens, tokens))
        bundle.encoder.calibrate_confidence(
            self.features[0].select_images([indices[id_] for id_ in scores.ids]),
            pad_sequences(token_ids, 1 + max(map(len, token_ids))),
            scores.statistics["CIDEr"],
        )


def evaluate_split(
    bundles: Sequence[ModelBundle],
    data: Dataset,
    split: str,
    config: DecodingConfig,
    *,
    training_hashes: np.ndarray | None,
    metrics: Sequence[str],
    unit: str = "word",
    oracle: bool = False,
    protocol: str = "own",
    objects: str | Path | None = None,
    clipscore: bool = False,
) -> tuple[dict[Id, str], Scores, dict[str, Any]]:
    """Score a split, without its unreadable images and those that the models were trained on.

    Args:
        training_hashes: The hashes of the training images, or None if they are unknown.

    Returns:
        The captions by id, their scores, and the result as `Captioner.evaluate` returns it.
    """
    if protocol not in ("own", "similar") or (oracle and protocol == "similar"):
        raise InputError(
            "`protocol` must be own or similar, and own with `oracle`. "
            f"Received: protocol={protocol!r}, oracle={oracle}.",
            parameter="protocol",
        )
    log_skipped(data.skipped)
    if not data.list_examples():
        raise InputError(f"No image of {data.name} was found. Set `images`.", parameter="images")
    if not data.splits[split]:
        raise InputError(f"{data.name} has no {split} split.", parameter="split")
    check_language(bundles[0].tokenizer, data)
    notes = []
    if data.skipped:
        notes.append(f"{len(data.skipped):,} items of the data were skipped when it was read.")
    if training_hashes is None:
        notes.append("The model's training images are unknown, so none could be left out.")
    else:
        unseen, exclusion_notes = exclude_training_images(data.splits[split], training_hashes)
        data, notes = replace(data, splits={**data.splits, split: unseen}), notes + exclusion_notes
    options: dict[str, Any] = {"unit": unit}
    if objects:
        options |= {"objects": objects, "image_names": {x.id: x.image for x in data.splits[split]}}
        read_objects(Path(objects), options["image_names"])  # Fail before decoding.
    features = [x.encoder.extract_features(data.splits[split], _get_precision(x)) for x in bundles]
    data = exclude_unreadable_images(data, features[0])
    if features[0].errors:
        notes.append(f"{len(features[0].errors):,} unreadable images were left out.")
    examples = data.splits[split]
    if protocol == "similar":
        examples = replace_with_similar_references(bundles[0], data, split)
    predictions, scores = SplitScorer(bundles, config, examples, features, oracle)(
        metrics, **options
    )
    if protocol == "similar":
        scores = _label_scores(scores, "references:similar-images", SIMILAR_NOTE)
    if clipscore:
        scores = add_clip_score(scores, {example.id: example.image for example in examples})
    extra: dict[str, Any] = {"split": split, "data": data.name}
    if data.synthetic:
        notes.append("The data is synthetic: these scores say nothing about photos.")
        extra["naming"] = compute_naming_accuracy(examples, list(predictions.values()))
    scores = replace(scores, notes=[*scores.notes, *notes])
    return predictions, scores, scores.as_dict() | extra


def exclude_training_images(
    examples: Sequence[Example], training_hashes: np.ndarray
) -> tuple[tuple[Example, ...], list[str]]:
    """Return the examples that duplicate no training image, and a note if any does."""
    is_seen = find_duplicates(compute_image_hashes([x.image for x in examples]), training_hashes)
    unseen = tuple(example for example, seen in zip(examples, is_seen, strict=True) if not seen)
    if not unseen:
        raise InputError(
            f"The model, or one that it started from, was trained on all {len(examples):,} of the "
            "images to score, or on copies of them. Score it on other images."
        )
    if len(unseen) == len(examples):
        return unseen, []
    note = (
        f"{len(examples) - len(unseen):,} of {len(examples):,} images were left out of the scores: "
        "the model was trained on them, or on copies of them."
    )
    logger.warning(note)
    return unseen, [note]


def exclude_unreadable_images(data: Dataset, features: Features) -> Dataset:
    """Drop the images that extraction could not read, and name them."""
    log_skipped([Skipped(str(path), reason) for path, reason in features.errors.items()])
    if len(features.errors) > len(features):
        raise InputError("Most of the images cannot be read. Check `images`.", parameter="images")
    return data.exclude_images(features.errors)


def check_language(tokenizer: Tokenizer, data: Dataset) -> None:
    language = tokenizer.language
    if not (is_same_language(language, data.language) or is_detected_as(language, data.language)):
        raise InputError(
            f"The model's language is {language!r}, and the data's is {data.language!r}.",
            parameter="language",
        )


def find_nearest_training_images(
    bundle: ModelBundle, data: Dataset, split: str, count: int
) -> list[list[Example]]:
    """Return the `count` training images that are nearest to each image of `split`."""
    if not data.splits["train"]:
        raise InputError(f"{data.name} has no training split to find similar images in.")
    backbone, precision = bundle.encoder.backbone, _get_precision(bundle)
    train, queries = (
        extract_backbone_features(backbone, [example.image for example in examples], precision)
        for examples in (data.splits["train"], data.splits[split])
    )
    if not (examples := data.exclude_images(train.errors).splits["train"]):
        raise InputError(f"No training image of {data.name} can be read.")
    nearest = NeighbourIndex(read_pooled_vectors(train)).search_all(
        read_pooled_vectors(queries), count
    )
    return [[examples[index] for index in indices] for indices in nearest]


def replace_with_similar_references(
    bundle: ModelBundle, data: Dataset, split: str
) -> tuple[Example, ...]:
    """Return the split with references drawn from similar training images, as Shi 2020 does."""
    generator, examples = np.random.default_rng(0), []
    nearest = find_nearest_training_images(bundle, data, split, NUM_SIMILAR_IMAGES)
    for example, neighbours in zip(data.splits[split], nearest, strict=True):
        captions = [caption for neighbour in neighbours for caption in neighbour.captions]
        drawn = generator.permutation(len(captions))[:NUM_DRAWN_REFERENCES]
        examples.append(replace(example, captions=tuple(captions[index] for index in drawn)))
    return tuple(examples)


def _label_scores(scores: Scores, label: str, *notes: str) -> Scores:
    return replace(scores, signature=f"{scores.signature}|{label}", notes=[*scores.notes, *notes])


def _get_precision(bundle: ModelBundle) -> str:
    """Return the precision of training, unless this machine would have to emulate it."""
    precision = bundle.recipe.precision
    return precision if precision == resolve_precision("auto") else "float32"
