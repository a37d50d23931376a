"""Write a text file beside each image, in the layout that `load_dataset` reads."""

import functools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tfcaption.data.image_files import is_image_name
from tfcaption.outputs.records import Record, list_captions
from tfcaption.utils.files import write_atomically


class SidecarWriter:
    """Names and writes sidecars. Each directory is listed once.

    Args:
        overwrite: Whether an existing sidecar is replaced.
    """

    def __init__(self, overwrite: bool) -> None:
        self.overwrite = overwrite
        self._list_directory = functools.cache(_list_directory)

    def get_path(self, image: Path) -> Path:
        """Return the sidecar path of `image`.

        It is `dog.txt` for `dog.jpg`. It is `dog.jpg.txt` if that exists, since the reader prefers
        it, or if another image has the same stem. An existing name keeps its letter case.
        """
        text_names, stem_counts = self._list_directory(image.parent)
        name = f"{image.name}.txt"
        if name.casefold() not in text_names and stem_counts[image.stem.casefold()] < 2:
            name = f"{image.stem}.txt"
        return image.parent / text_names.get(name.casefold(), name)

    def is_kept(self, image: Path) -> bool:
        """Return whether `image` has a sidecar that must not be replaced."""
        if self.overwrite:
            return False
        # A sidecar that several images share is their caption too, and must not be shadowed.
        text_names, _ = self._list_directory(image.parent)
        has_shared_sidecar = f"{image.stem}.txt".casefold() in text_names
        return has_shared_sidecar or self.get_path(image).exists(follow_symlinks=False)

    def write_captions(self, image: Path, records: Iterable[Record]) -> None:
        """Write each distinct caption on a line. Without a caption, nothing is written."""
        captions = dict.fromkeys(text for record in records for text in list_captions(record))
        if captions and not self.is_kept(image):
            with write_atomically(self.get_path(image), durable=False) as temporary_path:
                temporary_path.write_text("\n".join(captions) + "\n", encoding="utf-8")


def _list_directory(directory: Path) -> tuple[dict[str, str], Counter[str]]:
    """Return the `.txt` file names by their case-folded form, and the count of each image stem."""
    paths = list(directory.glob("*"))
    text_names = {
        path.name.casefold(): path.name for path in paths if path.suffix.lower() == ".txt"
    }
    return text_names, Counter(path.stem.casefold() for path in paths if is_image_name(path))
