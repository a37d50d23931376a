"""JSON and JSON Lines of any shape: the records are found by descending from the root."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from tfcaption.data.readers.columns import (
    Columns,
    format_columns,
)
from tfcaption.data.readers.json_search import KEY_COLUMN, Entry, RecordFinder, has_image_name
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.table import Row, Table, create_object_table, find_section_splits
from tfcaption.data.readers.table_records import read_table
from tfcaption.data.records import Annotations, NotCaptionsError
from tfcaption.data.values import convert_to_text
from tfcaption.errors import InputError

_KEY_RANK = 2  # The `image_rank` of records that only their keys may name.
_AI_CHALLENGER_KEYS = {"url", "image_id", "caption"}


class _Group(NamedTuple):
    """Entries of one shape, as a table with one row for each."""

    entries: list[Entry]
    table: Table
    rows: list[Row]
    columns: Columns

    @property
    def image_rank(self) -> int:
        """0 if a field names the images; 1 if only one such as `id` may, as in `categories`."""
        if not self.columns.is_fallback:
            return 0
        return _KEY_RANK if self.table.header[self.columns.images[0]] == KEY_COLUMN else 1


def read_json_lines(lines: list[str], into: Annotations, options: ReadOptions) -> None:
    """Read one record from each line."""
    objects = []
    for number, line in enumerate(lines, 1):
        try:
            item = json.loads(line.strip().removesuffix(",") or "{}", strict=False)
        except ValueError, RecursionError:
            item = None
        if isinstance(item, dict):
            objects.append((f"line {number}", item))
        else:
            into.skip_entry(f"line {number}", "not a valid JSON object")
    if not any(item for _, item in objects):
        raise InputError(f"Expected one JSON object on each line of {into.path}.")
    read_table(create_object_table("JSON lines", objects, options), into, options)


def read_json_records(content: Any, into: Annotations, options: ReadOptions) -> None:
    """Read the records that `RecordFinder` finds in `content`."""
    content, options = _select_section(content, options)
    finder = RecordFinder(into, options)
    entries = list(finder.iterate_entries(content, ()))
    if not entries and isinstance(content, dict) and content:
        entries = [Entry("the root object", (), content)]
    if not entries:
        raise NotCaptionsError(f"{into.path} is JSON that contains no objects.")
    groups = [_create_group(group, finder.format, options) for group in _group_entries(entries)]
    usable = [group for group in groups if group.columns.is_complete]
    if not usable:
        largest = max(groups, key=lambda group: len(group.entries))
        raise largest.columns.create_missing_error(into.path)
    best_rank = min(group.image_rank for group in usable)
    usable = [group for group in usable if group.image_rank == best_rank]
    into.is_tentative |= best_rank == _KEY_RANK
    splits = find_section_splits({key for g in usable for e in g.entries for key in e.section})
    _check_sections_disjoint(usable, into)
    for group in usable:
        rows_by_split: dict[str | None, list[Row]] = {}
        for row, entry in zip(group.rows, group.entries, strict=True):
            split = next(filter(None, map(splits.get, entry.section)), None)
            rows_by_split.setdefault(split, []).append(row)
        for split, rows in rows_by_split.items():
            read_table(replace(group.table, rows=rows, split=split), into, options, group.columns)


def _select_section(content: Any, options: ReadOptions) -> tuple[Any, ReadOptions]:
    """Descend along the leading keys of `caption_column` that are above the records."""
    while isinstance(content, dict) and options.caption_column:
        key, _, remainder = options.caption_column.partition(".")
        if (
            has_image_name(content)
            or not remainder
            or not isinstance(content.get(key), list | dict)
        ):
            break
        content, options = content[key], options.remove_path_prefix(key)
    return content, options


def _group_entries(entries: list[Entry]) -> list[list[Entry]]:
    """Group the sections whose first records have the same keys, which makes them one table."""
    signatures: dict[tuple[str, ...], frozenset[str]] = {}
    groups: dict[frozenset[str], list[Entry]] = {}
    for entry in entries:
        if entry.section not in signatures:
            signatures[entry.section] = frozenset(entry.item)
        groups.setdefault(signatures[entry.section], []).append(entry)
    return list(groups.values())


def _create_group(entries: list[Entry], format: str, options: ReadOptions) -> _Group:
    table = create_object_table(format, ((e.location, e.item) for e in entries), options)
    if set(table.header) == _AI_CHALLENGER_KEYS:
        table.format, table.header[table.header.index("url")] = "AI Challenger", ""
    return _Group(entries, table, list(table.rows), table.select_columns(options))


def _check_sections_disjoint(groups: list[_Group], into: Annotations) -> None:
    """Refuse to merge sections such as `references` and `predictions`, which share their images."""
    sections_by_image: dict[str, set[tuple[str, ...]]] = {}
    for group in groups:
        for (_, cells), entry in zip(group.rows, group.entries, strict=True):
            if image := convert_to_text(cells.get(group.columns.images[0])):
                sections_by_image.setdefault(image, set()).add(entry.section)
    shared = [sections for sections in sections_by_image.values() if len(sections) > 1]
    if 2 * len(shared) > len(sections_by_image):
        names = sorted(".".join(section) for section in shared[0])
        raise InputError(
            f"In {into.path}, the same images have captions under several keys: "
            f"{format_columns(names)}. Select one, as in `caption_column={names[0]}.caption`.",
            parameter="caption_column",
        )
