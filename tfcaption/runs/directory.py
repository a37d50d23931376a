"""The files of a run directory. `docs/training.md` describes them. They hold no code."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tfcaption.data import Dataset, compute_image_hashes, load_dataset
from tfcaption.errors import InputError, OutputExistsError
from tfcaption.recipes import Recipe
from tfcaption.runs.checkpoint import TrainingState
from tfcaption.runs.metadata import FORMAT_VERSION, RunMetadata
from tfcaption.runs.migrations import format_1
from tfcaption.runs.migrations.format_1_splits import load_format_1_dataset
from tfcaption.runs.presets import PRESET_NAMES, PRESETS_DIRECTORY
from tfcaption.text import Vocabulary
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.files import write_atomically, write_json, write_text

logger = logging.getLogger(__name__)

METADATA, VOCABULARY, SPLITS = "run.json", "vocabulary.json", "splits.json"
HISTORY, LOCK = "history.jsonl", ".lock"
WEIGHTS, CHECKPOINT, BACKBONE = "weights.npz", "resume.npz", "backbone.keras"
TRAINING_HASHES, METRICS, REPORT = "training_images.npz", "metrics.json", "report.html"
SCORE_FILES = (METRICS, "predictions-val.json", "predictions-test.json")
RUN_FILES = (VOCABULARY, SPLITS, HISTORY, WEIGHTS, CHECKPOINT, BACKBONE, TRAINING_HASHES, REPORT)
READ_ERRORS = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, EOFError),
    *(NotImplementedError, zipfile.BadZipFile, zlib.error),
)


class RunDirectory:
    """Reads and writes a run's files. Every write is atomic."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @classmethod
    def open(cls, name: str | Path) -> RunDirectory:
        """Return the run directory `name`, which must have weights, or the preset of that name."""
        run = cls(name)
        if not run.has_file(METADATA):
            if name not in PRESET_NAMES:
                raise InputError(
                    f"{name} is not a run directory: it has no {METADATA}. "
                    f"The presets are {', '.join(PRESET_NAMES)}."
                )
            run = cls(PRESETS_DIRECTORY / name)
        if not run.has_file(WEIGHTS):
            raise InputError(f"{name} has no {WEIGHTS}. Repeat its training command to create it.")
        return run

    def has_file(self, name: str) -> bool:
        return (self.path / name).is_file()

    def holds_run(self) -> bool:
        """Return whether there is a run here. Raise if a run would replace another's file."""
        try:
            if {"format", "recipe", "backbone_checksum"} <= self._read_json(METADATA).keys():
                return True
        except InputError, AttributeError:
            pass
        # Locking truncates the lock file, which is empty if it is tfcaption's.
        has_foreign_lock = self.has_file(LOCK) and (self.path / LOCK).stat().st_size
        for name in (METADATA, *RUN_FILES, *SCORE_FILES, *([LOCK] if has_foreign_lock else [])):
            if (self.path / name).exists(follow_symlinks=False):
                raise OutputExistsError(
                    f"{self.path} has a {name} but no valid {METADATA} of tfcaption's, so it is "
                    "another program's directory or a damaged run. Change `out`.",
                    parameter="out",
                )
        return False

    def read_metadata(self) -> RunMetadata:
        config = self._read_config()
        with self.translate_read_errors(VOCABULARY):
            vocabulary = Vocabulary([word + "" for word in self._read_json(VOCABULARY)])
        with self.translate_read_errors(METADATA):
            return RunMetadata.from_config(config, vocabulary)

    def write_metadata(self, metadata: RunMetadata) -> None:
        """`run.json` comes first, since it is what marks the other files as tfcaption's."""
        self._write_json(METADATA, metadata.to_config())
        self._write_json(VOCABULARY, metadata.vocabulary.words)

    def _read_config(self) -> dict[str, Any]:
        config = self._read_json(METADATA)
        with self.translate_read_errors(METADATA):
            if config["format"] <= FORMAT_VERSION:
                return format_1.migrate_config(config) if config["format"] == 1 else config
        raise InputError(
            f"{self.path} has the format {config['format']}, and this version of tfcaption reads "
            f"up to {FORMAT_VERSION}. Upgrade tfcaption."
        )

    def get_backbone_source(self, recipe: Recipe) -> str | Path:
        """Return the run's own copy of the backbone if it keeps one, else `recipe.backbone`."""
        return self.path / BACKBONE if recipe.backbone.endswith(".keras") else recipe.backbone

    def load_dataset(self, **options: Any) -> Dataset:
        """Load the run's data in the run's splits, with any arguments of `load_dataset` changed."""
        description = self.read_metadata().data
        if "source" in options:  # Other data needs no image to hold out: it may be scored whole.
            options["strict"] = False
        elif description["source"]:
            options = description["source"] | options
        else:
            raise InputError(
                f"{self.path} does not record where its data is. Pass `data`.", parameter="data"
            )
        if not description["fingerprints"]:
            return load_dataset(**options)
        with self.translate_read_errors(METADATA, TypeError):
            if not self.has_file(SPLITS):
                return load_format_1_dataset(**options)
            return load_dataset(**options, known_splits=self._read_splits())

    def _read_splits(self) -> dict[str, str]:
        """Return the split of each image, by id."""
        ids_by_split = self._read_json(SPLITS)
        with self.translate_read_errors(SPLITS):
            return {id_: split for split, ids in ids_by_split.items() for id_ in ids}

    def write_splits(self, data: Dataset) -> None:
        self._write_json(SPLITS, {k: [str(x.id) for x in xs] for k, xs in data.splits.items()})

    def read_training_hashes(self) -> np.ndarray | None:
        """Return the hashes of the images that this run and its ancestors were trained on.

        Format 1 did not store them, so they are computed from its data. None if that is gone.
        """
        if self.has_file(TRAINING_HASHES):
            with self.translate_read_errors(TRAINING_HASHES) as path, np.load(path) as arrays:
                return arrays["hashes"]
        try:
            metadata, data = self.read_metadata(), self.load_dataset()
        except InputError:
            return None
        if metadata.init or not metadata.has_split(data, "train"):
            reason = "it started from another run" if metadata.init else "its data has changed"
            logger.warning(
                f"{self.path} did not record its training images, and {reason}. Only those in its "
                "present training split can be left out of scores."
            )
        return compute_image_hashes([example.image for example in data.splits["train"]])

    def write_training_hashes(self, hashes: np.ndarray) -> None:
        with self.translate_write_errors(), write_atomically(self.path / TRAINING_HASHES) as path:
            np.savez_compressed(path, hashes=hashes)

    def read_weights(self) -> Arrays:
        return self._read_arrays(WEIGHTS)

    def write_weights(self, arrays: Arrays) -> None:
        """Store new best weights. The old ones' scores are deleted first, so none is stale."""
        with self.translate_write_errors():
            for name in SCORE_FILES:
                (self.path / name).unlink(missing_ok=True)
        self._write_arrays(WEIGHTS, arrays)

    def read_checkpoint(self) -> tuple[TrainingState, Arrays]:
        """Return the training state, and the weights and optimizer of an unfinished stage."""
        arrays = self._read_arrays(CHECKPOINT)
        with self.translate_read_errors(CHECKPOINT):
            return TrainingState(**json.loads(arrays.pop("training_state").tobytes())), arrays

    def write_checkpoint(self, state: TrainingState, arrays: Arrays) -> None:
        encoded = np.frombuffer(json.dumps(asdict(state)).encode(), np.uint8)
        self._write_arrays(CHECKPOINT, arrays | {"training_state": encoded})

    def is_finished(self) -> bool:
        """Return whether training has ended. A preset, which has no checkpoint, is finished."""
        if not self.has_file(CHECKPOINT):
            return self.has_file(WEIGHTS)
        return self.read_checkpoint()[0].is_finished(self.read_metadata().recipe)

    def _read_arrays(self, name: str) -> Arrays:
        """Each file has its own format version, since resuming upgrades them one at a time."""
        has_custom_decoder = bool(self._read_config().get("decoder"))
        with self.translate_read_errors(name) as path, path.open("rb") as file:
            with np.load(file) as stored:
                arrays = dict(stored)
            if arrays.pop("format", None) is None:
                return format_1.migrate_arrays(arrays, has_custom_decoder)
            return arrays

    def _write_arrays(self, name: str, arrays: Arrays) -> None:
        with self.translate_write_errors(), write_atomically(self.path / name) as path:
            np.savez(path, allow_pickle=False, format=FORMAT_VERSION, **arrays)

    def read_history(self) -> list[dict[str, Any]]:
        if not self.has_file(HISTORY):
            return []
        with self.translate_read_errors(HISTORY) as path:
            return [dict(json.loads(line)) for line in path.read_bytes().splitlines()]

    def write_history(self, history: Sequence[Mapping[str, Any]]) -> None:
        with self.translate_write_errors():
            write_text(self.path / HISTORY, "".join(f"{json.dumps(x)}\n" for x in history))

    def read_metrics(self) -> dict[str, dict[str, Any]]:
        """Return the stored scores, by split."""
        if not self.has_file(METRICS):
            return {}
        metrics = self._read_json(METRICS)
        with self.translate_read_errors(METRICS):
            return {split: dict(scores) for split, scores in metrics.items() if scores}

    def read_predictions(self, split: str) -> dict[int | str, str]:
        name = f"predictions-{split}.json"
        if not self.has_file(name):
            raise InputError(
                f"{self.path} has not been scored on the {split} split. "
                f"Evaluate it with `split={split}` first."
            )
        records = self._read_json(name)
        with self.translate_read_errors(name):
            return {record["image_id"]: record["caption"] + "" for record in records}

    def write_scores(self, split: str, predictions: dict[Any, str], scores: dict[str, Any]) -> None:
        """Store a split's results. Metrics that only an earlier evaluation computed are kept."""
        metrics = self.read_metrics()
        if split in metrics and self.read_predictions(split) == predictions:
            earlier = metrics[split].items()
            scores = scores | {name: x for name, x in earlier if scores.get(name) is None}
        records = [{"image_id": id_, "caption": text} for id_, text in predictions.items()]
        self._write_json(f"predictions-{split}.json", records)
        self._write_json(METRICS, metrics | {split: scores})

    def _read_json(self, name: str) -> Any:
        with self.translate_read_errors(name) as path:
            return json.loads(path.read_bytes())

    def _write_json(self, name: str, value: Any) -> None:
        with self.translate_write_errors():
            write_json(self.path / name, value)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other training processes, and delete a killed one's temporary files."""
        lock = filelock.FileLock(self.path / LOCK, timeout=0)
        with self.translate_write_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(f"Another process is training in {self.path}.") from None
        try:
            for temporary_path in self.path.glob(".partial-" + "[0-9a-f]" * 32 + ".*"):
                temporary_path.unlink()
            yield
        finally:
            lock.release()

    @contextmanager
    def translate_read_errors(self, name: str, errors: Any = READ_ERRORS) -> Iterator[Path]:
        """Yield the path of the file `name`, and raise `errors` as an `InputError` about it."""
        try:
            yield self.path / name
        except errors as error:
            raise InputError(
                f"{self.path / name} is missing or damaged ({type(error).__name__}: {error}). "
                "Restore it from a copy, or train again in another directory."
            ) from error

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Earlier files are intact, and the "
                "same command resumes from them."
            ) from error
