"""Loading a `Dataset` from a path or a built-in name."""

import difflib
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tfcaption.data.assemble import assemble_dataset
from tfcaption.data.boxes import attach_boxes
from tfcaption.data.captions import read_annotations
from tfcaption.data.dataset import SPLITS, Dataset, UnusedOptionError, check_limit
from tfcaption.data.locate import resolve_image_directory
from tfcaption.data.readers.text_file import check_encoding
from tfcaption.data.sources.shapes import generate_shapes, parse_shapes_settings
from tfcaption.data.splits.assignment import SplitAssigner
from tfcaption.data.splits.declared import apply_file_splits, find_split_lists
from tfcaption.errors import InputError
from tfcaption.text import normalize_language

logger = logging.getLogger(__name__)

BUILT_IN_SOURCES = ("shapes", "flickr8k", "tfds:coco_captions")

_BINARY_SUFFIXES = (".xlsx", ".xlsm", ".parquet")


@dataclass(frozen=True)
class SourceOptions:
    """The arguments of `load_dataset` that `Dataset.source` records."""

    source: str | Path = "shapes"
    images: str | Path | None = None
    language: str | None = None
    encoding: str | None = None
    boxes: str | Path | None = None
    image_column: str | None = None
    caption_column: str | None = None
    limit: int | None = None

    def refuse_options(self, reason: str, *names: str) -> None:
        """Raise `UnusedOptionError` if one of the options `names` is set."""
        for name in names:
            # The boxes file is text, whatever the source is.
            if (value := getattr(self, name)) is not None and not (
                name == "encoding" and self.boxes
            ):
                raise UnusedOptionError(
                    f"`{name}` does not apply to {self.source}: {reason}. Received: {value}.",
                    parameter=name,
                )


def load_dataset(
    source: str | Path = "shapes",
    *,
    images: str | Path | None = None,
    language: str | None = None,
    encoding: str | None = None,
    boxes: str | Path | None = None,
    limit: int | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    strict: bool = True,
    known_splits: Mapping[str, str] | None = None,
) -> Dataset:
    """Load captioned images as a `train`, a `val` and a `test` split.

    Images are decoded only if a split must be held out from them, once, to find near-duplicates.

    ```python
    data = load_dataset("products.xlsx", images="photos")
    data.splits["train"][0].captions
    ```

    Args:
        source: A directory, an annotation file, `shapes`, `flickr8k` or `tfds:coco_captions`.
        images: The image directory, if the images are not beside the annotations.
        language: A BCP 47 code. By default it is detected from the captions.
        encoding: The text encoding of the annotations, if it is not UTF-8.
        boxes: A detector's boxes for these images, as COCO results JSON.
        limit: The maximum number of images in each split, selected as a stable random subset.
        image_column: The column that holds the image's name, if the header is ambiguous.
        caption_column: The column that holds the caption; several are separated by commas.
        strict: If false, return data for inspection even if it cannot be trained on, because no
            image was found or none remains for validation.
        known_splits: Splits by `str(example.id)`, as a run recorded them. They override the splits
            that tfcaption assigns, never the data's own, and have priority under `limit`.

    Raises:
        InputError: If the annotations cannot be parsed, more than a few images are missing, or an
            option does not apply to the source.
    """
    if unknown := set((known_splits or {}).values()) - set(SPLITS):
        raise InputError(
            f"`known_splits` must map ids to train, val or test. Received: {unknown}.",
            parameter="known_splits",
        )
    options = SourceOptions(
        source=source,
        images=images,
        language=language,
        encoding=encoding,
        boxes=boxes,
        image_column=image_column,
        caption_column=caption_column,
        limit=limit,
    )
    return load_source(options, SplitAssigner(known_splits or {}), strict)


def load_source(options: SourceOptions, assigner: SplitAssigner, strict: bool) -> Dataset:
    """Implement `load_dataset`, with the split rules of `assigner`."""
    check_limit(options.limit)
    check_encoding(options.encoding)
    source = options.source
    language = None if options.language is None else normalize_language(options.language)
    if isinstance(source, str) and source in BUILT_IN_SOURCES and Path(source).exists():
        logger.info(f"Using the built-in {source}. For the directory of that name, use ./{source}")

    if isinstance(source, str) and source.partition(":")[0] == "shapes":
        options.refuse_options(
            "it is generated. To load your own captions, set `data`",
            *("images", "encoding", "image_column", "caption_column"),
        )
        settings = parse_shapes_settings(source)
        data = generate_shapes(settings, language or "en", options.limit, assigner.known_splits)
        images = None
    else:
        images = None if options.images is None else resolve_image_directory(options.images)
        path, source = _resolve_source(options)
        files = read_annotations(
            path,
            encoding=options.encoding,
            image_column=options.image_column,
            caption_column=options.caption_column,
        )
        if all(annotations.image_directory for annotations in files):
            options.refuse_options("it contains its images", "images")
        if all(
            file.path.suffix.lower() in _BINARY_SUFFIXES and not find_split_lists(file.path)
            for file in files
        ):
            options.refuse_options("its format defines the encoding", "encoding")
        apply_file_splits(files, options.encoding)
        data = assemble_dataset(
            path, files, assigner, images=images, language=language, strict=strict
        )

    boxes = None if options.boxes is None else Path(options.boxes).expanduser().resolve()
    if boxes:
        data = attach_boxes(data, boxes, options.encoding)
    resolved = replace(options, source=source, images=images, language=data.language, boxes=boxes)
    arguments = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in asdict(resolved).items()
        if value is not None
    }
    return replace(data, source=arguments).limit(options.limit, assigner.known_splits)


def _resolve_source(options: SourceOptions) -> tuple[Path, str]:
    """Return the source's path, and a name for it that is independent of the working directory."""
    source = options.source
    if isinstance(source, str) and (source == "flickr8k" or source.startswith("tfds:")):
        options.refuse_options("its format is fixed", "encoding", "image_column", "caption_column")
        if source == "flickr8k":
            from tfcaption.data.sources.flickr8k import fetch_flickr8k

            return fetch_flickr8k(), source
        from tfcaption.data.sources.tfds import export_tfds

        return export_tfds(source.removeprefix("tfds:")), source
    path = Path(source).expanduser()
    if not source or not path.exists():
        similar = difflib.get_close_matches(str(source).lower(), BUILT_IN_SOURCES, 1)
        hint = f"Built-in sources: {', '.join(BUILT_IN_SOURCES)}."
        if similar:
            hint = f"Did you mean {similar[0]}?"
        raise InputError(f"There is no file or directory {str(source)!r}. {hint}")
    # A file can be a symbolic link into a blob store, far from its images, so it is not resolved.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return path, str(path)
