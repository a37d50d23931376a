"""Scores a study's systems and its untrained baselines against the same references."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import tfcaption
from tfcaption.data import Dataset, Example
from tfcaption.evaluation import METRICS, Id, score
from tfcaption.recipes import Recipe
from tfcaption.runs.comparison import BOOTSTRAP_METRICS
from tfcaption.runs.directory import RunDirectory
from tfcaption.studies.caption_statistics import CaptionStatistics
from tfcaption.studies.score_cache import Measurement
from tfcaption.studies.study import System
from tfcaption.text import Tokenizer, read_dictionary

if TYPE_CHECKING:
    from tfcaption.models.bundle import ModelBundle

NEAREST_BASELINE = "nearest training image's caption"
HUMAN_BASELINE = "one person against the other references"


class StudyScorer:
    """Scores all systems with one tokenizer, so that their signatures are comparable.

    Args:
        data: The dataset.
        split: The split to score.
        recipe: The recipe whose `dictionary` the scoring tokenizer uses.
        meteor: Whether to compute METEOR.
    """

    def __init__(self, data: Dataset, split: str, recipe: Recipe, meteor: bool) -> None:
        self.data, self.split = data, split
        self.metrics = METRICS if meteor else BOOTSTRAP_METRICS
        dictionary = read_dictionary(Path(recipe.dictionary)) if recipe.dictionary else ()
        self.tokenizer = Tokenizer(data.language, dictionary)
        self._predictions: dict[tuple, dict[Id, str]] = {}
        self._similar_examples: dict[frozenset[Id], Sequence[Example]] = {}

    def set_retriever(self, run: Path, decoder: type | None) -> None:
        """Select the run whose backbone finds similar training images."""
        self._retriever_run, self._retriever_decoder = run, decoder
        self._similar_examples.clear()
        vars(self).pop("_retriever", None)

    def describe_options(self, protocol: str) -> tuple:
        """Return the options that a score depends on, for the score cache's key."""
        retriever = self._retriever_run.name if protocol == "similar" else None
        return self.split, self.metrics, self.tokenizer.dictionary, protocol, retriever

    def predict_captions(
        self, runs: tuple[Path, ...], system: System, beam: int | None
    ) -> dict[Id, str]:
        """Decode the split with a run or an ensemble, once for all protocols.

        The evaluator omits unreadable images and duplicates of training images.
        """
        from tfcaption.inference.evaluator import evaluate_split
        from tfcaption.inference.generation import DecodingConfig

        if (key := (runs, system.oracle, beam)) not in self._predictions:
            captioner = tfcaption.load(*runs, decoder=system.decoder)
            config = DecodingConfig.from_recipe(captioner.recipe, beam=beam)
            self._predictions[key], _, _ = evaluate_split(
                captioner.bundles,
                replace(self.data, skipped=()),  # The runner logs these once.
                self.split,
                config,
                training_hashes=RunDirectory(runs[0]).read_training_hashes(),
                metrics=(),
                oracle=system.oracle,
            )
        return self._predictions[key]

    def score_predictions(self, predictions: Mapping[Id, str], protocol: str) -> Measurement:
        """Score `predictions` against the references of `protocol`."""
        data = self._select_images(predictions)
        examples = data.splits[self.split] if protocol == "own" else self._sample_references(data)
        measurement = self._score_examples(predictions, examples)
        if excluded_count := len(self.data.splits[self.split]) - len(predictions):
            note = f"Excluded images of the {self.split} split: {excluded_count:,}."
            measurement.scores.notes.append(note)
        return measurement

    def list_baselines(self, ids: Collection[Id], protocol: str) -> list[str]:
        """Return the baselines that apply. The human one needs an image with several captions."""
        examples = self._select_images(ids).splits[self.split]
        if protocol == "own" and any(len(example.captions) > 1 for example in examples):
            return [NEAREST_BASELINE, HUMAN_BASELINE]
        return [NEAREST_BASELINE]

    def measure_baseline(self, name: str, ids: Collection[Id], protocol: str) -> Measurement:
        """Score the baseline `name` on the images `ids`."""
        data = self._select_images(ids)
        examples = data.splits[self.split]
        if name == HUMAN_BASELINE:
            examples = tuple(example for example in examples if len(example.captions) > 1)
            references = [replace(example, captions=example.captions[1:]) for example in examples]
            return self._score_examples({x.id: x.captions[0] for x in examples}, references)
        from tfcaption.inference.baselines import predict_nearest_captions

        predictions = predict_nearest_captions(self._retriever, data, self.split)
        return self.score_predictions(predictions, protocol)

    @cached_property
    def _retriever(self) -> ModelBundle:
        return tfcaption.load(self._retriever_run, decoder=self._retriever_decoder).bundles[0]

    @cached_property
    def _statistics(self) -> CaptionStatistics:
        return CaptionStatistics(self.data.splits["train"], self.tokenizer)

    def _sample_references(self, data: Dataset) -> Sequence[Example]:
        """Return the split of `data` with references from similar training images."""
        from tfcaption.inference.evaluator import replace_with_similar_references

        ids = frozenset(example.id for example in data.splits[self.split])
        if ids not in self._similar_examples:
            examples = replace_with_similar_references(self._retriever, data, self.split)
            self._similar_examples[ids] = examples
        return self._similar_examples[ids]

    def _select_images(self, ids: Collection[Id]) -> Dataset:
        selected_ids = set(ids)
        examples = tuple(x for x in self.data.splits[self.split] if x.id in selected_ids)
        return replace(self.data, splits={**self.data.splits, self.split: examples})

    def _score_examples(
        self, predictions: Mapping[Id, str], examples: Sequence[Example]
    ) -> Measurement:
        references = {example.id: example.captions for example in examples}
        scores = score(predictions, references, tokenizer=self.tokenizer, metrics=self.metrics)
        return Measurement(scores, self._statistics.compute_fractions(predictions.values()))
