"""`Dataset`: the representation that every reader produces and every model consumes."""

import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tfcaption import text
from tfcaption.errors import InputError
from tfcaption.utils.hashing import hash_values

logger = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")

_MAX_LOGGED = 5  # Reasons, and items for each reason.


class UnusedOptionError(InputError):
    """The option `parameter` was given, but the data source cannot use it."""


@dataclass(frozen=True, slots=True)
class Box:
    """A bounding box in pixels of the upright image; `x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float
    score: float = 1.0
    label: str = ""


@dataclass(frozen=True, slots=True)
class Example:
    """An image and its annotations.

    Attributes:
        id: The dataset's own identifier, else the file name.
        image: The path of the image file. A string is converted.
        captions: The reference captions. A list or a single string is converted.
        keywords: Keywords that the data supplies for the image.
        boxes: `None` if no boxes were supplied; empty if a detector found no object.
    """

    id: int | str
    image: Path
    captions: tuple[str, ...]
    keywords: tuple[str, ...] = ()
    boxes: tuple[Box, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.image, Path):
            object.__setattr__(self, "image", Path(self.image))
        for name in ("captions", "keywords", "boxes"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, tuple):
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file, line or caption that was excluded, and the reason."""

    item: str
    reason: str


@dataclass(frozen=True, repr=False)
class Dataset:
    """Captioned images in three disjoint splits.

    ```python
    Dataset({"train": [Example(1, "dog.jpg", ["A dog runs."])], "val": [...]}, name="pets")
    ```

    Attributes:
        splits: Examples by split. Always has the keys `train`, `val` and `test`; an omitted split
            is empty.
        name: The name shown in reports.
        format: The annotation format that was detected.
        language: A BCP 47 code. By default it is detected from the captions.
        skipped: The items that were excluded while loading.
        notes: Messages for the user, such as the origin of a held-out split.
        synthetic: Whether the images are generated, so that scores do not apply to photographs.
        source: Arguments with which `load_dataset(**source)` reloads the data; empty for a
            dataset that was built in Python.
        has_own_splits: Whether the data defines a held-out split. False if tfcaption assigned all
            of the splits.
    """

    splits: Mapping[str, tuple[Example, ...]]
    name: str = "custom"
    format: str = "python"
    language: str = ""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    synthetic: bool = False
    source: dict[str, Any] = field(default_factory=dict)
    has_own_splits: bool = True

    def __post_init__(self) -> None:
        if unknown := [name for name in self.splits if name not in SPLITS]:
            raise InputError(f"Expected the splits train, val and test. Received: {unknown}.")
        object.__setattr__(
            self, "splits", {name: tuple(self.splits.get(name, ())) for name in SPLITS}
        )
        _check_examples(self.splits)
        language = self.language or text.detect_language(
            [caption for example in self.list_examples() for caption in example.captions]
        )
        object.__setattr__(self, "language", text.normalize_language(language))

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(split)}" for name, split in self.splits.items())
        name = f"{self.name!r}, synthetic" if self.synthetic else repr(self.name)
        return f"Dataset({name}, {self.language}, {sizes}, skipped={len(self.skipped)})"

    def list_examples(self) -> tuple[Example, ...]:
        """Return the examples of `train`, `val` and `test`, in that order."""
        return tuple(example for split in self.splits.values() for example in split)

    def limit(self, n: int | None, known_ids: Container[str] = ()) -> Dataset:
        """Keep a stable random subset of each split, in its original order.

        Args:
            n: The maximum number of images in each split. `None` keeps all.
            known_ids: Values of `str(example.id)` that are selected before any other.
        """
        if n is None:
            return self
        splits = {
            name: tuple(split[i] for i in select_subset([e.id for e in split], n, known_ids))
            for name, split in self.splits.items()
        }
        source = self.source and {**self.source, "limit": min(n, self.source.get("limit", n))}
        return replace(self, splits=splits, source=source)

    def merge_splits(self, split: str) -> Dataset:
        """Move every example to `split`. The result has no `source`, since none reloads it."""
        return replace(self, splits={split: self.list_examples()}, source={})

    def exclude_images(self, reasons: Mapping[Path, str]) -> Dataset:
        """Remove the images that are keys of `reasons`, and append them to `skipped`."""
        splits = {
            name: tuple(example for example in split if example.image not in reasons)
            for name, split in self.splits.items()
        }
        skipped = tuple(
            Skipped(str(example.image), reasons[example.image])
            for example in self.list_examples()
            if example.image in reasons
        )
        return replace(self, splits=splits, skipped=self.skipped + skipped)


def select_subset(
    ids: Sequence[int | str], limit: int | None, known_ids: Container[str] = ()
) -> list[int]:
    """Return the ascending indices of a stable random subset of `ids`.

    The ids with the lowest hashes are selected, so the subset is independent of their order, and
    is contained in the subset for any larger `limit`.

    Args:
        ids: Distinct identifiers.
        limit: The maximum size of the subset. `None` selects all.
        known_ids: Values of `str(id)` that are selected before any other.
    """
    check_limit(limit)
    ranks = [(key not in known_ids, hash_values("limit", key)) for key in map(str, ids)]
    return sorted(sorted(range(len(ids)), key=ranks.__getitem__)[:limit])


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"`limit` must be at least 1. Received: {limit}.", parameter="limit")


def group_by_reason(skipped: Iterable[Skipped]) -> dict[str, list[str]]:
    """Return the skipped items for each reason, in order of first occurrence."""
    items: dict[str, list[str]] = {}
    for entry in skipped:
        items.setdefault(entry.reason, []).append(entry.item)
    return items


def log_skipped(skipped: Iterable[Skipped]) -> None:
    """Log the count and the first items for each of the first reasons, and count the rest."""
    groups = list(group_by_reason(skipped).items())
    for reason, items in groups[:_MAX_LOGGED]:
        ellipsis = ", ..." if len(items) > _MAX_LOGGED else ""
        logger.info(
            f"Skipped {len(items):,} ({reason}): {', '.join(items[:_MAX_LOGGED])}{ellipsis}"
        )
    if remaining_count := sum(len(items) for _, items in groups[_MAX_LOGGED:]):
        logger.info(f"Skipped {remaining_count:,} more for other reasons.")


def _check_examples(splits: Mapping[str, tuple[Example, ...]]) -> None:
    split_by_id: dict[str, str] = {}
    split_by_image: dict[Path, str] = {}
    for name, split in splits.items():
        for example in split:
            if not any(caption.strip() for caption in example.captions):
                raise InputError(f"The image {example.image} has no caption.")
            if (first_split := split_by_image.setdefault(example.image, name)) != name:
                raise InputError(
                    f"The image {example.image} is in both {first_split} and {name}. "
                    "This would inflate the scores: keep each image in one split."
                )
            if (key := str(example.id)) in split_by_id:
                raise InputError(
                    f"The id {key} is used in {split_by_id[key]} and again in {name}. "
                    "Expected one example for each image, with all of its captions and a unique id."
                )
            split_by_id[key] = name
