"""Karpathy's `dataset_coco.json`, `dataset_flickr8k.json` and `dataset_flickr30k.json`."""

from typing import Any

from tfcaption.data.readers.objects import get_values
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import Annotations
from tfcaption.data.values import convert_to_text


def is_karpathy(content: Any) -> bool:
    """Return whether `content` has a list `images` whose entries have `sentences`."""
    images = content.get("images") if isinstance(content, dict) else None
    return isinstance(images, list) and any(
        isinstance(image, dict) and "sentences" in image for image in images[:100]
    )


def read_karpathy(content: dict, into: Annotations, options: ReadOptions) -> None:
    """Add a record for each entry of `content["images"]`."""
    into.format = "Karpathy JSON"
    options = options.remove_path_prefix("images").remove_path_prefix("sentences")
    images = list(into.iterate_objects(content["images"], "images entry"))
    paths = options.caption_column.split(",") if options.caption_column else []
    name_path = options.image_column or "filename"
    for path in paths:
        if not any(get_values(image, f"sentences.{path}") for _, image in images):
            raise options.create_missing_field_error(into.path, "caption_column", path)
    if options.image_column and not any(get_values(image, name_path) for _, image in images):
        raise options.create_missing_field_error(into.path, "image_column", name_path)
    for location, image in images:
        directory = convert_to_text(image.get("filepath"))
        name = convert_to_text(next(iter(get_values(image, name_path)), None))
        sentences = get_values(image, "sentences")
        if paths:
            captions = [_get_text(sentence, path) for sentence in sentences for path in paths]
        else:
            captions = [_get_text(s, "raw") or _get_text(s, "tokens") for s in sentences]
        into.add_captions(
            location,
            f"{directory}/{name}" if directory and name else name,
            captions,
            id=image.get("cocoid"),
            split=image.get("split"),
            keywords=image.get("keywords"),
            group=image.get("group"),
            other_ids={"imgid": image.get("imgid")},  # Only the entry's index in this file.
        )


def _get_text(sentence: Any, path: str) -> Any:
    """Return the field `path` of a sentence, with a list of tokens joined by spaces."""
    if not isinstance(sentence, dict):
        return sentence
    values = get_values(sentence, path)
    return values[0] if len(values) == 1 else " ".join(map(str, values))
