"""Tables that give keywords for the images of a batch."""

from collections.abc import Sequence
from pathlib import Path

from tfcaption.data.readers.columns import Cells, find_columns, select_columns
from tfcaption.data.readers.delimited import find_table
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.table import Table
from tfcaption.data.readers.table_records import parse_keyword_cells
from tfcaption.data.readers.text_file import check_encoding, read_text
from tfcaption.data.readers.workbook import WORKBOOK_SUFFIXES, find_sheet_tables, read_sheets
from tfcaption.data.records import Annotations
from tfcaption.data.values import normalize_file_name
from tfcaption.errors import InputError

_DEFAULT_HEADER = ["image", "keywords"]


def read_keyword_table(
    path: str | Path, encoding: str | None = None
) -> dict[str, list[tuple[str, ...]]]:
    """Read a CSV, TSV or xlsx table with an image column and a keyword column.

    Args:
        path: The table.
        encoding: The encoding of a text file that has no byte order mark. Defaults to UTF-8.

    Returns:
        For each image name, the keywords of each of its rows. An empty cell gives an empty tuple.
    """
    check_encoding(encoding)
    annotations = Annotations(Path(path))
    keywords: dict[str, list[tuple[str, ...]]] = {}
    for table in _read_tables(annotations.path, encoding):
        image_columns = table.select_columns(ReadOptions()).images
        keyword_columns = find_columns(dict(enumerate(table.header)), "keywords")
        if not image_columns or not keyword_columns:
            continue
        for location, cells in table.iterate_rows(keyword_columns[-1], annotations):
            if name := normalize_file_name(cells.get(image_columns[0])):
                row_keywords = tuple(parse_keyword_cells(cells, keyword_columns))
                keywords.setdefault(name, []).append(row_keywords)
            else:
                annotations.skip_entry(location, "no image name")
    if annotations.skipped:
        raise InputError(f"{annotations.skipped[0].item}: {annotations.skipped[0].reason}.")
    if not keywords:
        raise InputError(f"Expected rows in {path} below a header such as: image,keywords")
    return keywords


def _read_tables(path: Path, encoding: str | None) -> list[Table]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        ReadOptions(encoding).reject_options(path, "Excel workbook", "encoding")
        sheets, _ = read_sheets(path)
        return list(find_sheet_tables(sheets, _is_header, _DEFAULT_HEADER).values())
    table = find_table(read_text(path, encoding).split("\n"), _is_header, _DEFAULT_HEADER)
    return [table] if table else []


def _is_header(header: Sequence[str], sample: Sequence[Cells]) -> bool:
    has_keywords = find_columns(dict(enumerate(header)), "keywords")
    return bool(has_keywords and select_columns(header, sample, ReadOptions()).images)
