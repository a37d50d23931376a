"""Measuring, wrapping and directing text in any script."""

import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from icu4py.breakers import LineBreaker
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from tfcaption.plots.fonts import select_font_families

POINTS_PER_INCH = 72


def get_text_style(text: str) -> dict[str, Any]:
    """Return the `Text` properties that draw any part of `text` literally, never as mathtext."""
    return {"fontfamily": select_font_families(text), "parse_math": False, "usetex": False}


@contextmanager
def ignore_missing_glyphs() -> Iterator[None]:
    """Suppress matplotlib's warning for each glyph; `select_font_families` warns once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")
        yield


def is_right_to_left(text: str) -> bool:
    """Return whether most words of `text` that have a direction are right-to-left.

    Unicode's default, the first letter, fails on an Arabic caption that starts with a brand name.
    """
    balance = 0
    for word in text.split():
        directions = set(map(unicodedata.bidirectional, word))
        balance += bool(directions & {"R", "AL"}) - ("L" in directions)
    return balance > 0


def measure_text_width(text: str, font_size: float, style: dict[str, Any]) -> float:
    """Return the width in inches of `text`, shaped in the fonts of `style`."""
    font = FontProperties(family=style["fontfamily"], size=font_size)
    with ignore_missing_glyphs():
        width, _, _ = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    return width / POINTS_PER_INCH


def fit_font_size(text: str, width: float, font_size: float, style: dict[str, Any]) -> float:
    """Return `font_size`, or the smaller size at which `text` fits in `width` inches."""
    return font_size * min(1, width / max(measure_text_width(text, font_size, style), 1e-6))


def wrap_text(text: str, width: float, font_size: float, style: dict[str, Any]) -> list[str]:
    """Break `text` into lines of at most `width` inches, by Unicode's line breaking rules."""
    lines = [""]
    for segment in LineBreaker(" ".join(text.split()), "und"):
        extended = (lines[-1] + segment).rstrip()
        if lines[-1] and measure_text_width(extended, font_size, style) > width:
            lines.append("")
        lines[-1] += segment
    # matplotlib takes each line's direction from its first letter, unless a mark precedes it.
    mark = "\N{RIGHT-TO-LEFT MARK}" if is_right_to_left(text) else ""
    return [mark + line.rstrip() for line in lines]
