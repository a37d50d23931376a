"""Joining annotations and image files into a `Dataset`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tfcaption.data.dataset import SPLITS, Dataset, Example, Skipped
from tfcaption.data.images import ImageError
from tfcaption.data.locate import (
    ImageDirectory,
    check_missing_images,
    find_leftover_files,
    select_image_directory,
)
from tfcaption.data.records import Annotations, Record
from tfcaption.data.splits.assignment import RecordsByPath, SplitAssigner
from tfcaption.errors import InputError

type MissingImages = list[tuple[Record, Skipped]]

# The images of annotations in such a directory are beside it. The whole name must match: beside
# `my_captions/` are other projects, whose `1.jpg` is another image.
_ANNOTATION_DIRECTORY = re.compile(
    r"(annotation|caption|label)s?|flickr\w+_text|标注", re.IGNORECASE
)


def assemble_dataset(
    source: Path,
    files: list[Annotations],
    assigner: SplitAssigner,
    *,
    images: Path | None,
    language: str | None,
    strict: bool,
) -> Dataset:
    """Locate each record's image and assign the splits. `load_dataset` describes the options."""
    skipped = [item for annotations in files for item in annotations.skipped]
    notes = list(dict.fromkeys(note for annotations in files for note in annotations.notes))
    located: list[tuple[Path, Record]] = []
    missing: MissingImages = []
    directories: dict[Path, ImageDirectory] = {}
    for annotations in files:
        directory = annotations.image_directory or images
        roots = [directory] if directory else _list_search_roots(source, annotations.path)
        searched_directory = _locate_images(annotations, roots, directories, located, missing)
    records = _merge_records(located)
    if records or images or strict:
        _check_missing_by_split(missing, records, images or searched_directory)
        system_files, uncaptioned = find_leftover_files(records, roots[-1])
        skipped += [item for _, item in missing] + system_files
        if uncaptioned:
            notes.append(f"Images with no caption: {len(uncaptioned):,}, such as {uncaptioned[0]}.")
    else:
        notes.append(
            f"None of the images was found in {searched_directory}, so only the captions were "
            "checked, and any assigned splits are provisional. Set `images` to the image directory."
        )
        records = _merge_records((searched_directory / r.file_name, r) for r, _ in missing)

    has_own_splits = assigner.resolve_declared_splits(records, roots[-1])
    if _make_ids_unique(records):
        notes.append("Some images share an id, so each is identified by its path instead.")
    assigner.complete_splits(records)
    notes += assigner.notes
    splits = {
        name: tuple(
            Example(record.id, path, record.captions, record.keywords)
            for path, record in records.items()
            if record.split == name
        )
        for name in SPLITS
    }
    if not splits["val"]:
        message = (
            f"{source} has too few distinct images to hold one out for validation. "
            "Duplicates, near-duplicates and the images of a group count as one."
        )
        if strict:
            raise InputError(message)
        notes.append(message)
    return Dataset(
        splits,
        name=source.name if source.is_dir() else source.name.partition(".")[0],
        format=", ".join(dict.fromkeys(annotations.format for annotations in files)),
        language=language or "",
        skipped=(*skipped, *assigner.skipped),
        notes=tuple(notes),
        has_own_splits=has_own_splits,
    )


def _list_search_roots(source: Path, annotation_path: Path) -> list[Path]:
    """Return the default directories to search for images, innermost first."""
    if source.is_dir():
        innermost = source if annotation_path == source else annotation_path.parent
        return list(dict.fromkeys([innermost, source]))
    parent = source.parent
    return [parent, parent.parent] if _ANNOTATION_DIRECTORY.fullmatch(parent.name) else [parent]


def _locate_images(
    annotations: Annotations,
    roots: list[Path],
    directories: dict[Path, ImageDirectory],
    located: list[tuple[Path, Record]],
    missing: MissingImages,
) -> Path:
    """Add each record to `located` or to `missing`; return the directory that was searched."""
    names = [record.file_name for record in annotations.records]
    directory = select_image_directory(names, annotations.path, roots, directories)
    for record in annotations.records:
        try:
            located.append((directory.find(record.file_name), record))
        except ImageError as error:
            missing.append((record, Skipped(record.file_name, str(error))))
    return directory.root


def _merge_records(located: Iterable[tuple[Path, Record]]) -> RecordsByPath:
    """Merge different spellings of one file's name, but not `hats/1.jpg` and `shoes/1.jpg`."""
    records: RecordsByPath = {}
    repeated: dict[Path, list[Record]] = {}
    for path, record in located:
        existing = records.setdefault(path, record)
        if existing is record:
            continue
        names = existing.file_name, record.file_name
        directories = (name.lower().split("/")[-2::-1] for name in names)
        if any(a != b for a, b in zip(*directories, strict=False)):
            raise InputError(
                f"{names[0]} and {names[1]} both resolve to {path}. "
                "Set `images` to the parent of their directories.",
                parameter="images",
            )
        existing.file_name = max(names, key=lambda name: name.count("/"))
        repeated.setdefault(path, []).append(record)
    for path, others in repeated.items():
        records[path].merge(*others)
    return records


def _check_missing_by_split(missing: MissingImages, records: RecordsByPath, root: Path) -> None:
    """Check each split as well as the total: COCO's validation set is only 4% of its images."""
    check_missing_images([item for _, item in missing], len(missing) + len(records), root, "images")
    for split in SPLITS:
        items = [item for record, item in missing if record.split == split]
        total = len(items) + sum(record.split == split for record in records.values())
        if len(items) > 1:
            check_missing_images(items, total, root, f"{split} images")


def _make_ids_unique(records: RecordsByPath) -> bool:
    """Replace all ids by paths if any is repeated, as when each split's file counts from 1."""
    if len({str(record.id) for record in records.values()}) == len(records):
        return False
    prefix_length = len(Path(os.path.commonpath(list(records))).parts)
    for path, record in records.items():
        record.id = "/".join(path.parts[prefix_length:])
    return True
