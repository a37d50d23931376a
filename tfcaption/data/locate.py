"""Resolution of the image names in an annotation file to files on disk."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from tfcaption.data.dataset import Skipped
from tfcaption.data.image_files import is_image_name, walk_files
from tfcaption.data.image_index import PathIndex, list_name_variants
from tfcaption.data.images import ImageError
from tfcaption.data.splits.declared import find_file_split, find_split_in_name
from tfcaption.errors import InputError

MAX_SEARCH_DEPTH = 3
TOLERATED_MISSING_COUNT = 5
TOLERATED_MISSING_FRACTION = 0.1

_SAMPLE_SIZE = 200
_MACOS_METADATA = "macOS metadata, not an image"


class ImageDirectory:
    """Finds images in `root` and up to `MAX_SEARCH_DEPTH` levels below it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names_by_variant: dict[str, set[str]] = {}

    def register_names(self, names: Iterable[str]) -> None:
        """Declare the names that will be looked up, so that two uploads never share one file."""
        for name in names:
            for variant in list_name_variants(name)[1:]:
                self._names_by_variant.setdefault(variant, set()).add(name)

    def __contains__(self, name: str) -> bool:
        try:
            self.find(name)
        except ImageError:
            return False
        return True

    def find(self, name: str) -> Path:
        """Return the file that `name` refers to.

        A name may differ from the file's in letter case, lack the suffix or leading directories, or
        be a path on another machine.

        Raises:
            ImageError: If no file matches, or several do.
        """
        if name.rpartition("/")[2].startswith("._") or "__MACOSX/" in name:
            raise ImageError(_MACOS_METADATA)
        path = self.root / name
        if path.is_file():
            return path.resolve() if ".." in name else path
        for variant in list_name_variants(name):
            matches = self._index.find(variant)
            if len(matches) > 1:
                raise ImageError(f"could be {matches[0]} or {matches[1]}")
            if matches and len(self._names_by_variant.get(variant, ())) > 1:
                raise ImageError("one of several uploads with the same file name")
            if matches:
                return matches[0]
        is_url = name.startswith(("http://", "https://"))
        raise ImageError("a URL: download the image first" if is_url else "no such file")

    @cached_property
    def _index(self) -> PathIndex[Path]:
        root_depth = len(self.root.parts)
        paths = walk_files(self.root, MAX_SEARCH_DEPTH)
        return PathIndex(("/".join(path.parts[root_depth:]), path) for path in paths)


def select_image_directory(
    names: Sequence[str],
    annotation_path: Path,
    roots: Sequence[Path],
    cache: dict[Path, ImageDirectory] | None = None,
) -> ImageDirectory:
    """Return the candidate directory that contains the most of a sample of `names`.

    For `captions_val.json`, subdirectories of `roots` such as `val2017/` are tried first, which
    distinguishes equal file names in different splits. Calls that share a `cache` index each
    directory only once.
    """
    cache = {} if cache is None else cache
    split_directories = []
    if split := find_file_split(annotation_path):
        children = (
            path for root in roots for glob in ("*", "images/*") for path in root.glob(glob)
        )
        split_directories = sorted(p for p in children if find_split_in_name(p.name) == split)
    sample = names[:: 1 + len(names) // _SAMPLE_SIZE]
    best, best_count = ImageDirectory(roots[-1]), 0
    for root in filter(Path.is_dir, [*split_directories, *roots]):
        directory = cache.setdefault(root, ImageDirectory(root))
        if (count := sum(name in directory for name in sample)) > best_count:
            best, best_count = directory, count
        if best_count == len(sample):
            break
    best.register_names(names)
    return best


def resolve_image_directory(images: str | Path) -> Path:
    """Return the absolute path of the argument `images`, which must be a directory."""
    directory = Path(images).expanduser().resolve()
    if not directory.is_dir():
        raise InputError(
            f"Expected a directory for `images`, but {images} is not a directory.",
            parameter="images",
        )
    return directory


def check_missing_images(
    missing: list[Skipped], total: int, root: Path, description: str = "images"
) -> None:
    """Raise `InputError` if all of `total` images are missing, or more than are tolerated."""
    tolerated = max(TOLERATED_MISSING_COUNT, TOLERATED_MISSING_FRACTION * total)
    if len(missing) > tolerated or len(missing) == total > 0:
        raise InputError(
            f"{len(missing):,} of {total:,} {description} were not found in {root}, such as "
            f"{missing[0].item} ({missing[0].reason}). Set `images` to the directory that contains "
            "them, or remove them from the annotations.",
            parameter="images",
        )


def find_leftover_files(images: Iterable[Path], root: Path) -> tuple[list[Skipped], list[Path]]:
    """Return the macOS metadata and the unused images in `root` and the directories of `images`."""
    names_by_parts: dict[tuple[str, ...], set[str]] = {}  # Several times faster than `Path.parent`.
    for image in images:
        names_by_parts.setdefault(image.parts[:-1], set()).add(image.name)
    used_names = {Path(*parts): names for parts, names in names_by_parts.items()}
    metadata, unused_images = [], []
    for directory in sorted({root, *used_names}):
        _, subdirectories, file_names = next(os.walk(directory), ("", [], []))
        for name in sorted(set(file_names) - used_names.get(directory, set())):
            if name.startswith("._"):
                metadata.append(directory / name)
            elif directory in used_names and is_image_name(name):
                unused_images.append(directory / name)
        if "__MACOSX" in subdirectories:
            metadata.append(directory / "__MACOSX")
    return [Skipped(str(path), _MACOS_METADATA) for path in metadata], unused_images
