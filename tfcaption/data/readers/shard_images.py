"""Extraction of the images inside shards to the cache, where they are stored by content hash."""

import hashlib
import re
from pathlib import Path

from tfcaption.data.image_files import is_image_name
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.records import Annotations
from tfcaption.errors import InputError
from tfcaption.utils.files import get_cache_directory, write_atomically

_MAX_NAME_CHARACTERS = 60  # At four bytes each, this fits the usual limit of 255 bytes.
_UNSAFE_CHARACTERS = re.compile(r'[\0-\x1f<>:"|?*\ud800-\udfff]|^[.~]|\.(?=\.)')


class ImageExtractor:
    """Writes the images of the shard `into.path`, unless `options.extract_images` is false."""

    def __init__(self, into: Annotations, options: ReadOptions) -> None:
        self._shard_path = into.path
        self._is_enabled = options.extract_images
        self._directory = into.image_directory = get_cache_directory() / "shard-images"
        self._generated_names: dict[str, str] = {}

    def extract_image(self, content: bytes, name: str) -> tuple[str, str]:
        """Store one image, if it is not stored yet.

        Args:
            content: The encoded image.
            name: Its name in the shard, of which only the last component reaches the file system.
                If it is empty, a name is generated, which is the same for equal content.

        Returns:
            The image's name, and its path relative to `Annotations.image_directory`.
        """
        digest = hashlib.sha256(content).hexdigest()[:20]
        if not name:
            generated_name = f"{self._shard_path.stem}-{len(self._generated_names)}"
            name = self._generated_names.setdefault(digest, generated_name)
        base_name = _UNSAFE_CHARACTERS.sub("_", name.rpartition("/")[2][-_MAX_NAME_CHARACTERS:])
        if not is_image_name(base_name):
            base_name += ".png" if content.startswith(b"\x89PNG") else ".jpg"
        relative_path = f"{digest[:2]}/{digest[2:]}/{base_name}"
        if self._is_enabled:
            self._write_file(self._directory / relative_path, content)
        return name, relative_path

    def _write_file(self, path: Path, content: bytes) -> None:
        try:
            if not path.is_file() or path.stat().st_size != len(content):
                with write_atomically(path, durable=False) as temporary_path:
                    temporary_path.write_bytes(content)
        except OSError as error:
            raise InputError(
                f"Cannot extract the images of {self._shard_path} to {self._directory}: "
                f"{error.strerror}. Free some space, or set TFCAPTION_CACHE to another directory."
            ) from error
