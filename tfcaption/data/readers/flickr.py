"""Text files with one image and one caption on each line.

Flickr8k and Flickr30k write `dog.jpg#0 A dog`, Flickr8k-CN `dog.jpg#zhc#0 一只狗`, and tutorials'
`descriptions.txt` just `dog A dog`.
"""

import re
from collections import Counter
from itertools import groupby

from tfcaption.data.records import Annotations

_TOKEN_LINE = re.compile(
    r"""\s*"?(?P<name>[^\s,;|#"]+|[^\t,;|#"]+\.[a-z]{3,4})\#(?:[a-z]+\#)?\d+"?
        (?:[\s,;|]\s*(?P<caption>.*))?""",
    re.VERBOSE | re.IGNORECASE,
)
_DESCRIPTION_LINE = re.compile(r"\s*(?P<name>[\w./\\-]+)\s+(?P<caption>[^\s][^\t]*)\t*")
_IDENTIFIER = re.compile(r"[\d_/]|\w\.\w")
_LETTER = re.compile(r"[^\W\d_]")
_CSV_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_SAMPLE_LINES = 200


def is_token_file(lines: list[str]) -> bool:
    """Return whether one of the first lines has the form `IMAGE#NUMBER CAPTION`."""
    return any(_TOKEN_LINE.fullmatch(line) for line in lines[:30])


def is_description_file(lines: list[str]) -> bool:
    """Return whether the first lines have the form `IMAGE CAPTION`, as opposed to being prose.

    The first words must look like identifiers, or each be on several consecutive lines only.
    """
    sample = [line for line in lines[:_SAMPLE_LINES] if line.strip()]
    matches = filter(None, map(_DESCRIPTION_LINE.fullmatch, sample))
    names = [match["name"] for match in matches if _LETTER.search(match["caption"])]
    counts = Counter(names)
    is_grouped = len(list(groupby(names))) == len(counts) > 1
    image_count = sum(
        bool(_IDENTIFIER.search(name)) or (is_grouped and counts[name] > 1) for name in names
    )
    return image_count > 0.8 * len(sample)


def read_token_file(lines: list[str], into: Annotations) -> None:
    """Read lines of the form `IMAGE#NUMBER CAPTION`."""
    into.format = "Flickr token file"
    _read_lines(lines, _TOKEN_LINE, "IMAGE#NUMBER CAPTION", into)


def read_description_file(lines: list[str], into: Annotations) -> None:
    """Read lines of the form `IMAGE CAPTION`."""
    into.format, into.is_tentative = "an image and a caption on each line", True
    _read_lines(lines, _DESCRIPTION_LINE, "IMAGE CAPTION", into)


def _read_lines(lines: list[str], pattern: re.Pattern[str], form: str, into: Annotations) -> None:
    for number, line in enumerate(lines, 1):
        if match := pattern.fullmatch(line):
            caption = (match["caption"] or "").strip()
            if quoted := _CSV_QUOTED.fullmatch(caption):  # The file was saved by a spreadsheet.
                caption = quoted[1].replace('""', '"')
            into.add_captions(f"line {number}", match["name"], [caption])
        elif line.strip(" \t,;"):
            into.skip_entry(f"line {number}", f"not of the form {form}")
