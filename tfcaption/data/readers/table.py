"""`Table`: the common form of delimited text, worksheets and JSON objects."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tfcaption.data.readers.columns import (
    Cells,
    Columns,
    select_columns,
)
from tfcaption.data.readers.objects import (
    flatten_object,
    get_values,
)
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import Annotations
from tfcaption.data.splits.declared import find_split_in_name
from tfcaption.data.values import convert_to_text

type Row = tuple[str, Cells]  # The location, such as "line 7", and the cells.

MAX_TITLE_ROWS = 30  # The header must be among so many first rows.
SAMPLE_ROWS = 100


@dataclass
class Table:
    """A header and rows, from delimited text, a worksheet or JSON objects.

    Attributes:
        separator: Rejoins a last cell that contains the delimiter but was not quoted.
        nested: The indices of the columns whose names are dotted paths into nested objects.
        split: The split of the rows that state none.
    """

    format: str
    header: list[str]
    rows: Iterable[Row]
    separator: str | None = None
    nested: Collection[int] = ()
    split: str | None = None

    def select_columns(self, options: ReadOptions) -> Columns:
        """Select the image and the caption columns, without consuming any row."""
        rows = iter(self.rows)
        sample = list(islice(rows, SAMPLE_ROWS))
        self.rows = chain(sample, rows)
        return select_columns(self.header, [cells for _, cells in sample], options, self.nested)

    def iterate_rows(self, text_column: int, into: Annotations) -> Iterator[Row]:
        """Yield the rows with data. A last `text_column` may contain unquoted delimiters."""
        width = len(self.header)
        separator = self.separator if text_column == width - 1 else None
        joined_locations = []
        for location, cells in self.rows:
            if not any(map(has_content, cells.values())) or self._is_repeated_header(cells):
                continue
            while len(cells) > width and not convert_to_text(cells[len(cells) - 1]):
                del cells[len(cells) - 1]
            if len(cells) > width:
                if not separator:
                    reason = (
                        "more cells than the header has; quote text that contains the delimiter"
                    )
                    into.skip_entry(location, reason)
                    continue
                joined_locations.append(location)
                cells[text_column] = separator.join(list(cells.values())[text_column:])
            yield location, cells
        if joined_locations:
            into.notes.append(
                f"Rows of {into.path.name} whose extra cells were read as part of the last column: "
                f"{len(joined_locations):,}, first at {joined_locations[0]}."
            )

    def _is_repeated_header(self, cells: Cells) -> bool:
        """Concatenated files repeat the header."""
        index, first = next(iter(cells.items()))
        return (
            index < len(self.header)
            and str(first).strip() == self.header[index]
            and list(filter(None, map(convert_to_text, cells.values())))
            == list(filter(None, self.header))
        )


def create_object_table(
    format: str, objects: Iterable[tuple[str, dict]], options: ReadOptions
) -> Table:
    """Flatten `(location, object)` pairs to rows, with a column for each key and nested path."""
    requested_paths = [
        path.strip()
        for paths in (options.image_column, options.caption_column)
        for path in (paths or "").split(",")
        if "." in path
    ]
    indices: dict[str, int] = {}
    nested, rows = set(), []
    for location, item in objects:
        fields, nested_fields = flatten_object(item)
        nested_fields |= {
            path: found for path in requested_paths if (found := get_values(item, path))
        }
        cells = {indices.setdefault(key, len(indices)): value for key, value in fields.items()}
        for path, values in nested_fields.items():
            nested.add(index := indices.setdefault(path, len(indices)))
            cells[index] = values
        rows.append((location, cells))
    return Table(format, list(indices), rows, nested=nested)


def find_section_splits(names: Collection[str]) -> dict[str, str | None]:
    """Map the titles of sheets, or the keys above JSON records, to the splits that they name.

    They name splits only if there are several and one is held out: `train` may be a class.
    """
    splits = {name: find_split_in_name(name) for name in names}
    return splits if len(splits) > 1 and {"val", "test"} & set(splits.values()) else {}


def has_content(cell: Any) -> bool:
    """Return whether a cell is a non-empty list, or a value other than a missing one."""
    return bool(cell if isinstance(cell, list) else convert_to_text(cell))
