"""Bounding boxes in COCO's formats: instances for detector training, and detection results."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfcaption.data.dataset import Box, Dataset, Example, Skipped, log_skipped
from tfcaption.data.image_index import ImageIndex
from tfcaption.data.images import ImageError
from tfcaption.data.locate import (
    check_missing_images,
    resolve_image_directory,
    select_image_directory,
)
from tfcaption.data.readers.coco import index_coco_images, is_coco
from tfcaption.data.readers.text_file import parse_json, read_text
from tfcaption.data.records import Annotations
from tfcaption.data.values import convert_to_text, normalize_file_name
from tfcaption.errors import InputError

type BoxesByImage = dict[str, tuple[Box, ...]]


def read_instances(
    path: str | Path, images: str | Path, encoding: str | None = None
) -> tuple[list[Example], list[str]]:
    """Read COCO instances as examples with labelled boxes and no captions.

    Crowd boxes and boxes of zero area are omitted. A few missing images are skipped and logged.

    Args:
        path: The instances JSON file.
        images: The directory of the images.
        encoding: The file's encoding. Defaults to UTF-8.

    Returns:
        The examples, and the category names in the order of their ids.
    """
    path = Path(path)
    content = parse_json(read_text(path, encoding), path)
    if not is_coco(content) or not content.get("categories"):
        raise InputError(
            f'{path} is not COCO instances JSON, with "images", "annotations" and "categories".'
        )
    annotations = Annotations(path)
    entries = index_coco_images(content, annotations)
    labels = _read_categories(content, path)
    boxes = _group_boxes(content["annotations"], labels, path)
    names = _get_file_names(entries)
    roots = [resolve_image_directory(images)]
    directory = select_image_directory(list(names.values()), path, roots)
    examples, missing = [], []
    for key, name in names.items():
        try:
            image = directory.find(name)
        except ImageError as error:
            missing.append(Skipped(name, str(error)))
        else:
            examples.append(Example(entries[key]["id"], image, (), boxes=boxes.get(key, ())))
    check_missing_images(missing, len(names), directory.root)
    if not any(example.boxes for example in examples):
        raise InputError(f"{path} has no box for any of its images.")
    log_skipped(annotations.skipped + missing)
    return examples, list(dict.fromkeys(labels.values()))


def read_boxes(path: str | Path, encoding: str | None = None) -> BoxesByImage:
    """Read COCO detection results, or COCO instances.

    Returns:
        Each image's boxes by descending score. Results are keyed by `str(image_id)`. Instances are
        keyed by file name, because their ids have no meaning outside the file.
    """
    path = Path(path)
    content = parse_json(read_text(path, encoding), path)
    if is_coco(content):
        boxes = _group_boxes(content["annotations"], _read_categories(content, path), path)
        names = _get_file_names(index_coco_images(content, Annotations(path)))
        return {name: boxes.get(key, ()) for key, name in names.items()}
    if not isinstance(content, list):
        raise InputError(
            f"{path} is not COCO results JSON: a list of objects with image_id, bbox and score."
        )
    return _group_boxes(content, {}, path)


def attach_boxes(data: Dataset, path: Path, encoding: str | None) -> Dataset:
    """Return `data` with the boxes in `path`. An image without a detection gets an empty tuple."""
    boxes = read_boxes(path, encoding)
    index = ImageIndex(boxes)
    examples = [example for split in data.splits.values() for example in split]
    # One matching scheme serves all images: for "1.jpg" with the id 2, the 1 is not an id.
    by_id = {e.image: boxes[str(e.id)] for e in examples if str(e.id) in boxes}
    by_name = {e.image: entry for e in examples if (entry := index.find(e.image)) is not None}
    matched = max(by_id, by_name, key=len)
    if not matched:
        raise InputError(
            f"No box in {path} belongs to any of the images. Expected an image's id or file name "
            f"as image_id, such as {examples[0].id!r}, received {list(boxes)[:3]}.",
            parameter="boxes",
        )
    notes = list(data.notes)
    if empty_count := sum(not matched.get(example.image) for example in examples):
        notes.append(f"{empty_count:,} of {len(examples):,} images have no box in {path.name}.")
    splits = {
        name: tuple(replace(example, boxes=matched.get(example.image, ())) for example in split)
        for name, split in data.splits.items()
    }
    return replace(data, splits=splits, notes=tuple(notes))


def _get_file_names(entries: Mapping[str, dict]) -> dict[str, str]:
    return {key: normalize_file_name(e.get("file_name") or key) for key, e in entries.items()}


def _read_categories(content: dict, path: Path) -> dict[str, str]:
    try:
        ordered = sorted(content.get("categories", ()), key=lambda category: int(category["id"]))
        return {convert_to_text(category["id"]): str(category["name"]) for category in ordered}
    except TypeError, KeyError, ValueError, OverflowError:
        raise InputError(f"In {path}, each category needs an integer id and a name.") from None


def _group_boxes(entries: list, labels: Mapping[str, str], path: Path) -> BoxesByImage:
    boxes: dict[str, list[Box]] = {}
    for number, entry in enumerate(entries, 1):
        box = _parse_box(entry, labels, f"{path}, box {number}")
        image_boxes = boxes.setdefault(normalize_file_name(entry["image_id"]), [])
        if box.width and box.height and entry.get("iscrowd") not in (1, "1"):
            image_boxes.append(box)
    return {key: tuple(sorted(group, key=lambda box: -box.score)) for key, group in boxes.items()}


def _parse_box(entry: Any, labels: Mapping[str, str], location: str) -> Box:
    try:
        x, y, width, height, score = map(float, [*entry["bbox"], entry.get("score", 1)])
        is_valid = (
            math.isfinite(x + y + width + height + score)
            and min(width, height) >= 0
            and isinstance(entry["bbox"], list)
            and "image_id" in entry
        )
    except TypeError, KeyError, ValueError, OverflowError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"{location}: expected an image_id, and a bbox of [x, y, width, height] in pixels, "
            f"received {entry!r:.200}."
        )
    category = convert_to_text(entry.get("category_id"))
    if labels and category not in labels:
        raise InputError(f"{location}: the category_id {category!r} is not among the categories.")
    return Box(x, y, width, height, score, labels.get(category, category))
