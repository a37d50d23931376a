"""A study's run directories: their names, and training those that are unfinished."""

import gc
import logging
import math
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.models.source import hash_class_source
from tfcaption.recipes import Recipe
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.metadata import hash_examples
from tfcaption.studies.score_cache import hash_path
from tfcaption.studies.study import System
from tfcaption.utils.hashing import hash_values

logger = logging.getLogger(__name__)

# Settings that may name a file or a directory, whose content then identifies the run too.
PATH_SETTINGS = (
    *("backbone", "features", "dictionary", "detector"),
    *("vectors_file", "vectors_corpus", "sentences"),
)


class TrainingTimeoutError(Exception):
    """A run is unfinished, and the deadline for starting runs has passed."""


class RunStore:
    """Keeps one run directory for each distinct recipe, decoder source, dataset and seed.

    Args:
        directory: The parent of the run directories.
        data: The dataset.
        recipes: Each system's recipe for seed 0.

    Attributes:
        deadline: The `time.monotonic()` value after which no training starts.
    """

    def __init__(self, directory: Path, data: Dataset, recipes: Mapping[System, Recipe]) -> None:
        self.directory, self.data, self.recipes = directory, data, recipes
        self.deadline = math.inf
        self._trained_paths: set[Path] = set()
        data_hashes = [hash_examples(data.splits[name]) for name in ("train", "val")]
        hash_setting = cache(lambda value: hash_path(Path(value).expanduser()) if value else None)
        self._keys: dict[System, str] = {}
        decoders: dict[str, type | None] = {}
        for system, recipe in recipes.items():
            # Integers become floats, so that 0 and 0.0 give one key.
            settings = {k: float(x) if type(x) is int else x for k, x in vars(recipe).items()}
            files = [hash_setting(settings.get(name)) for name in PATH_SETTINGS]
            decoder = system.decoder and (
                system.decoder.__name__,
                hash_class_source(system.decoder),
            )
            key = hash_values(sorted(settings.items()), files, decoder, data_hashes)[:8]
            if decoders.setdefault(key, system.decoder) is not system.decoder:
                raise InputError(
                    f"{system.name!r} and another system have distinct decoder classes with the "
                    "same name and code, so they would share their runs. Rename one class."
                )
            self._keys[system] = key

    def get_path(self, system: System, seed: int) -> Path:
        """Return the run directory of `system` for `seed`, which need not exist."""
        return self.directory / f"{self.recipes[system].paper}-{self._keys[system]}-seed{seed}"

    def train_run(self, system: System, seed: int) -> None:
        """Train or resume a run. After the deadline, an unfinished one raises a timeout."""
        run = RunDirectory(self.get_path(system, seed))
        if run.path in self._trained_paths:
            return
        if time.monotonic() >= self.deadline and not run.is_finished():
            raise TrainingTimeoutError
        from tfcaption.training.pipeline import train_model

        self._copy_earlier_stages(system, seed)
        logger.info(f"{system.name}, seed {seed}: {run.path}")
        # For a finished run, this only verifies that its images are unchanged.
        train_model(self.recipes[system].change(seed=seed), self.data, run, decoder=system.decoder)
        self._trained_paths.add(run.path)
        gc.collect()  # A model has reference cycles, and holds its backbone.

    def _copy_earlier_stages(self, system: System, seed: int) -> None:
        """Start a self-critical run as a copy of the study's run that lacks that stage, if any."""
        recipe, path = self.recipes[system], self.get_path(system, seed)
        if not recipe.self_critical_epochs or path.exists():
            return
        ablation = (recipe.change(self_critical_epochs=0), system.decoder)
        source = next((x for x, r in self.recipes.items() if (r, x.decoder) == ablation), None)
        if source is None:
            return
        self.train_run(source, seed)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.directory) as parent:
            copy = RunDirectory(Path(parent, path.name))
            shutil.copytree(self.get_path(source, seed), copy.path)
            metadata = copy.read_metadata()
            extended = metadata.recipe.change(self_critical_epochs=recipe.self_critical_epochs)
            copy.write_metadata(replace(metadata, recipe=extended))
            copy.path.rename(path)
