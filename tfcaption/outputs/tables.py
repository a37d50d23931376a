"""Write records as CSV, JSON Lines or an Excel workbook, one row at a time."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfcaption.errors import InputError, OutputExistsError
from tfcaption.outputs.records import ALTERNATIVES_KEYS, Record
from tfcaption.utils.files import write_atomically
from tfcaption.utils.tables import FORMULA_PREFIXES, escape_spreadsheet_cell

TABLE_SUFFIXES = (".csv", ".jsonl", ".xlsx")
COLUMNS = (
    *("image", "caption", "score", "confidence", "finished"),
    *("keywords", *ALTERNATIVES_KEYS, "error"),
)
REQUIRED_COLUMNS = {"image", "caption", "score", "error"}
WIDE_COLUMNS = {"image": 40, "caption": 70, "error": 40} | dict.fromkeys(ALTERNATIVES_KEYS, 70)
MAX_WORKBOOK_ROWS = 2**20 - 1  # Excel's limit, less the header.
DECIMAL_PLACES = 4

type Cell = str | float | bool | None


def check_table_path(path: Path, row_count: int, overwrite: bool) -> None:
    """Raise `InputError` unless a table of `row_count` rows may be written to `path`."""
    if path.suffix.lower() not in TABLE_SUFFIXES or path.is_dir():
        raise InputError(
            f"`out` must be a file that ends in one of {', '.join(TABLE_SUFFIXES)}. "
            f"Received: {path}",
            parameter="out",
        )
    if path.suffix.lower() == ".xlsx" and row_count > MAX_WORKBOOK_ROWS:
        raise InputError(
            f"An Excel sheet holds at most {MAX_WORKBOOK_ROWS:,} rows. Received: {row_count:,}. "
            "Give `out` the suffix .csv or .jsonl.",
            parameter="out",
        )
    if path.exists(follow_symlinks=False) and not overwrite:
        raise OutputExistsError(
            f"{path} exists, so it is kept. Pass `overwrite=True` to replace it, or change `out`.",
            parameter="out",
        )


def format_image_path(image: Path, table_directory: Path) -> str:
    """Return the name by which `load_dataset` finds `image` from a table in `table_directory`.

    It is relative for an image below `table_directory`, which must be resolved, and otherwise
    absolute. It never starts with a character that a spreadsheet reads as a formula.
    """
    path = image.absolute()
    if ".." in path.parts or not path.is_relative_to(table_directory):
        path = path.parent.resolve() / path.name
    if path.is_relative_to(table_directory):
        path = path.relative_to(table_directory)
    name = path.as_posix()
    return f"./{name}" if name.startswith((*FORMULA_PREFIXES, "'", " ")) else name


def write_table(path: Path, records: Iterable[Record], keys: Iterable[str]) -> None:
    """Write `records` atomically, in the format that the suffix of `path` selects.

    Args:
        path: A path with one of `TABLE_SUFFIXES`.
        records: They are iterated once, and not kept in memory.
        keys: Every key that occurs in `records`. Each becomes a column.
    """
    present = REQUIRED_COLUMNS.union(keys)
    columns = [column for column in COLUMNS if column in present]
    rows = ([format_cell(record, column) for column in columns] for record in records)
    with write_atomically(path) as temporary_path:
        match path.suffix.lower():
            case ".csv":
                write_csv(temporary_path, columns, rows)
            case ".xlsx":
                _write_workbook(temporary_path, columns, rows)
            case _:
                _write_json_lines(temporary_path, records)


def format_cell(record: Mapping[str, Any], column: str) -> Cell:
    """Return a record's value as a spreadsheet cell: a rounded number, or text."""
    value = record.get(column)
    match value:
        case float():
            return round(value, DECIMAL_PLACES)
        case list() if column in ALTERNATIVES_KEYS:
            return "\n".join(alternative["caption"] for alternative in value)
        case list():
            return " ".join(value)
        case str():  # A file name that is not valid UTF-8 contains lone surrogates.
            return value.encode(errors="backslashreplace").decode()
    return value


def _write_json_lines(path: Path, records: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[list[Cell]]) -> None:
    """Write UTF-8 with the byte order mark that Excel needs, and with formulas escaped."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            writer.writerow(escape_spreadsheet_cell(x) if isinstance(x, str) else x for x in row)


def _write_workbook(path: Path, columns: Sequence[str], rows: Iterable[list[Cell]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("captions")
    sheet.freeze_panes = "A2"
    for index, column in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(index)].width = WIDE_COLUMNS.get(column, 12)

    def create_cell(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type = "s"  # openpyxl would store text that starts with "=" as a formula.
        if "\n" in value:
            cell.alignment = Alignment(wrap_text=True)
        return cell

    sheet.append(columns)
    for row in rows:
        sheet.append([create_cell(value) for value in row])
    workbook.save(path)
