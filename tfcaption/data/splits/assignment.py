"""Assigning the splits that the data does not declare.

Images that must share a split form a cluster: duplicates, near-duplicates, and the members of a
group. A cluster's split follows from a hash of its key, which is independent of other clusters, so
adding images does not move existing ones.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tfcaption.data.dataset import SPLITS, Skipped
from tfcaption.data.records import Record
from tfcaption.data.splits.declared import apply_directory_splits
from tfcaption.data.splits.duplicates import group_duplicates
from tfcaption.data.splits.image_hashes import compute_image_hashes
from tfcaption.data.splits.leakage import find_leaked_images

type RecordsByPath = dict[Path, Record]
type Cluster = list[Record]

_SAMPLE_BYTES = 4096
_UNCOMPRESSED_SUFFIXES = (".bmp", ".tif", ".tiff")
_MIN_VAL_IMAGES_TO_HALVE = 4


@dataclass
class SplitAssigner:
    """Assigns a split to each record of one dataset, in place.

    Attributes:
        known_splits: Splits by `str(id)` that override the hash, but never a declared split.
        notes: Messages for the user; the methods append to it.
        skipped: The excluded images; the methods append to it.
    """

    known_splits: Mapping[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def resolve_declared_splits(self, records: RecordsByPath, root: Path) -> bool:
        """Leave every record with a split, or all with none; return whether any is held out.

        Args:
            records: The images. Those that the declared splits omit are removed.
            root: The dataset's directory. Its own name, and its parents', declare no split.
        """
        if self.apply_directories(records, root):
            self.notes.append("The splits come from the names of the image directories.")
        declared = {record.split for record in records.values()}
        if "train" in declared:
            for path in [path for path, record in records.items() if record.split is None]:
                name = records.pop(path).file_name
                self.skipped.append(Skipped(name, "in none of the given splits"))
        elif None not in declared:
            self.notes.append("The data's own splits have no training images, so they are ignored.")
            for record in records.values():
                record.split = None
        elif len(declared) > 1:
            self.notes.append("The images that have no split are used for training.")
            for record in records.values():
                record.split = record.split or "train"
        return any(record.split in ("val", "test") for record in records.values())

    def complete_splits(self, records: RecordsByPath) -> None:
        """Remove leaked training images, then hold out the splits that are not declared."""
        splits = {name: {p: r for p, r in records.items() if r.split == name} for name in SPLITS}
        for path, reason in self.find_leaks(splits).items():
            del records[path], splits["train"][path]
            self.skipped.append(Skipped(str(path), reason))
        self._note_divided_groups(splits)
        train, val, test = splits.values()
        if not val and not test:
            self.notes.append(
                "The images are split by a stable hash: about 80% train, 10% val, 10% test."
            )
            self._divide_records(records, {"train": 0.8, "val": 0.1, "test": 0.1})
        elif not val:
            self.notes.append("The data has no val split: about 10% of train is held out as val.")
            self._divide_records(train, {"train": 0.9, "val": 0.1})
        elif not test and len(val) >= _MIN_VAL_IMAGES_TO_HALVE:
            self.notes.append("The data has no test split: about half of val is held out as test.")
            self._divide_records(val, {"val": 0.5, "test": 0.5})
        elif not test:
            self.notes.append("The data has no test split: about 10% of train is held out as test.")
            self._divide_records(train, {"train": 0.9, "test": 0.1})

    def apply_directories(self, records: RecordsByPath, root: Path) -> bool:
        """Assign splits by the directories in each record's name, then by those on disk."""
        prefix = f"{root.as_posix()}/"
        directories = []
        for path, record in records.items():
            names = record.file_name.removeprefix(prefix).split("/")[:-1]
            if (location := path.as_posix()).startswith(prefix):
                names += location.removeprefix(prefix).split("/")[:-1]
            directories.append(names)
        return apply_directory_splits(list(records.values()), directories)

    def find_leaks(self, splits: Mapping[str, RecordsByPath]) -> dict[Path, str]:
        return find_leaked_images(splits)

    def hash_images(self, paths: list[Path]) -> np.ndarray:
        return compute_image_hashes(paths)

    def _note_divided_groups(self, splits: Mapping[str, RecordsByPath]) -> None:
        train, val, test = ({r.group for r in s.values() if r.group} for s in splits.values())
        if divided := sorted(train & val | train & test | val & test):
            self.notes.append(
                f"The data's own splits divide {len(divided):,} of the groups, such as "
                f"{divided[0]}. Scores may be inflated."
            )

    def _divide_records(self, records: RecordsByPath, fractions: Mapping[str, float]) -> None:
        """Divide `records` among the splits in `fractions`, keeping each cluster together."""
        known = {key: split for key, split in self.known_splits.items() if split in fractions}
        splits: dict[str, list[Cluster]] = {name: [] for name in fractions}
        for position, cluster in self._build_clusters(records):
            for name, fraction in fractions.items():  # noqa: B007 (The last takes the remainder.)
                position -= fraction
                if position < 0:
                    break
            splits[name].append(cluster)
        if moved_count := _fill_small_splits(splits):
            self.notes.append(
                f"The hash left a split of this small dataset too short. Images moved to fill it: "
                f"{moved_count}. They may move back when more images are added."
            )
        for name, clusters in splits.items():
            for cluster in clusters:
                # A new copy of a known image follows it, and is held out if any known copy is.
                recorded = [known[str(r.id)] for r in cluster if str(r.id) in known]
                default = max(recorded, key=SPLITS.index, default=name)
                for record in cluster:
                    record.split = known.get(str(record.id), default)

    def _build_clusters(self, records: RecordsByPath) -> list[tuple[float, Cluster]]:
        """Return each cluster with its position in [0, 1), in ascending order of position."""
        samples = [_sample_file(path, record) for path, record in records.items()]
        groups = [record.group or None for record in records.values()]
        labels = group_duplicates(self.hash_images(list(records)), samples, groups)
        clusters: dict[int, Cluster] = {}
        candidates: dict[int, list[tuple[float, str]]] = {}
        for label, record, (size, sample) in zip(labels, records.values(), samples, strict=True):
            clusters.setdefault(label, []).append(record)
            # The key is the first group, else the largest file: a reduced copy then moves nothing.
            candidates.setdefault(label, []).append(
                (-np.inf, f"group {record.group}") if record.group else (-size, f"image {sample}")
            )
        positions = {label: _hash_to_position(min(keys)[1]) for label, keys in candidates.items()}
        return sorted(((positions[k], v) for k, v in clusters.items()), key=lambda pair: pair[0])


