"""Parquet tables, which name their images or, like Hugging Face's shards, contain them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from tfcaption.data.readers.columns import Columns, find_columns, find_named_columns
from tfcaption.data.readers.options import ReadOptions
from tfcaption.data.readers.shard_images import ImageExtractor
from tfcaption.data.readers.table import create_object_table
from tfcaption.data.readers.table_records import read_table
from tfcaption.data.readers.text_file import check_size
from tfcaption.data.records import Annotations
from tfcaption.data.values import normalize_file_name
from tfcaption.errors import InputError

_FORMAT = "Parquet"
_BATCH_ROWS = 64
_BUFFER_BYTES = 1 << 20


def read_parquet(into: Annotations, options: ReadOptions) -> None:
    """Read the file `into.path`, extracting its images if it contains any."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"Reading {into.path} needs the extra parquet: pip install 'tfcaption[parquet]'"
        ) from None
    try:
        with pyarrow.parquet.ParquetFile(
            into.path, buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as file:
            binary_names = [field.name for field in file.schema_arrow if _is_binary(field.type)]
            image_name = _select_image_column(binary_names, file.schema_arrow.names, into, options)
            names = [n for n in file.schema_arrow.names if n == image_name or n not in binary_names]
            check_size(into.path, _count_bytes(file.metadata, set(names) - {image_name}))
            objects = _iterate_rows(file, names)
            if image_name is not None:
                options = replace(options, image_column=image_name)
                _check_caption_columns(_iterate_rows(file, names), into, options)
                objects = _extract_images(objects, names, into, options)
            table = create_object_table(_FORMAT, objects, options)
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"Cannot read {into.path} as Parquet: {error} If it is only a few hundred bytes, it "
            "may be a Git LFS pointer."
        ) from error
    read_table(table, into, options)


def _is_binary(data_type: Any) -> bool:
    """Return whether a column contains bytes: directly, in a struct, or in a list of either."""
    from pyarrow import types

    if types.is_struct(data_type):
        return any(field.name == "bytes" for field in data_type)
    if types.is_list(data_type) or types.is_large_list(data_type):
        return _is_binary(data_type.value_type)
    return types.is_binary(data_type) or types.is_large_binary(data_type)


def _select_image_column(
    binary_names: list[str], names: list[str], into: Annotations, options: ReadOptions
) -> str | None:
    """Return the column that contains the images, or `None` if the table only names them."""
    if options.image_column:
        indices = find_named_columns(binary_names, options.image_column)
    else:
        indices = find_columns(dict(enumerate(binary_names)), "image")
        if not indices and not find_columns(dict(enumerate(names)), "image"):
            indices = list(range(len(binary_names)))
    if len(indices) > 1:
        Columns(binary_names, options, indices, indices).check_unambiguous(into.path)
    return binary_names[indices[0]] if indices else None


def _count_bytes(metadata: Any, names: set[str]) -> int:
    """Return the uncompressed size of the columns `names`."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if chunk.path_in_schema.partition(".")[0] in names
    )


def _iterate_rows(file: Any, names: list[str]) -> Iterator[tuple[str, dict]]:
    batches = file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
    rows = (row for batch in batches for row in batch.to_pylist())
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _check_caption_columns(
    rows: Iterator[tuple[str, dict]], into: Annotations, options: ReadOptions
) -> None:
    """Fail on a missing or ambiguous caption column before gigabytes of images are extracted."""
    sample = [(location, row | {options.image_column: ""}) for location, row in islice(rows, 1000)]
    if sample:
        table = create_object_table(_FORMAT, sample, options)
        table.select_columns(options).check_unambiguous(into.path)


def _extract_images(
    rows: Iterator[tuple[str, dict]], names: list[str], into: Annotations, options: ReadOptions
) -> Iterator[tuple[str, dict]]:
    """Replace each row's image with the path of the extracted file."""
    others = {i: name for i, name in enumerate(names) if name != options.image_column}
    name_column = next((names[i] for i in find_columns(others, "image")), None)
    has_id_column = bool(find_columns(others, "id"))
    extractor = None
    for location, row in rows:
        image = row[options.image_column]
        if isinstance(image, list):
            if len(image) > 1:
                into.skip_entry(location, "several images in one row")
                continue
            image = next(iter(image), None)
        content, name = (
            (image["bytes"], image.get("path")) if isinstance(image, dict) else (image, "")
        )
        name = normalize_file_name(name or row.get(name_column))
        row[options.image_column] = name
        if isinstance(content, bytes):
            extractor = extractor or ImageExtractor(into, options)
            name, row[options.image_column] = extractor.extract_image(content, name)
            if not has_id_column:
                row["image_id"] = name
        yield location, row
