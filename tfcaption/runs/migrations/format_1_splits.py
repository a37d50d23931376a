"""The splits of format 1 runs, which recorded their load arguments but not their image ids."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfcaption.data.dataset import Dataset, UnusedOptionError
from tfcaption.data.load import SourceOptions, load_source
from tfcaption.data.records import SPLIT_WORDS
from tfcaption.data.splits.assignment import RecordsByPath, SplitAssigner
from tfcaption.data.splits.image_hashes import HASH_BYTES


def load_format_1_dataset(
    *, limit: int | None = None, strict: bool = True, **options: Any
) -> Dataset:
    """Load a dataset with the split rules of format 1, where `limit` kept the first images.

    Args:
        limit: The maximum number of images in each split.
        strict: As for `load_dataset`.
        **options: The other arguments of `load_dataset`, as the run recorded them.
    """
    try:
        data = load_source(SourceOptions(**options), _Format1SplitAssigner(), strict)
    except UnusedOptionError as error:  # Format 1 ignored such options.
        del options[str(error.parameter)]
        return load_format_1_dataset(limit=limit, strict=strict, **options)
    splits = {name: split[:limit] for name, split in data.splits.items()}
    return replace(data, splits=splits, source=data.source | ({"limit": limit} if limit else {}))


class _Format1SplitAssigner(SplitAssigner):
    """Format 1 kept leaked training images, and did not detect near-duplicates."""

    def apply_directories(self, records: RecordsByPath, root: Path) -> bool:
        """Use the directories in the annotations' names, and only if every name has a split."""
        splits = []
        for record in records.values():
            names = reversed(record.file_name.lower().split("/")[:-1])
            splits.append(next((SPLIT_WORDS[name] for name in names if name in SPLIT_WORDS), None))
        if None in splits or len(set(splits)) < 2 or any(r.split for r in records.values()):
            return False
        for record, split in zip(records.values(), splits, strict=True):
            record.split = split
        return True

    def find_leaks(self, splits: Any) -> dict[Path, str]:
        return {}

    def hash_images(self, paths: list[Path]) -> np.ndarray:
        return np.zeros((len(paths), HASH_BYTES), np.uint8)
