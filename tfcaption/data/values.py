"""Normalization of the scalar values in annotation files: text, file names and keywords."""

import re
import unicodedata

# The spellings of a missing value in spreadsheets, database dumps and pandas.
_MISSING_VALUE = re.compile(r"-|n/?a|nan|none|null|\\n|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
# ANSI colour codes, control characters other than white space, zero-width spaces, lone surrogates.
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\0-\b\x0e-\x1b\x7f\u200b\ud800-\udfff]")
_KEYWORD_SEPARATORS = re.compile(r"[\s,;|/，；、]+")


def convert_to_text(value: object) -> str:
    """Return a cell or JSON value as stripped NFC text; "" for a missing value or a container."""
    if type(value) is int:
        return str(value)
    if value is None or isinstance(value, (list, dict)):
        return ""
    text = str(value)
    if not text.isprintable():
        text = _UNPRINTABLE.sub("", text)
    text = unicodedata.normalize("NFC", text).strip()
    if text[-2:] == ".0" and text[:-2].isdecimal():  # pandas stores ids as floats if one is NaN.
        return text[:-2]
    return "" if len(text) < 8 and _MISSING_VALUE.fullmatch(text) else text


def fold_text(text: str) -> str:
    """Return a comparison key that ignores letter case and full-width forms."""
    return unicodedata.normalize("NFKC", text).casefold()


def normalize_file_name(value: object) -> str:
    """Return a file name with forward slashes and no leading `./`."""
    return convert_to_text(value).replace("\\", "/").removeprefix("./")


def parse_keywords(value: object) -> tuple[str, ...]:
    """Return the distinct keywords of a list, or of text separated by spaces or punctuation."""
    words = value if isinstance(value, list) else _KEYWORD_SEPARATORS.split(convert_to_text(value))
    return tuple(dict.fromkeys(filter(None, map(convert_to_text, words))))
