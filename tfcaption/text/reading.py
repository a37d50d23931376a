"""Decoding of users' text files, with errors that name the file and the cause."""

import codecs
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from tfcaption.errors import InputError


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise `InputError` if the enclosed code fails to read or decompress `path`."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from None


def decode_text(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Decode a file's bytes. A UTF-8 or UTF-16 byte order mark overrides `encoding`.

    Args:
        content: The file's bytes.
        path: The file, for error messages.
        encoding: The name of a Python text codec. The default is UTF-8.
    """
    encoding = encoding or "utf-8"
    try:
        "".encode(encoding)  # Also rejects codecs that are not text encodings, such as "hex".
    except LookupError:
        raise InputError(
            "`encoding` must name a text encoding, such as utf-8, gb18030 or cp1252. "
            f"Received: {encoding!r}.",
            parameter="encoding",
        ) from None
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        return webencodings.decode(content, codec, errors="strict")[0]
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. Save it as UTF-8.") from None
