"""Write each image's scores as a CSV file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfcaption.errors import InputError
from tfcaption.outputs.tables import format_cell, write_csv
from tfcaption.utils.files import OUTPUT_MARKER, check_output_path, write_output

PARAMETER = "per_image"


def check_image_scores_path(path: Path) -> None:
    """Raise `InputError` unless `write_image_scores` may write `path`."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"`{PARAMETER}` must end in .csv. Received: {path}", parameter=PARAMETER)
    check_output_path(path, PARAMETER)


def write_image_scores(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the result of `Scores.list_per_image_rows`.

    CSV has no metadata, so a last column, `generator`, holds the marker that makes it replaceable.
    """
    columns = list(rows[0])
    cells = ([*(format_cell(row, column) for column in columns), OUTPUT_MARKER] for row in rows)
    with write_output(path, PARAMETER) as temporary_path:
        write_csv(temporary_path, [*columns, "generator"], cells)
