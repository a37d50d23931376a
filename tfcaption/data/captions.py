"""The entry points for reading captions from an annotation file or a directory."""

from pathlib import Path

from tfcaption.data.dataset import log_skipped
from tfcaption.data.readers.directory import read_directory
from tfcaption.data.readers.file import read_file
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.text_file import check_encoding
from tfcaption.data.records import Annotations, Record
from tfcaption.data.splits.declared import apply_stated_splits


def read_annotations(
    path: Path,
    *,
    encoding: str | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    extract_images: bool = True,
) -> list[Annotations]:
    """Read an annotation file, or those of a directory. `ReadOptions` describes the options."""
    check_encoding(encoding)
    options = ReadOptions(encoding, image_column, caption_column, extract_images)
    return read_directory(path, options) if path.is_dir() else [read_file(path, options)]


def read_captions(
    path: str | Path,
    *,
    encoding: str | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> list[Record]:
    """Read the captions of any annotation file or directory, without locating the images.

    Empty captions and malformed rows are skipped and logged.

    Args:
        path: An annotation file, or a dataset's directory.
        encoding: The encoding of text files that have no byte order mark. Defaults to UTF-8.
        image_column: The column, or dotted path in nested data, that names the image.
        caption_column: Likewise for the caption. Separate several by commas.

    Returns:
        One record for each image, with the split that the data states.
    """
    files = read_annotations(
        Path(path),
        encoding=encoding,
        image_column=image_column,
        caption_column=caption_column,
        extract_images=False,
    )
    log_skipped([skipped for annotations in files for skipped in annotations.skipped])
    apply_stated_splits(files, encoding)
    return [record for annotations in files for record in annotations.records]
