"""`StudyRunner`: decides which runs a study needs, and collects their scores into its result."""

import hashlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tfcaption.data import Dataset, exclude_leaked_training_images, load_dataset, log_skipped
from tfcaption.errors import InputError
from tfcaption.evaluation import Scores
from tfcaption.recipes import TITLES
from tfcaption.runs.directory import RunDirectory
from tfcaption.studies.result import StudyResult, summarize_measurements
from tfcaption.studies.run_store import RunStore, TrainingTimeoutError
from tfcaption.studies.score_cache import Measurement, ScoreCache
from tfcaption.studies.scoring import StudyScorer
from tfcaption.studies.study import Study, System, check_choice
from tfcaption.studies.verdicts import judge_claim
from tfcaption.utils.files import check_output_path


class StudyRunner:
    """Trains the runs that a study lacks, scores them and tests its claims.

    There is one run directory for each distinct recipe, decoder, dataset and seed, so studies share
    their baselines. Running a study again resumes it, and repeats no training or scoring.

    Args:
        study: The study.
        data: A `Dataset`, or a source for `load_dataset`.
        runs: The directory for the runs and their cached scores.
        split: The split to score: "val", or "test" once the settings are final.
        seeds: The number of seeds of every system. By default one, and three for close claims.
        settings: Recipe settings that override the study's.
        kind: Test only the claims of this kind, and train only their systems.
        minutes: The time after which no further run starts. With 0, nothing is trained.
        meteor: Whether to compute METEOR, which needs Java and English captions.
    """

    def __init__(
        self,
        study: Study,
        data: Dataset | str | Path,
        *,
        runs: str | Path = "runs/experiments",
        split: str = "val",
        seeds: int | None = None,
        settings: Mapping[str, Any] | None = None,
        kind: str | None = None,
        minutes: float = math.inf,
        meteor: bool = True,
    ) -> None:
        check_choice("split", split, ("val", "test"))
        if seeds is not None and (type(seeds) is not int or seeds < 1):
            raise InputError(
                f"`seeds` must be a positive integer. Received: {seeds!r}", parameter="seeds"
            )
        if not minutes >= 0:
            raise InputError(
                f"`minutes` must be 0 or more. Received: {minutes!r}", parameter="minutes"
            )
        settings = dict(settings or {})
        self.study = study.select_claims(kind) if kind else study
        self.recipes = self.study.create_recipes(settings)
        self.beam = None if "beam" in settings else study.beam
        if self.beam is not None:
            self.recipes[self.study.systems[0]].change(beam=self.beam)  # Validates the value.
        self.data = (
            exclude_leaked_training_images(data)
            if isinstance(data, Dataset)
            else load_dataset(data)
        )
        if not self.data.splits[split]:
            raise InputError(f"{self.data.name} has no {split} split.", parameter="split")
        self.split, self.seeds, self.minutes, self.meteor = split, seeds, minutes, meteor
        options = {
            "limit": self.data.source.get("limit"),
            "boxes": bool(self.data.source.get("boxes")),
            "seeds": seeds,
            "kind": kind,
        }
        self.changes = settings | {name: value for name, value in options.items() if value}
        if not meteor:
            self.changes["meteor"] = False
        self.directory = Path(runs).expanduser() / _slugify_name(self.data.name, self.data.language)
        self.store = RunStore(self.directory, self.data, self.recipes)
        self._scorer = StudyScorer(self.data, split, self.recipes[self.study.systems[0]], meteor)
        self._timed_out = False

    def run(self, results: str | Path | None = None) -> StudyResult:
        """Run the study and return its result.

        Args:
            results: A directory to save the result in, under `get_results_filename()`.
        """
        results_path = None if results is None else Path(results) / self.get_results_filename()
        if results_path:
            check_output_path(results_path, "results")
        log_skipped(self.data.skipped)
        self.store.deadline = time.monotonic() + 60 * self.minutes
        self._timed_out = False
        # Every first seed precedes any second seed, so that a timeout still covers all systems.
        trained_systems = [x for x in self.study.systems if self._get_scores("own", x, 1)]
        if not trained_systems:
            raise InputError(
                f"No run of this study is finished, and `minutes={self.minutes:g}` left no time to "
                "train one.",
                parameter="minutes",
            )
        first_system = trained_systems[0]
        self._scorer.set_retriever(self.store.get_path(first_system, 0), first_system.decoder)
        claims = [
            judge_claim(claim, partial(self._get_scores, claim.protocol), self.seeds)
            for claim in self.study.claims
        ]
        backbones = (recipe.features or recipe.backbone for recipe in self.recipes.values())
        result = StudyResult(
            study=self.study.name,
            title=self.study.title or TITLES.get(self.study.name, self.study.name),
            data=self.data.name,
            language=self.data.language,
            split=self.split,
            images={name: len(examples) for name, examples in self.data.splits.items()},
            backbone=", ".join(dict.fromkeys(backbones)),
            changes=self.changes,
            notes=[*self.study.notes, *self.data.notes],
            systems=self._summarize_systems(trained_systems, claims),
            claims=claims,
            published=list(map(asdict, self.study.published)),
            timed_out=self._timed_out,
        )
        if results_path:
            result.save(results_path)
        return result

    def get_results_filename(self) -> str:
        """Return `STUDY-DATA-LANGUAGE-SPLIT.json`, with a hash of any changes to the study."""
        parts = [self.study.name, self.directory.name, self.split]
        if self.changes:
            changes = repr(sorted(self.changes.items())).encode()
            parts.append(hashlib.sha256(changes).hexdigest()[:8])
        return f"{_slugify_name(*parts)}.json"

    @cached_property
    def _cache(self) -> ScoreCache:
        return ScoreCache(self.directory / "scores", self.data, self.split)

    def _get_scores(self, protocol: str, system: System, seed_count: int) -> list[Scores]:
        try:
            return [x.scores for x in self._measure_system(system, seed_count, protocol)]
        except TrainingTimeoutError:
            self._timed_out = True
            return []

    def _measure_system(self, system: System, seed_count: int, protocol: str) -> list[Measurement]:
        """Return one measurement for each seed, or a single one for an ensemble."""
        if system.ensemble_size > 1:
            return [self._measure_runs(system, range(system.ensemble_size), protocol)]
        return [self._measure_runs(system, [seed], protocol) for seed in range(seed_count)]

    def _measure_runs(self, system: System, seeds: Sequence[int], protocol: str) -> Measurement:
        runs = tuple(self.store.get_path(system, seed) for seed in seeds)
        options = (system.oracle, self.beam, self._scorer.describe_options(protocol))
        if measurement := self._cache.read_measurement(runs, options):
            return measurement
        for seed in seeds:
            self.store.train_run(system, seed)
        predictions = self._scorer.predict_captions(runs, system, self.beam)
        measurement = self._scorer.score_predictions(predictions, protocol)
        seconds = sum(row["seconds"] for run in runs for row in RunDirectory(run).read_history())
        statistics = {**measurement.statistics, "minutes": seconds / 60}
        measurement = Measurement(measurement.scores, statistics, runs)
        self._cache.write_measurement(measurement, options)
        return measurement

    def _measure_baselines(self, system: System, protocol: str) -> dict[str, Measurement]:
        """Return the untrained baselines, scored on the same images as the trained `system`."""
        [reference] = self._measure_system(system, 1, "own")
        measurements = {}
        for name in self._scorer.list_baselines(reference.scores.ids, protocol):
            options = (name, self._scorer.describe_options(protocol))
            if not (measurement := self._cache.read_measurement(reference.runs, options)):
                measurement = self._scorer.measure_baseline(name, reference.scores.ids, protocol)
                self._cache.write_measurement(replace(measurement, runs=reference.runs), options)
            measurements[name] = replace(measurement, runs=())
        return measurements

    def _summarize_systems(
        self, trained_systems: Sequence[System], claims: Sequence[Mapping[str, Any]]
    ) -> list[dict[str, Any]]:
        """Summarize each system over the seeds that its claims used, and add the baselines."""
        seed_counts: dict[str, dict[System, int]] = {}
        for claim, entry in zip(self.study.claims, claims, strict=True):
            counts = seed_counts.setdefault(claim.protocol, {})
            for system in (claim.baseline, claim.method):
                if system in trained_systems:
                    counts[system] = max(counts.get(system, 1), len(entry["by_seed"]))
        entries = []
        for protocol, counts in seed_counts.items():
            for system, seed_count in counts.items():
                measurements = self._measure_system(system, seed_count, protocol)
                entries.append(
                    summarize_measurements(
                        system.name, protocol, measurements, system.oracle, self.study.checks
                    )
                )
            for name, measurement in self._measure_baselines(trained_systems[0], protocol).items():
                entries.append(summarize_measurements(name, protocol, [measurement]))
        return entries


def _slugify_name(*parts: str) -> str:
    return re.sub(r"\W+", "-", "-".join(parts)).strip("-").lower()
