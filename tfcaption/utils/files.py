"""The cache directory, atomic writes, and the rule for replacing an output file."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from tfcaption.errors import InputError, OutputExistsError

# Every replaceable output holds this text in its metadata, within its first `HEADER_BYTES`.
OUTPUT_MARKER = "generated-by-tfcaption"
HEADER_BYTES = 1024


def get_cache_directory() -> Path:
    """Return `TFCAPTION_CACHE` if it is set, else the platform's user cache directory."""
    configured = os.environ.get("TFCAPTION_CACHE")
    if configured:
        return Path(configured).expanduser()
    return platformdirs.user_cache_path("tfcaption")


@contextmanager
def write_atomically(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, after an fsync if `durable`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def check_output_path(path: Path, parameter: str = "out") -> None:
    """Raise `OutputExistsError` if `path` exists and its header lacks `OUTPUT_MARKER`."""
    if not path.exists(follow_symlinks=False):
        return
    if path.is_file():
        with path.open("rb") as file:
            if OUTPUT_MARKER.encode() in file.read(HEADER_BYTES):
                return
    raise OutputExistsError(
        f"{path} exists and was not written by tfcaption, so it is not replaced. "
        f"Remove it, or change `{parameter}`.",
        parameter=parameter,
    )


@contextmanager
def write_output(path: Path, parameter: str = "out") -> Iterator[Path]:
    """`write_atomically` for a path that the user chose: only tfcaption's own file is replaced.

    Args:
        path: The destination. Its new content is replaceable only if it holds `OUTPUT_MARKER`.
        parameter: The parameter that named the destination, for error messages.
    """
    try:
        check_output_path(path, parameter)
        with write_atomically(path) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", parameter=parameter) from error
