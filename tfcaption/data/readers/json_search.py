"""The search for records in nested JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfcaption.data.image_files import is_image_name
from tfcaption.data.readers.columns import normalize_column_name, rank_column
from tfcaption.data.readers.objects import is_object_list
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import Annotations

KEY_COLUMN = "(key)"  # The field that receives the key under which a record is stored.


class Entry(NamedTuple):
    """A record, with its location and the keys that lead to its container."""

    location: str
    section: tuple[str, ...]
    item: dict


def has_image_name(item: dict) -> bool:
    """Return whether a value of `item` is an image's file name."""
    return any(isinstance(value, str) and is_image_name(value) for value in item.values())


@dataclass
class RecordFinder:
    """Descends from the root to the outermost objects that describe an image.

    An object in a list is a record, unless it only groups a list of records. Any other object is a
    record if it has an image field or a caption field, and otherwise a container, whose keys may
    name images, splits or anything else.

    Attributes:
        format: The name of the shape that was found.
    """

    into: Annotations
    options: ReadOptions
    format: str = "JSON list"

    def iterate_entries(self, value: Any, keys: tuple[str, ...]) -> Iterator[Entry]:
        """Yield the records in `value`, which is reached from the root through `keys`."""
        if isinstance(value, list):
            yield from self._iterate_list(value, keys)
        elif not isinstance(value, dict):
            return
        elif rows := self._transpose_columns(value):
            yield from self._iterate_list(rows, keys)
        elif self._is_record(value, keys):
            item = {**value, KEY_COLUMN: keys[-1]} if keys else value
            yield Entry(f"key {'.'.join(keys)}" if keys else "entry 1", keys[:-1], item)
        elif self._is_caption_mapping(value, keys):
            self.format = "JSON captions by image"
            for name, captions in value.items():
                yield Entry(f"key {name}", keys, {"image": name, "caption": captions})
        else:
            for key, child in value.items():
                if isinstance(child, dict) or is_object_list(child):
                    yield from self.iterate_entries(child, (*keys, key))

    def _iterate_list(self, items: list, keys: tuple[str, ...]) -> Iterator[Entry]:
        kind = f"{'.'.join(keys)} entry".lstrip()
        is_keyed = bool(keys) and (is_image_name(keys[-1]) or keys[-1].isdecimal())
        for location, item in self.into.iterate_objects(items, kind):
            if is_keyed:
                yield Entry(location, keys[:-1], {**item, KEY_COLUMN: keys[-1]})
            elif nested_keys := self._find_record_lists(item):
                inherited = {k: v for k, v in item.items() if rank_column(k, "split") is not None}
                for key in nested_keys:
                    for entry in self._iterate_list(item[key], (*keys, key)):
                        location_below = f"{location}, {entry.location}"
                        yield Entry(location_below, entry.section, inherited | entry.item)
            else:
                yield Entry(location, keys, item)

    def _find_record_lists(self, item: dict) -> list[str]:
        """Return the keys of the lists of records in `item`, if it is a group of images."""
        keys = [
            key
            for key, value in item.items()
            if is_object_list(value) and self._has_image(value[0]) and self._has_caption(value[0])
        ]
        return keys if keys and not self._has_image(item) else []

    def _is_record(self, item: dict, keys: tuple[str, ...]) -> bool:
        if any(map(is_image_name, item)):
            return False
        if keys and (is_image_name(keys[-1]) or self._has_image(item)):
            return True
        has_caption = self._has_caption(item)
        if has_caption and self._has_image(item):
            return True
        # The root's `description` or `image_path` alone is that of the whole dataset.
        is_candidate = has_caption if keys else has_image_name(item)
        return is_candidate and not any(map(self._contains_images, item.values()))

    def _contains_images(self, value: Any) -> bool:
        if is_object_list(value):
            value = value[0]
        return isinstance(value, dict) and (
            self._has_image(value)
            or any(map(is_image_name, value))
            or any(map(self._contains_images, value.values()))
        )

    def _is_caption_mapping(self, item: dict, keys: tuple[str, ...]) -> bool:
        """Recognize `{"dog.jpg": "A dog."}`. At the root, the keys may also be ids or stems."""
        values = item.values()
        if not values or any(isinstance(v, dict) or is_object_list(v) for v in values):
            return False
        if any(map(is_image_name, item)) or (not keys and all(isinstance(v, list) for v in values)):
            return True
        sentence_count = sum(isinstance(v, str) and (" " in v or not v.isascii()) for v in values)
        if keys or 2 * sentence_count <= len(values):
            return False
        self.into.is_tentative = True
        return True

    def _transpose_columns(self, item: dict) -> list[dict]:
        """Return the rows of a table that is stored by column, as pandas writes it; else none."""
        if not all(isinstance(value, list | dict) for value in item.values()):
            return []
        if len(item) < 2 or len(set(map(len, item.values()))) > 1:
            return []
        columns = {
            key: value if isinstance(value, dict) else dict(enumerate(value))
            for key, value in item.items()
        }
        labels = next(iter(columns.values())).keys()
        if not labels or any(column.keys() != labels for column in columns.values()):
            return []
        first_row = {key: column[next(iter(labels))] for key, column in columns.items()}
        if any(map(is_image_name, item)) or not self._has_caption(first_row):
            return []
        if not self._has_image(first_row) and "id" not in first_row:
            return []
        return [{key: column[label] for key, column in columns.items()} for label in labels]

    def _has_image(self, item: dict) -> bool:
        return self._has_field(item, "image", self.options.image_column) or has_image_name(item)

    def _has_caption(self, item: dict) -> bool:
        return self._has_field(item, "caption", self.options.caption_column)

    def _has_field(self, item: dict, role: str, requested: str | None) -> bool:
        if requested:
            first_key = normalize_column_name(requested.split(",")[0].partition(".")[0])
            return first_key in map(normalize_column_name, item)
        return any(
            not (isinstance(v, dict) or is_object_list(v)) and rank_column(key, role) is not None
            for key, v in item.items()
        )
