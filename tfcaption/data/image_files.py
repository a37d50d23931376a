"""Recognition of image files by name, and directory traversal."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfcaption.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif"),
    *(".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"),
)


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """Expand each directory to the sorted images below it. Any other path is kept unchanged.

    Raises:
        InputError: If a directory contains no image.
    """
    images = []
    for path in map(Path, paths):
        contained = sorted(walk_files(path)) if path.is_dir() else [path]
        if not contained:
            raise InputError(
                f"There is no image in {path}. Expected one of: {' '.join(IMAGE_SUFFIXES)}."
            )
        images += contained
    return images


def is_image_name(name: str | Path) -> bool:
    """Return whether `name` ends with an image suffix, in any letter case."""
    return str(name).lower().endswith(IMAGE_SUFFIXES)


def strip_image_suffix(name: str) -> str:
    """Return `name` without its image suffix. Any other suffix stays."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def is_system_file(name: str) -> bool:
    """Return whether a file or directory is hidden, macOS metadata, or an Excel lock file."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def walk_files(
    directory: Path, max_depth: int | None = None, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> Iterator[Path]:
    """Yield files by suffix, following symbolic links and omitting system files.

    Args:
        directory: The root of the traversal.
        max_depth: How many levels of subdirectories to visit; `None` visits all.
        suffixes: The lower-case suffixes to match.
    """
    visited = set()
    for parent_name, subdirectories, file_names in os.walk(directory, followlinks=True):
        parent = Path(parent_name)
        if (resolved := parent.resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        if len(parent.parts) - len(directory.parts) == max_depth:
            subdirectories.clear()
        subdirectories[:] = sorted(name for name in subdirectories if not is_system_file(name))
        names = sorted(name for name in file_names if name.lower().endswith(suffixes))
        yield from (parent / name for name in names if not is_system_file(name))
