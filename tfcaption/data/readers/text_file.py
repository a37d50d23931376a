"""Reading of annotation files as text or JSON."""

import gzip
import io
import json
from pathlib import Path
from typing import Any

from tfcaption.errors import InputError
from tfcaption.text.reading import decode_text, translate_read_errors

MAX_ANNOTATION_BYTES = 1_000_000_000  # COCO's largest, instances_train2017.json, is under half.

_CHUNK_BYTES = 1 << 16
_ENCODING_ADVICE = (
    "Or set `encoding`: gb18030 for Chinese Windows (GBK), cp932 for Japanese Windows, "
    "cp1252 for Western Windows."
)


def check_size(path: Path, byte_count: int) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_ANNOTATION_BYTES`."""
    if byte_count > MAX_ANNOTATION_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes "
            "for an annotation file."
        )


def check_encoding(encoding: str | None) -> None:
    """Raise `InputError` unless `encoding` is `None` or the name of a Python text encoding."""
    decode_text(b"", Path(), encoding)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file, which may be gzipped. See `decode_annotations`."""
    check_encoding(encoding)
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    content = io.BytesIO()
    with translate_read_errors(path), open_file(path, "rb") as file:
        check_size(path, path.stat().st_size)
        while chunk := file.read(_CHUNK_BYTES):
            content.write(chunk)
            check_size(path, content.tell())
    return decode_annotations(content.getvalue(), path, encoding)


def decode_annotations(content: bytes, path: Path, encoding: str | None) -> str:
    """Decode by the byte order mark, else by `encoding`, else as UTF-8. Lines end with `\\n`."""
    try:
        text = decode_text(content, path, encoding)
    except InputError as error:
        raise InputError(f"{error} {_ENCODING_ADVICE}", parameter="encoding") from None
    if "\0" in text:
        raise InputError(
            f"{path} contains NUL characters: it is damaged, not plain text, or UTF-16 without a "
            "byte order mark, which needs `encoding=utf-16-le`."
        )
    # Concatenated files keep one byte order mark each.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, path: Path) -> Any:
    """Parse the JSON `text` of the file `path`. Control characters in strings are accepted."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
