"""Parsing of CSV, TSV and other delimited text to a `Table`."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from tfcaption.data.image_files import IMAGE_SUFFIXES, is_image_name
from tfcaption.data.readers.columns import Cells
from tfcaption.data.readers.table import MAX_TITLE_ROWS, Row, Table

# Decides whether names are the header, given the rows below them, which may be withheld.
type HeaderPredicate = Callable[[Sequence[str], Sequence[Cells]], bool]

_DELIMITERS = "\t,;|，"
_SAMPLE_LINES = 5
_IMAGE_CELL = re.compile(
    rf'({"|".join(map(re.escape, IMAGE_SUFFIXES))})"?\s*([{_DELIMITERS}]|$)', re.IGNORECASE
)
# Exports put an apostrophe before text that a spreadsheet would evaluate as a formula.
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@]")
_QUOTED_CELL = re.compile(r'^\s*"([^"]*)"\s*$')


def find_table(
    lines: list[str], is_header: HeaderPredicate, default_header: list[str]
) -> Table | None:
    """Find the delimiter and the header, which may be below a title.

    Args:
        lines: The lines of the file.
        is_header: Tried on the names alone first, and last with the rows below them.
        default_header: The names for two columns without a header, if the first contains image
            file names.
    """
    return (
        _find_table_with_header(lines, is_header, sample_count=0)
        or _find_table_without_header(lines, default_header)
        or _find_table_with_header(lines, is_header, _SAMPLE_LINES)
    )


def guess_header(lines: list[str]) -> list[str]:
    """Return the first row near the top that has several cells, for an error message."""
    rows = (_split_line(line, delimiter) for line in lines[:5] for delimiter in _DELIMITERS)
    return next((row for row in rows if sum(map(bool, row)) > 1), [])


def _find_table_with_header(
    lines: list[str], is_header: HeaderPredicate, sample_count: int
) -> Table | None:
    for start, line in enumerate(lines[:MAX_TITLE_ROWS], 1):
        for delimiter in _DELIMITERS:
            header = [cell.strip() for cell in _split_line(line.rstrip(f" {delimiter}"), delimiter)]
            if len(header) < 2 or any(map(is_image_name, header)):
                continue
            below = (_split_line(row, delimiter) for row in lines[start : start + sample_count])
            if is_header(header, [dict(enumerate(row[: len(header)])) for row in below]):
                return _create_table(lines, start, delimiter, header, line)
    return None


def _find_table_without_header(lines: list[str], header: list[str]) -> Table | None:
    first = next((line for line in lines if line.strip()), "")
    for delimiter in _DELIMITERS:
        name, *others = _split_line(first, delimiter) or [""]
        if others and is_image_name(name.strip()):
            widths = (len(_split_line(line, delimiter)) for line in [first, *lines[:200]] if line)
            if min(widths) <= 2:
                return _create_table(lines, 0, delimiter, header, header_line="")
    return None


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _create_table(
    lines: list[str], start: int, delimiter: str, header: list[str], header_line: str
) -> Table:
    # Flickr30k has a space after each bar, but its quotation marks belong to the captions.
    skip_initial_space = f"{delimiter} " in header_line and delimiter != "|"
    separator = None
    if delimiter in ",;，":
        separator = f"{delimiter} " if skip_initial_space else delimiter
    format = "TSV table" if delimiter == "\t" else "CSV table"
    return Table(
        format, header, _parse_rows(lines, start, delimiter, skip_initial_space), separator
    )


def _parse_rows(
    lines: list[str], start: int, delimiter: str, skip_initial_space: bool
) -> Iterator[Row]:
    """Parse as CSV, but split a line literally if its quotation marks are not valid CSV."""
    while start < len(lines):
        cells, line_count = lines[start].split(delimiter), 1
        if '"' in lines[start]:
            if parsed := _parse_quoted_row(lines, start, delimiter, skip_initial_space):
                cells, line_count = parsed
            else:
                cells = [_QUOTED_CELL.sub(r"\1", cell) for cell in cells]
        if skip_initial_space:
            cells = [cell.lstrip(" ") for cell in cells]
        if "'" in lines[start] or line_count > 1:
            cells = [cell[1:] if _ESCAPED_FORMULA.match(cell) else cell for cell in cells]
        yield f"line {start + 1}", dict(enumerate(cells))
        start += line_count


def _parse_quoted_row(
    lines: list[str], start: int, delimiter: str, skip_initial_space: bool
) -> tuple[list[str], int] | None:
    """Return the cells and the line count of the CSV row at `start`, or `None` if it is invalid."""

    def iterate_lines() -> Iterator[str]:
        yield lines[start] + "\n"
        has_image_name = _IMAGE_CELL.search(lines[start])
        for index in range(start + 1, len(lines)):
            # A stray quotation mark must not consume later rows, which have image names too.
            if has_image_name and _IMAGE_CELL.search(lines[index]):
                return
            yield lines[index] + "\n"

    reader = csv.reader(
        iterate_lines(), delimiter=delimiter, skipinitialspace=skip_initial_space, strict=True
    )
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
