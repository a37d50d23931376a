"""Frozen features on disk: float16, one file for each image, shared between runs.

A file is named by the hash of the image's content, in a directory named by the hash of everything
that computed the features, so an entry is never stale. Files are written atomically and carry a
CRC, so an interrupted run, concurrent runs and a corrupt file need no lock and no repair: an entry
that fails to read is computed again.
"""

import shutil
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tfcaption.errors import InputError
from tfcaption.utils.arrays import Arrays
from tfcaption.utils.files import get_cache_directory, write_atomically
from tfcaption.utils.hashing import hash_values

READ_ERRORS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, NotImplementedError)


class FeatureCache:
    """The outputs of one feature function, by image key.

    Args:
        *identity: Values whose `repr` identifies the function, with its weights and settings.
    """

    def __init__(self, *identity: object) -> None:
        self.directory = get_cache_directory() / "features" / hash_values(*identity)

    def get_path(self, key: str) -> Path:
        return self.directory / key[:2] / f"{key}.npz"

    def __contains__(self, key: str) -> bool:
        try:
            with zipfile.ZipFile(self.get_path(key)) as archive:
                return bool(archive.namelist()) and archive.testzip() is None
        except READ_ERRORS:
            return False

    def read(self, key: str, names: Collection[str] | None = None) -> Arrays:
        """Return the arrays of `key` that are in `names`, or all of them."""
        try:
            with self.get_path(key).open("rb") as file, np.load(file) as arrays:
                return {name: arrays[name] for name in arrays if names is None or name in names}
        except READ_ERRORS as error:
            raise InputError(
                f"{self.get_path(key)} was changed or removed while in use ({error}). "
                "Run the same command again: it repairs the cache and resumes."
            ) from error

    def write(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        with self._convert_write_errors():
            try:
                with write_atomically(self.get_path(key), durable=False) as temporary_path:
                    np.savez(temporary_path, allow_pickle=False, **arrays)
            except PermissionError:
                # Windows cannot replace an open file. Its reader is a concurrent run that has
                # just written the same entry.
                if key not in self:
                    raise

    def check_free_space(self, byte_count: int) -> None:
        """Raise `InputError` if the cache's disk has fewer than `byte_count` bytes free."""
        with self._convert_write_errors():
            self.directory.mkdir(parents=True, exist_ok=True)
            free_bytes = shutil.disk_usage(self.directory).free
        if byte_count > free_bytes:
            raise InputError(
                f"The features need {byte_count / 1e9:.2f} GB, and {get_cache_directory()} has "
                f"{free_bytes / 1e9:.2f} GB free. Free some space, or set TFCAPTION_CACHE to a "
                "directory on a larger disk."
            )

    @contextmanager
    def _convert_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to the cache in {get_cache_directory()}: {error.strerror}. Existing "
                "entries are kept. Correct that, or set TFCAPTION_CACHE to another directory."
            ) from error
