"""Excel workbooks: each visible sheet is a table."""

import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfcaption.data.image_files import is_image_name
from tfcaption.data.readers.columns import Cells, select_columns
from tfcaption.data.readers.delimited import HeaderPredicate
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.table import MAX_TITLE_ROWS, Table, find_section_splits
from tfcaption.data.readers.table_records import read_table
from tfcaption.data.readers.text_file import check_size
from tfcaption.data.records import SPLIT_WORDS, Annotations
from tfcaption.data.values import convert_to_text
from tfcaption.errors import InputError

type Sheet = dict[int, Cells]  # The non-empty rows, by number.
type _Header = tuple[Cells, int]  # The column names, and the index of the first data row.

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_SAMPLE_ROWS = 5
# Excel's escapes for line breaks. Others stay: openpyxl leaves `tile_x0012_y0007` looking like one.
_ESCAPED_LINE_BREAK = re.compile(r"_x000[A-D]_", re.IGNORECASE)


def read_workbook(into: Annotations, options: ReadOptions) -> None:
    """Read every visible sheet that has an image column and a caption column."""
    sheets, hidden_titles = read_sheets(into.path)
    tables = find_sheet_tables(
        sheets,
        lambda header, sample: select_columns(header, sample, options).is_complete,
        default_header=["image", "caption"],
    )
    if sheets and not tables:
        first_row = next(iter(next(iter(sheets.values())).values()))
        header = list(map(convert_to_text, first_row.values()))
        raise select_columns(header, (), options).create_missing_error(into.path)
    # A sheet of categories, with an `id` and a `description`, yields to the sheets of images.
    named = {title: t for title, t in tables.items() if not t.select_columns(options).is_fallback}
    tables = named or tables
    splits = find_section_splits(tables)
    for title, table in tables.items():
        table.split = SPLIT_WORDS.get(title.lower()) or splits.get(title)
        read_table(table, into, options)
    if len(sheets) > 1:
        titles = (f"{title} ({t.split})" if t.split else title for title, t in tables.items())
        into.notes.append(
            f"Of the {len(sheets)} sheets of {into.path.name}, read: {', '.join(titles)}."
        )
    if hidden_titles:
        into.notes.append(
            f"Hidden sheets of {into.path.name}, not read: {', '.join(hidden_titles)}."
        )


def find_sheet_tables(
    sheets: dict[str, Sheet], is_header: HeaderPredicate, default_header: list[str]
) -> dict[str, Table]:
    """Return the tables by sheet title. The other arguments are those of `delimited.find_table`.

    A less certain way to find the header is tried only if the previous one fails on every sheet.
    """
    finders: list[Callable[[list[Cells]], _Header | None]] = [
        lambda rows: _find_header(rows, is_header, sample_count=0),
        lambda rows: _assume_header(rows[0], default_header),
        lambda rows: _find_header(rows, is_header, _SAMPLE_ROWS),
    ]
    for find_header in finders:
        headers = {title: find_header(list(sheet.values())) for title, sheet in sheets.items()}
        if tables := {
            t: _create_table(t, sheets[t], *found) for t, found in headers.items() if found
        }:
            return tables
    return {}


def read_sheets(path: Path) -> tuple[dict[str, Sheet], list[str]]:
    """Return the visible, non-empty sheets by title, and the titles of the hidden sheets."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(m.file_size for m in archive.filelist if ".xml" in m.filename))
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            sheets = openpyxl.load_workbook(file, read_only=True).worksheets
            visible = {s.title: _read_cells(s) for s in sheets if s.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell parser.
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}.") from error
    hidden_titles = [sheet.title for sheet in sheets if sheet.title not in visible]
    return {title: rows for title, rows in visible.items() if rows}, hidden_titles


def _read_cells(sheet: Any) -> Sheet:
    """Read a sheet. A merged cell gives its value to each of its rows.

    This uses openpyxl's parser directly. `iter_rows` pads each row up to its last styled cell,
    which may be in column 16,384, and a read-only sheet does not list its merged cells.
    """
    from openpyxl.worksheet._reader import WorkSheetParser

    rows: Sheet = {}
    with sheet._get_source() as source:
        parser = WorkSheetParser(source, sheet._shared_strings, data_only=True)
        for number, row in parser.parse():
            values = {cell["column"] - 1: _unescape_value(cell["value"]) for cell in row}
            if cells := {i: value for i, value in values.items() if convert_to_text(value)}:
                rows[number] = cells
    numbers = sorted(rows)
    for area in parser.merged_cells.mergeCell if parser.merged_cells else ():
        column = area.min_col - 1
        if (value := rows.get(area.min_row, {}).get(column)) is not None:
            start, end = bisect_left(numbers, area.min_row), bisect_right(numbers, area.max_row)
            for number in numbers[start:end]:
                rows[number][column] = value
    return rows


def _unescape_value(value: Any) -> Any:
    return _ESCAPED_LINE_BREAK.sub("\n", value) if isinstance(value, str) else value


def _find_header(
    rows: list[Cells], is_header: HeaderPredicate, sample_count: int
) -> _Header | None:
    for start, row in enumerate(rows[:MAX_TITLE_ROWS], 1):
        names = list(map(convert_to_text, row.values()))
        below = rows[start : start + sample_count]
        sample = [dict(enumerate(map(cells.get, row))) for cells in below]
        if not any(map(is_image_name, names)) and is_header(names, sample):
            return row, start
    return None


def _assume_header(first_row: Cells, names: list[str]) -> _Header | None:
    if len(first_row) == len(names) and is_image_name(str(next(iter(first_row.values()))).strip()):
        return dict(zip(first_row, names, strict=True)), 0
    return None


def _create_table(title: str, sheet: Sheet, names: Cells, start: int) -> Table:
    rows = [(f"sheet {title}, row {number}", cells) for number, cells in sheet.items()][start:]
    used = set(names).union(*(cells for _, cells in rows))
    header = [
        convert_to_text(names.get(i)) or (f"column {i + 1}" if i in used else "")
        for i in range(max(used) + 1)
    ]
    return Table("Excel table", header, rows)
