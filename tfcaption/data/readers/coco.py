"""COCO captions, and files of that shape: VizWiz, AI Challenger's references, the keyword paper."""

from typing import Any

from tfcaption.data.readers.objects import find_rejection_flag, get_values, is_object_list
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import Annotations, NotCaptionsError
from tfcaption.data.values import convert_to_text
from tfcaption.errors import InputError


def is_coco(content: Any, list_key: str = "annotations") -> bool:
    """Return whether `content` has the lists `images` and `list_key`."""
    return isinstance(content, dict) and all(
        isinstance(content.get(key), list) for key in ("images", list_key)
    )


def find_caption_list_key(content: Any) -> str | None:
    """Return the key of the list of captions that refer to `images` by id, if there is one."""
    if is_coco(content):
        return "annotations"
    if is_coco(content, "images") and is_object_list(content["images"]):
        for key, value in content.items():
            if key != "images" and is_object_list(value) and "image_id" in value[0]:
                return key
    return None


def index_coco_images(content: dict, into: Annotations) -> dict[str, dict]:
    """Return the entries of `images`, keyed by their id as text."""
    images: dict[str, dict] = {}
    for location, image in into.iterate_objects(content["images"], "images entry"):
        key = convert_to_text(image.get("id"))
        if not key:
            into.skip_entry(location, "no id")
        elif images.setdefault(key, image).get("file_name") != image.get("file_name"):
            raise InputError(
                f"In {into.path}, the image id {key} is used for both "
                f"{images[key].get('file_name')} and {image.get('file_name')}."
            )
    return images


def read_coco(content: dict, list_key: str, into: Annotations, options: ReadOptions) -> None:
    """Join the captions in `content[list_key]` to `content["images"]`."""
    into.format = "COCO captions"
    options = options.remove_path_prefix(list_key).remove_path_prefix("images")
    images = index_coco_images(content, into)
    annotations = list(into.iterate_objects(content[list_key], "annotation"))
    paths = options.caption_column.split(",") if options.caption_column else []
    captions: dict[str, list[Any]] = {key: [] for key in images}
    found_paths: set[str] = set()
    for location, annotation in annotations:
        default_path = "caption" if "caption" in annotation else "description"
        values = {path: get_values(annotation, path) for path in paths or [default_path]}
        found_paths.update(path for path in values if values[path])
        key = convert_to_text(annotation.get("image_id"))
        if flag := find_rejection_flag(annotation):
            into.skip_entry(location, f"marked {flag}")
        elif key in captions:
            captions[key] += [value for found in values.values() for value in found] or [None]
        else:
            into.skip_entry(location, "its image_id is not among the images")
    if missing_paths := [path for path in paths if path not in found_paths]:
        raise options.create_missing_field_error(into.path, "caption_column", missing_paths[0])
    if not found_paths:
        raise NotCaptionsError(
            f'No annotation in {into.path} has a "caption" or a "description". Set '
            "`caption_column` for another key. COCO's captions are in captions_*.json; "
            "instances_*.json holds boxes."
        )
    names = {
        key: next(iter(get_values(image, options.image_column or "file_name")), None)
        for key, image in images.items()
    }
    if options.image_column and not any(names.values()):
        raise options.create_missing_field_error(into.path, "image_column", options.image_column)
    for key, image in images.items():
        into.add_captions(
            f"image {key}",
            names[key] or key,
            captions[key],
            id=image["id"],
            split=image.get("split"),
            keywords=image.get("keywords"),
            group=image.get("group"),
        )
