"""Tables as Markdown, LaTeX or CSV. Text cells are escaped, so that they are never markup."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tfcaption.errors import InputError

TABLE_FORMATS = ("markdown", "latex", "csv")
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# An underscore between two letters or digits is not emphasis in CommonMark.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[<|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#>+-]")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be arguments of the preceding `\\`.
        "[": "{[}",
        "*": "{*}",
        "Δ": r"$\Delta$",
        "β": r"$\beta$",
    }
)


@dataclass(frozen=True)
class Estimate:
    """A numeric cell. CSV gives the interval's bounds and the deviation their own columns.

    Attributes:
        value: The point estimate.
        interval: The lower and upper bounds of its confidence interval.
        deviation: Its standard deviation.
        signed: Whether positive numbers get a plus sign, as differences do.
        scale: The factor applied to every number. Scores are printed ×100.
    """

    value: float
    interval: Sequence[float] | None = None
    deviation: float | None = None
    signed: bool = False
    scale: float = 100


class Bold(str):
    """A text cell set in bold, in the formats that have bold."""


type Cell = str | int | Estimate | None


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[Cell]], format: str = "markdown"
) -> str:
    """Return a table without a trailing newline.

    Args:
        header: The column titles.
        rows: One cell for each column. `None` is a missing value.
        format: One of `TABLE_FORMATS`. The LaTeX table needs the `booktabs` package.

    >>> print(format_table(["System", "CIDEr-D"], [["a|b", Estimate(0.5, deviation=0.01)]]))
    | System | CIDEr-D |
    | --- | --- |
    | a\\|b | 50.0 ± 1.0 |
    """
    if format not in TABLE_FORMATS:
        raise InputError(
            f"`format` must be one of {', '.join(TABLE_FORMATS)}. Received: {format!r}",
            parameter="format",
        )
    formatters = {"markdown": _format_markdown, "latex": _format_latex, "csv": _format_csv}
    return formatters[format](header, list(rows))


def escape_spreadsheet_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    Such text gets one even after apostrophes of its own, so that a reader can always remove one.
    """
    return f"'{text}" if text.lstrip("'").startswith(FORMULA_PREFIXES) else text


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its Markdown and HTML syntax escaped."""
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX's special characters escaped."""
    return " ".join(text.split()).translate(LATEX_ESCAPES)


def _format_estimate(cell: Estimate, plus_minus: str, format_number: Callable[[str], str]) -> str:
    def format_value(value: float) -> str:
        return format_number(format(cell.scale * value, "+.1f" if cell.signed else ".1f"))

    text = format_value(cell.value)
    if cell.interval is not None:
        text += f" [{', '.join(map(format_value, cell.interval))}]"
    if cell.deviation is not None:
        text += f" {plus_minus} {cell.scale * cell.deviation:.1f}"
    return text


def _format_markdown(header: Sequence[str], rows: list[Sequence[Cell]]) -> str:
    def format_cell(cell: Cell) -> str:
        match cell:
            case None:
                return "–"
            case Estimate():
                return _format_estimate(cell, "±", str)
            case Bold():
                return f"**{escape_markdown(cell)}**"
        return escape_markdown(str(cell))

    lines = [list(map(format_cell, row)) for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_latex(header: Sequence[str], rows: list[Sequence[Cell]]) -> str:
    def format_cell(cell: Cell) -> str:
        match cell:
            case None:
                return "--"
            case Estimate():
                return _format_estimate(cell, r"$\pm$", "${}$".format if cell.signed else str)
            case Bold():
                return rf"\textbf{{{escape_latex(cell)}}}"
        return escape_latex(str(cell))

    alignment = "".join(
        "l" if any(isinstance(row[index], str) for row in rows) else "r"
        for index in range(len(header))
    )
    titles, *body = (" & ".join(map(format_cell, row)) + r" \\" for row in (header, *rows))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", titles, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _format_csv(header: Sequence[str], rows: list[Sequence[Cell]]) -> str:
    columns = []
    for index, title in enumerate(header):
        cells = [_split_csv_cell(row[index]) for row in rows]
        for suffix in ("", " low", " high", " std"):
            if not suffix or any(suffix in cell for cell in cells):
                values = (cell.get(suffix, "") for cell in cells)
                columns.append([escape_spreadsheet_cell(title + suffix), *values])
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(zip(*columns, strict=True))
    return buffer.getvalue().removesuffix("\n")


def _split_csv_cell(cell: Cell) -> dict[str, str]:
    """Return a cell's CSV fields, by the suffix of their column's title."""
    match cell:
        case None:
            return {}
        case str():
            return {"": escape_spreadsheet_cell(cell)}
        case int():
            return {"": str(cell)}
    low, high = cell.interval or (None, None)
    values = {"": cell.value, " low": low, " high": high, " std": cell.deviation}
    return {
        suffix: f"{cell.scale * value:.3f}" for suffix, value in values.items() if value is not None
    }
