"""Detection of an annotation file's format, and dispatch to its reader."""

import re
from pathlib import Path
from typing import Any

from tfcaption.data.image_files import is_image_name
from tfcaption.data.readers import coco, delimited, flickr, json_records, karpathy
from tfcaption.data.readers.columns import select_columns
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.parquet import read_parquet
from tfcaption.data.readers.table_records import read_table
from tfcaption.data.readers.text_file import parse_json, read_text
from tfcaption.data.readers.webdataset import read_webdataset
from tfcaption.data.readers.workbook import WORKBOOK_SUFFIXES, read_workbook
from tfcaption.data.records import Annotations, NotCaptionsError
from tfcaption.errors import InputError

_BINARY_READERS = {
    **dict.fromkeys(WORKBOOK_SUFFIXES, read_workbook),
    ".parquet": read_parquet,
    ".tar": read_webdataset,
}
_ADVICE_BY_UNSUPPORTED_SUFFIX = {
    (".xls", ".ods", ".numbers", ".et"): "Save it as .xlsx or .csv.",
    (".zip", ".tar.gz", ".tgz", ".rar", ".7z"): "Unpack it, and name the directory.",
    (".pkl", ".pickle"): "A pickle can run code. Save it as JSON or CSV.",
    (".arrow",): "Save it as Parquet, with Dataset.to_parquet.",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
_JSON_LINES_START = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
# Some tutorials use ordinary words as start and end tokens.
_WORD_TOKENS = (("start ", " end"), ("sos ", " eos"))


def read_file(path: Path, options: ReadOptions) -> Annotations:
    """Read one annotation file of any supported format.

    Raises:
        NotCaptionsError: If the file is of another kind, or contains no usable caption.
        InputError: If the file is damaged or ambiguous.
    """
    _check_supported(path)
    annotations = Annotations(path)
    try:
        _BINARY_READERS.get(path.suffix.lower(), _read_text_file)(annotations, options)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    if not annotations.records:
        cause = "".join(f" ({s.item}: {s.reason})" for s in annotations.skipped[:1])
        raise NotCaptionsError(f"There is no usable caption in {path}{cause}.")
    _strip_word_tokens(annotations)
    annotations.notes = list(dict.fromkeys(annotations.notes))
    return annotations


def _check_supported(path: Path) -> None:
    for suffixes, advice in _ADVICE_BY_UNSUPPORTED_SUFFIX.items():
        if path.name.lower().endswith(suffixes):
            raise NotCaptionsError(f"Captions cannot be read from {path}. {advice}")
    if is_image_name(path.name):
        raise NotCaptionsError(
            f"{path} is an image. Name the file or the directory that contains the captions."
        )


def _read_text_file(into: Annotations, options: ReadOptions) -> None:
    suffix = into.path.suffix.lower()
    text = read_text(into.path, options.encoding)
    if not text or text.isspace():
        raise NotCaptionsError(f"{into.path} is empty.")
    if _JSON_LINES_START.match(text) or (suffix == ".jsonl" and text.lstrip()[0] != "["):
        json_records.read_json_lines(text.split("\n"), into, options)
    elif suffix == ".json" or _JSON_START.match(text):
        _read_json(parse_json(text, into.path), into, options)
    else:
        _read_lines(text.split("\n"), into, options)


def _read_json(content: Any, into: Annotations, options: ReadOptions) -> None:
    if karpathy.is_karpathy(content):
        karpathy.read_karpathy(content, into, options)
    elif list_key := coco.find_caption_list_key(content):
        coco.read_coco(content, list_key, into, options)
    else:
        json_records.read_json_records(content, into, options)


def _read_lines(lines: list[str], into: Annotations, options: ReadOptions) -> None:
    if flickr.is_token_file(lines):
        flickr.read_token_file(lines, into)
    elif table := delimited.find_table(
        lines,
        lambda header, sample: select_columns(header, sample, options).is_complete,
        default_header=["image", "caption"],
    ):
        return read_table(table, into, options)
    elif flickr.is_description_file(lines):
        flickr.read_description_file(lines, into)
    elif header := delimited.guess_header(lines):
        raise select_columns(header, (), options).create_missing_error(into.path)
    else:
        raise NotCaptionsError(
            f"{into.path} is in no known format. Expected JSON, a Flickr token file, or a table "
            "with a header such as: image,caption"
        )
    options.reject_options(into.path, into.format, "image_column", "caption_column")


def _strip_word_tokens(annotations: Annotations) -> None:
    """Remove a pair of `_WORD_TOKENS` if it surrounds every one of several captions."""
    records = annotations.records
    for start, end in _WORD_TOKENS if len(records) > 1 else ():
        captions = (caption for record in records for caption in record.captions)
        if all(c.startswith(start) and c.endswith(end) and c.count(" ") > 1 for c in captions):
            for record in records:
                record.captions = tuple(c[len(start) : -len(end)] for c in record.captions)
