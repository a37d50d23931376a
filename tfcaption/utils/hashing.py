"""Content hashes for cache keys and checksums."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np


def hash_values(*values: object) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of `repr(values)`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def hash_file(path: Path) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def hash_arrays(arrays: Iterable[object]) -> str:
    """Return the SHA-256 of the arrays' concatenated bytes."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
