"""Look-up by image name, in time independent of the number of entries."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from tfcaption.data.image_files import strip_image_suffix
from tfcaption.data.values import fold_text, normalize_file_name

MAX_PATH_COMPONENTS = 32  # Only so many trailing components of a path are compared.

_COCO_NUMBER = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d+)", re.IGNORECASE)
_LABEL_STUDIO_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?([0-9a-f]{8}-([^/]+))$")
_LABEL_STUDIO_LOCAL_FILE = "/local-files/?d="


class ImageIndex[Entry]:
    """Finds an image's entry in a table keyed by id, path, file name, stem or COCO number.

    Args:
        table: The entries. A key that is a path matches the images whose path ends with it.
    """

    def __init__(self, table: Mapping[str, Entry] | Mapping[int | str, Entry]) -> None:
        self._entries = {normalize_file_name(key): entry for key, entry in table.items()}
        self._keys_by_folded_key: dict[str, list[str]] = {}
        for key in self._entries:
            self._keys_by_folded_key.setdefault(fold_text(key), []).append(key)

    def find(self, name: int | str | Path) -> Entry | None:
        """Return the entry with the most specific key, or `None` if there is none.

        Letter case is ignored, unless it distinguishes two keys.
        """
        path = normalize_file_name(name)
        candidates = [*_list_trailing_paths(path), *_list_trailing_paths(strip_image_suffix(path))]
        if number := parse_coco_number(path):
            candidates.append(number)
        for candidate in candidates:
            if candidate in self._entries:
                return self._entries[candidate]
            if len(keys := self._keys_by_folded_key.get(fold_text(candidate), [])) == 1:
                return self._entries[keys[0]]
        return None


class PathIndex[Value]:
    """Matches paths by their trailing components, ignoring letter case.

    `/images/val/dog.jpg`, `val/dog.jpg` and `dog` all match the entry `val/dog.jpg`.
    `train/dog.jpg` does not.

    Args:
        entries: `(path, value)` pairs, with forward slashes in the paths.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._by_path: dict[str, list[Value]] = {}
        self._by_trailing_path: dict[str, list[Value]] = {}
        for name, value in entries:
            folded = fold_text(name)
            for spelling in {folded, strip_image_suffix(folded)}:
                path, *trailing_paths = _list_trailing_paths(spelling)
                self._by_path.setdefault(path, []).append(value)
                for trailing_path in trailing_paths:
                    self._by_trailing_path.setdefault(trailing_path, []).append(value)

    def find(self, name: str) -> Sequence[Value]:
        """Return the values of the best matches, of which there are several if `name` is ambiguous.

        An equal path is the best match. Next are the paths that end with `name`, and then the
        longest path that `name` ends with.
        """
        path, *trailing_paths = _list_trailing_paths(fold_text(name))
        if matches := self._by_path.get(path) or self._by_trailing_path.get(path):
            return matches
        return next((self._by_path[key] for key in trailing_paths if key in self._by_path), ())


def parse_coco_number(name: str) -> str | None:
    """Return "42" for `COCO_val2014_000000000042.jpg`, `000000000042.jpg` or `42`, else `None`."""
    match = _COCO_NUMBER.fullmatch(strip_image_suffix(name).rpartition("/")[2])
    return (match[1].lstrip("0") or "0") if match else None


def list_name_variants(name: str) -> list[str]:
    """Return `name`, and then the names on disk that it may be Label Studio's URL for."""
    if upload := _LABEL_STUDIO_UPLOAD.search(name):  # An upload's name gets a random prefix.
        return list(dict.fromkeys([name, *map(unquote, upload.groups())]))
    if _LABEL_STUDIO_LOCAL_FILE in name:
        return [name, unquote(name.partition(_LABEL_STUDIO_LOCAL_FILE)[2])]
    return [name]


def _list_trailing_paths(path: str) -> list[str]:
    """Return `["a/b/c", "b/c", "c"]` for `a/b/c`."""
    components = path.split("/")[-MAX_PATH_COMPONENTS:]
    return ["/".join(components[start:]) for start in range(len(components))]
