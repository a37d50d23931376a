"""Training images whose files are identical to held-out images."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tfcaption.data.dataset import Dataset
from tfcaption.errors import InputError
from tfcaption.utils.hashing import hash_file


def exclude_leaked_training_images(data: Dataset) -> Dataset:
    """Exclude each training image whose file is identical to a `val` or `test` image's.

    No image is decoded, and only files of equal size are read. `load_dataset` applies the same
    rule; this function applies it to a `Dataset` that was built in Python.

    Returns:
        The dataset, with the excluded images appended to `skipped`.

    Raises:
        InputError: If no training image remains.
    """
    images = {name: [example.image for example in split] for name, split in data.splits.items()}
    reasons = find_leaked_images(images)
    return data.exclude_images(reasons) if reasons else data


def find_leaked_images(images: Mapping[str, Iterable[Path]]) -> dict[Path, str]:
    """Return the reason to exclude each leaked training image, given the paths of each split."""
    train = dict.fromkeys(images["train"], "train")
    held_out = {path: split for split in ("val", "test") for path in images[split]}
    leaked: dict[Path, str] = train
    for compute_key in (_get_size, hash_file):
        if not leaked or not held_out:
            return {}
        train_keys = _compute_keys(leaked, compute_key)
        held_out_keys = _compute_keys(held_out, compute_key)
        split_by_key = {key: held_out[path] for path, key in held_out_keys.items()}
        leaked = {p: split_by_key[key] for p, key in train_keys.items() if key in split_by_key}
        shared_keys = set(train_keys.values())
        held_out = {p: held_out[p] for p, key in held_out_keys.items() if key in shared_keys}
    if len(leaked) == len(train):
        raise InputError(
            f"Every training image, such as {next(iter(train))}, is identical to a val or test "
            "image. This would inflate the scores: keep each image in one split."
        )
    return {path: f"identical to a {split} image" for path, split in leaked.items()}


def _get_size(path: Path) -> int:
    return path.stat().st_size


def _compute_keys(
    paths: Iterable[Path], compute_key: Callable[[Path], Hashable]
) -> dict[Path, Hashable]:
    """Omit empty and unreadable files, which are reported when they are decoded."""
    keys = {}
    for path in paths:
        with suppress(OSError, ValueError):
            if key := compute_key(path):
                keys[path] = key
    return keys
