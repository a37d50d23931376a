"""The object classes annotated in each image, from COCO instances JSON, for CHAIR."""

from collections.abc import Mapping
from pathlib import Path

from tfcaption.data.image_index import parse_coco_number
from tfcaption.data.readers.coco import index_coco_images, is_coco
from tfcaption.data.readers.text_file import parse_json, read_text
from tfcaption.data.records import Annotations, Record
from tfcaption.data.values import convert_to_text, normalize_file_name
from tfcaption.errors import InputError
from tfcaption.evaluation.chair_synonyms import SYNONYMS
from tfcaption.evaluation.matching import Id, format_count, format_ids
from tfcaption.evaluation.reference_index import ReferenceMatcher


def read_objects(
    path: Path, image_names: Mapping[Id, Id | Path]
) -> tuple[dict[Id, set[str]], set[str]]:
    """Read the classes of the given images. Crowd annotations count.

    Args:
        path: The instances file.
        image_names: By image id, the file name or id by which the file lists that image.

    Returns:
        Each image's classes by image id, and the COCO classes among the file's categories.

    Raises:
        InputError: If the file is not COCO instances, or lacks one of the images.
    """
    path = path.expanduser()
    content = parse_json(read_text(path), path)
    if not is_coco(content) or not content.get("categories"):
        raise InputError(
            f'`objects` must be COCO instances JSON, with "images", "annotations" and '
            f'"categories". Received: {path}.',
            parameter="objects",
        )
    images = index_coco_images(content, Annotations(path))
    classes_by_key, classes = _group_classes(content, path)
    records = {
        key: Record(key, normalize_file_name(image.get("file_name") or key), ())
        for key, image in images.items()
    }
    names = {image_id: normalize_file_name(name) for image_id, name in image_names.items()}
    matcher = ReferenceMatcher(list(records.values()), names.values(), split=None)
    objects, missing = {}, []
    for image_id, name in names.items():
        if record := matcher.find_record(name) or _find_renamed_image(records, name):
            objects[image_id] = classes_by_key.get(str(record.id), set())
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"`objects` must list every scored image. {path} lacks "
            f"{format_count(len(missing), 'image')}: {format_ids(missing)}.",
            parameter="objects",
        )
    return objects, classes


def _find_renamed_image(records: Mapping[str, Record], name: str) -> Record | None:
    """Match `COCO_val2014_000000000042.jpg` with `000000000042.jpg`, its name in COCO 2017."""
    record = records.get(parse_coco_number(name) or "")
    return record if record and parse_coco_number(record.file_name) == record.id else None


def _group_classes(content: dict, path: Path) -> tuple[dict[str, set[str]], set[str]]:
    """Return the class names by image id, and the COCO classes among the categories."""
    classes_by_key: dict[str, set[str]] = {}
    try:
        names = {
            convert_to_text(category["id"]): category["name"].lower().replace("_", " ")
            for category in content["categories"]
        }
        for annotation in content["annotations"]:
            name = names[convert_to_text(annotation["category_id"])]
            classes_by_key.setdefault(convert_to_text(annotation["image_id"]), set()).add(name)
    except (TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"In {path}, each category needs an id and a name, and each annotation an image_id "
            f"and a listed category_id. Received: {type(error).__name__} {error}.",
            parameter="objects",
        ) from None
    if not (classes := SYNONYMS.keys() & names.values()):
        raise InputError(
            "`objects` must have categories among COCO's 80 classes, such as 'person' or 'dog'. "
            f"Received: {format_ids(names.values())}.",
            parameter="objects",
        )
    return classes_by_key, classes
