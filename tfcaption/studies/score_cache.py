"""Scores on disk, so that a run is decoded and scored once, however many studies use it."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tfcaption.data import Dataset
from tfcaption.evaluation import Scores
from tfcaption.runs.directory import WEIGHTS
from tfcaption.runs.metadata import hash_examples
from tfcaption.utils.files import write_json
from tfcaption.utils.hashing import hash_file, hash_values

PACKAGE_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measurement:
    """The evaluation of one run, one ensemble or one baseline.

    Attributes:
        scores: The metrics, with their per-image statistics.
        statistics: The caption statistics and, for trained runs, the training "minutes".
        runs: The run directories: one, an ensemble's members, or none for a baseline.
    """

    scores: Scores
    statistics: Mapping[str, float | None]
    runs: tuple[Path, ...] = ()


class ScoreCache:
    """Stores each `Measurement` in a file named by a hash of everything that it depends on.

    The hash covers the package's source code, the images and captions, the runs' weights and the
    evaluation options. It also covers the runs' names, which depend on a custom decoder's source.

    Args:
        directory: The cache directory.
        data: The dataset.
        split: The split that is scored.
    """

    def __init__(self, directory: Path, data: Dataset, split: str) -> None:
        splits = [data.splits[name] for name in dict.fromkeys(("train", "val", split))]
        self.directory = directory
        self._context_hash = hash_values(
            hash_package_source(PACKAGE_DIRECTORY),
            bool(shutil.which("java")),  # METEOR needs Java.
            data.language,
            [hash_examples(examples) for examples in splits],
            [hash_path(example.image) for examples in splits for example in examples],
        )

    def read_measurement(self, runs: tuple[Path, ...], options: object) -> Measurement | None:
        """Return the measurement stored for `runs` and `options`, or `None` if there is none."""
        try:
            entry = json.loads(self._get_path(runs, options).read_bytes())
        except FileNotFoundError, ValueError:
            return None
        fields = entry["scores"]
        fields["ids"], fields["captions"] = tuple(fields["ids"]), dict(fields["captions"])
        fields["statistics"] = {name: np.array(x) for name, x in fields["statistics"].items()}
        return Measurement(Scores(**fields), entry["statistics"], runs)

    def write_measurement(self, measurement: Measurement, options: object) -> None:
        """Store `measurement`. `options` is any value whose `repr` identifies the evaluation."""
        fields = asdict(measurement.scores)
        fields["statistics"] = {name: x.tolist() for name, x in fields["statistics"].items()}
        fields["captions"] = list(fields["captions"].items())  # JSON keys cannot be integers.
        entry = {"scores": fields, "statistics": measurement.statistics}
        write_json(self._get_path(measurement.runs, options), entry)

    def _get_path(self, runs: Sequence[Path], options: object) -> Path:
        weights = [(run.name, hash_path(run / WEIGHTS)) for run in runs]
        return self.directory / f"{hash_values(self._context_hash, weights, options)}.json"


@cache
def hash_package_source(directory: Path) -> str:
    """Return a hash of the Python files under `directory`, once for each process."""
    return hash_values([hash_file(path) for path in sorted(directory.rglob("*.py"))])


def hash_path(path: Path) -> str | None:
    """Return a hash of a file's or a directory's content, or `None` if it is unreadable."""
    try:
        if path.is_dir():
            return hash_values([(child.name, hash_path(child)) for child in sorted(path.iterdir())])
        return hash_file(path)
    except OSError:
        return None