def _fill_small_splits(splits: dict[str, list[Cluster]]) -> int:
    """Move clusters to the splits that are too small to use; return the number of images moved."""
    cluster_count = sum(map(len, splits.values()))
    # With fewer clusters than splits, the first splits have priority. CIDEr-D is 0 on one image.
    min_counts = {name: int(index < cluster_count) for index, name in enumerate(splits)}
    if "val" in splits and cluster_count >= 2 * len(splits):
        min_counts["val"] = 2
    moved_count = 0
    for name, clusters in splits.items():
        while len(clusters) < min_counts[name] and sum(map(len, clusters)) < 2:
            source = max(splits, key=lambda other: len(splits[other]) - min_counts[other])
            clusters.append(splits[source].pop())
            moved_count += len(clusters[-1])
    return moved_count


def _sample_file(path: Path, record: Record) -> tuple[int, str]:
    """Return the file's size, and a key of its content (of its name, if it is unreadable).

    Changing this key would move the images of every existing dataset.
    """
    try:
        with path.open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            # Different uncompressed images can share their size and most of their bytes.
            is_uncompressed = path.name.lower().endswith(_UNCOMPRESSED_SUFFIXES)
            sample_size = size if is_uncompressed else _SAMPLE_BYTES
            file.seek(max(0, size - sample_size) // 2)
            digest = hashlib.sha256(file.read(sample_size)).hexdigest()
    except OSError, ValueError:
        size = 0
    return size, f"{size} {digest}" if size else record.file_name


def _hash_to_position(key: str) -> float:
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48
