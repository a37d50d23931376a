"""Conversion of a table with an image column and a caption column to records."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from tfcaption.data.readers.columns import (
    Cells,
    Columns,
    find_columns,
    format_columns,
)
from tfcaption.data.readers.objects import (
    REJECTION_FLAGS,
    find_rejection_flag,
)
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.table import Table, has_content
from tfcaption.data.records import Annotations
from tfcaption.data.values import convert_to_text, parse_keywords

_OTHER_IDS = ("cocoid", "imgid")
# One row of Flickr30k's results.csv lacks the delimiter between the comment number and the caption.
_NUMBER_AND_CAPTION = re.compile(r"\s*\d+\s+(\S.*)")
_LIST_OF_STRINGS = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)


def read_table(
    table: Table, into: Annotations, options: ReadOptions, columns: Columns | None = None
) -> None:
    """Add a record for each row of `table`. `columns` defaults to `table.select_columns`."""
    columns = columns or table.select_columns(options)
    columns.check_unambiguous(into.path)
    parser = _RowParser(table, columns, into)
    into.format = table.format
    _note_unused_columns(columns, parser.list_used_columns(), into)
    for location, cells in table.iterate_rows(columns.captions[-1], into):
        parser.add_row(location, cells)


class _RowParser:
    """Finds a table's optional columns once, and converts its rows to records."""

    def __init__(self, table: Table, columns: Columns, into: Annotations) -> None:
        self.into = into
        self.default_split = table.split
        [self.image_column] = columns.images
        self.is_image_nested = self.image_column in table.nested
        self.caption_order = {column: position for position, column in enumerate(columns.captions)}
        self.first_caption_column = columns.captions[0]
        names = {i: name for i, name in enumerate(table.header) if i not in table.nested}
        self.keyword_columns = find_columns(names, "keywords")
        self.flag_columns = {name: i for i, name in names.items() if name in REJECTION_FLAGS}
        roles = ("id", *_OTHER_IDS, "split", "group", "comment_number")
        self.role_columns = {r: found[0] for r in roles if (found := find_columns(names, r))}
        if self.first_caption_column in table.nested:
            leaves = {i: table.header[i].rpartition(".")[2] for i in sorted(table.nested)}
            if split_columns := find_columns(leaves, "split"):
                self.role_columns.setdefault("split", split_columns[0])

    def list_used_columns(self) -> set[int]:
        optional = (*self.keyword_columns, *self.flag_columns.values(), *self.role_columns.values())
        return {self.image_column, *self.caption_order, *optional}

    def add_row(self, location: str, cells: Cells) -> None:
        if self.flag_columns:
            flags = {name: cells.get(i) for name, i in self.flag_columns.items()}
            if flag := find_rejection_flag(flags):
                return self.into.skip_entry(location, f"marked {flag}")
        values = {role: _get_scalar(cells.get(i)) for role, i in self.role_columns.items()}
        number = values.get("comment_number")
        if number and (match := _NUMBER_AND_CAPTION.fullmatch(str(number))):
            cells[self.first_caption_column] = cells.get(self.first_caption_column) or match[1]
        captions = self._collect_captions(cells)
        images = parse_list_cell(cells.get(self.image_column)) or [None]
        if len(images) > 1:
            if len(captions) > 1 or self.is_image_nested:
                reason = "several images, which cannot be paired with captions"
                return self.into.skip_entry(location, reason)
            # Views of one subject share its caption, and stay in one split.
            values = {"split": values.get("split"), "group": values.get("group") or images[0]}
        split = values.get("split")
        if split is None or not convert_to_text(split):
            split = self.default_split
        for image in images:
            self.into.add_captions(
                location,
                image,
                captions,
                id=values.get("id"),
                split=split,
                keywords=self.keyword_columns and parse_keyword_cells(cells, self.keyword_columns),
                group=values.get("group"),
                other_ids=values and {key: values.get(key) for key in _OTHER_IDS},
            )

    def _collect_captions(self, cells: Cells) -> list[Any]:
        if len(self.caption_order) == 1:
            return parse_list_cell(cells.get(self.first_caption_column))
        # Among several caption columns, an empty cell is not an error.
        filled = (i for i, cell in cells.items() if i in self.caption_order and has_content(cell))
        columns = sorted(filled, key=self.caption_order.__getitem__)
        return [caption for i in columns for caption in parse_list_cell(cells[i])]


def parse_list_cell(cell: Any) -> list[Any]:
    """Return the items of a list, also of one that pandas wrote as text; else `[cell]`."""
    if isinstance(cell, str) and "[" in cell and _LIST_OF_STRINGS.fullmatch(cell):
        try:
            cell = json.loads(cell) if "\\u" in cell else ast.literal_eval(cell.strip())
        except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
            return [cell]
    return cell if isinstance(cell, list) else [cell]


def parse_keyword_cells(cells: Cells, columns: Sequence[int]) -> list[str]:
    """Return the distinct keywords in `columns` of one row."""
    keywords: list[str] = []
    for cell in map(cells.get, columns):
        items = parse_list_cell(cell)
        keywords += parse_keywords(cell if items == [cell] else items)
    return list(dict.fromkeys(keywords))


def _get_scalar(cell: Any) -> Any:
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def _note_unused_columns(columns: Columns, used: Collection[int], into: Annotations) -> None:
    header = columns.header
    if unused := [name for i, name in enumerate(header) if name and i not in used]:
        into.notes.append(
            f"In {into.path.name}, the image is named by {header[columns.images[0]]}, and the "
            f"captions come from {format_columns([header[i] for i in columns.captions])}. "
            f"Not used: {format_columns(unused)}."
        )
