"""Write the figures of many captions to one directory, under distinct file names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfcaption.errors import InputError
from tfcaption.utils.files import check_output_path

if TYPE_CHECKING:
    from tfcaption.inference.caption import Caption

# What `Caption.save_plots` may append to a stem.
FIGURE_SUFFIXES = (".png", "-channels.png", "-neighbours.png")


class FigureWriter:
    """Names each image's figures, and checks every name before any image is captioned.

    The stem is the image's own, or `STEM (2)`, `STEM (3)` where several images share it.

    Args:
        paths: The images.
        directory: The output directory.

    Raises:
        OutputExistsError: If a figure would replace a file that tfcaption did not write.
    """

    def __init__(self, paths: Sequence[Path], directory: Path) -> None:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"`plot` must be a directory. Received: {directory}", parameter="plot")
        self.directory = directory
        self.stems = _assign_stems(paths)
        self.caption_counts: Counter[Path] = Counter()
        for stem in self.stems.values():
            for suffix in FIGURE_SUFFIXES:
                check_output_path(directory / f"{stem}{suffix}", "plot")

    def save_figures(self, path: Path, caption: Caption) -> None:
        """Write the figures of a caption. An image's later captions get `STEM [2]`, and so on."""
        self.caption_counts[path] += 1
        count, stem = self.caption_counts[path], self.stems[path]
        caption.save_plots(self.directory, stem if count == 1 else f"{stem} [{count}]")


def _assign_stems(paths: Sequence[Path]) -> dict[Path, str]:
    """Return stems whose file names are distinct, even on a case-insensitive file system."""
    stems: dict[Path, str] = {}
    counts: Counter[str] = Counter()
    used_names: set[str] = set()
    for path in paths:
        while path not in stems:
            counts[path.stem.casefold()] += 1
            count = counts[path.stem.casefold()]
            stem = path.stem if count == 1 else f"{path.stem} ({count})"
            names = {f"{stem}{suffix}".casefold() for suffix in FIGURE_SUFFIXES}
            if names.isdisjoint(used_names):
                stems[path] = stem
                used_names |= names
    return stems
