"""Perceptual image hashes, and their cache.

Run directories store these rows, so the layout and the computation must never change:

    bytes   0 to  15    the first half of the SHA-256 of the file
    bytes  16 to 159    luma (Y), 12 × 12, row by row
    bytes 160 to 231    chroma (Cb, then Cr), 6 × 6 each

The row of an unreadable image is all zero. A row holds measurements, not thresholded bits, so the
matching rule in `duplicates` can change without invalidating stored rows.
"""

import logging
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfcaption.data.images import ImageError, open_image, read_image
from tfcaption.data.parallel import map_images
from tfcaption.utils.files import get_cache_directory
from tfcaption.utils.hashing import hash_file

logger = logging.getLogger(__name__)

DIGEST_BYTES = 16
LUMA_SIZE = 12
CHROMA_SIZE = 6
HASH_BYTES = DIGEST_BYTES + LUMA_SIZE**2 + 2 * CHROMA_SIZE**2

# Reduced JPEG decoding rounds the size up by under a pixel: at most 0.4% of a side of this length.
_MIN_DECODED_SIZE = 256
_WRITE_INTERVAL = 1024
_LOCK_TIMEOUT_SECONDS = 30


def compute_image_hashes(paths: Iterable[str | Path]) -> np.ndarray:
    """Return the perceptual hash of each image file, for `find_duplicates`.

    Hashes are cached under `TFCAPTION_CACHE` by path, size, and modification and change time.

    Args:
        paths: Image files.

    Returns:
        A uint8 array of shape `(num_images, HASH_BYTES)`. The row of a missing or unreadable image
        is all zero, and matches nothing.
    """
    files = [Path(path) for path in paths]
    hashes = np.zeros((len(files), HASH_BYTES), np.uint8)
    keys = {index: key for index, path in enumerate(files) if (key := _get_cache_key(path))}
    cache = _HashCache()
    uncached = []
    for index, row in zip(keys, cache.read_rows(list(keys.values())), strict=True):
        if row:
            hashes[index] = np.frombuffer(row, np.uint8)
        else:
            uncached.append(index)
    rows = map_images(_hash_image, [files[index] for index in uncached], "Hashing images")
    for batch in batched(zip(uncached, rows, strict=True), _WRITE_INTERVAL, strict=False):
        # A failure is not cached: it can be a permission, or a decoder that is installed later.
        readable = {index: row for index, row in batch if row}
        cache.write_rows([(*keys[index], row) for index, row in readable.items()])
        for index, row in readable.items():
            hashes[index] = np.frombuffer(row, np.uint8)
    return hashes


def _hash_image(path: Path) -> bytes | None:
    try:
        with open_image(path) as image:
            if image.format in ("JPEG", "MPO"):
                image.draft(None, (_MIN_DECODED_SIZE, _MIN_DECODED_SIZE))
            # Resizing scripts usually drop the profile and keep the pixel values.
            image.info.pop("icc_profile", None)
            pixels = read_image(image)
        digest = bytes.fromhex(hash_file(path))
    except ImageError, OSError:
        return None
    thumbnail = Image.fromarray(pixels).resize((LUMA_SIZE, LUMA_SIZE), Image.Resampling.HAMMING)
    luma, *chroma = thumbnail.convert("YCbCr").split()
    planes = [luma, *(plane.reduce(LUMA_SIZE // CHROMA_SIZE) for plane in chroma)]
    return digest + b"".join(plane.tobytes() for plane in planes)


def _get_cache_key(path: Path) -> tuple[bytes, str] | None:
    """Return the absolute path and the file's version, or `None` if there is no such file."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(path.absolute()), version


class _HashCache:
    """An SQLite table with one hash for each path. After a failure, it acts as an empty cache."""

    def __init__(self) -> None:
        self.path = get_cache_directory() / "image-hashes.sqlite"
        self.has_failed = False

    def read_rows(self, keys: Sequence[tuple[bytes, str]]) -> list[bytes | None]:
        results = self._execute_statement(
            "SELECT hash FROM hashes WHERE path=? AND version=?", keys
        )
        return [result and result[0] for result in results]

    def write_rows(self, entries: Sequence[tuple[bytes, str, bytes]]) -> None:
        self._execute_statement("REPLACE INTO hashes VALUES (?, ?, ?)", entries)

    def _execute_statement(self, statement: str, parameters: Sequence[tuple]) -> list[Any]:
        """Execute `statement` for each tuple in one transaction; return each first result row."""
        if parameters and not self.has_failed:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with (
                    closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as database,
                    database,
                ):
                    database.execute(
                        "CREATE TABLE IF NOT EXISTS hashes (path BLOB PRIMARY KEY, version, hash)"
                    )
                    database.execute("BEGIN")
                    return [database.execute(statement, row).fetchone() for row in parameters]
            except (OSError, sqlite3.Error) as error:
                self.has_failed = True
                logger.warning(f"Cannot use the cache {self.path}, so images are rehashed: {error}")
        return [None] * len(parameters)
