"""Writers of small annotation files, shards and images for the readers' tests."""

import io
import json
import tarfile
import zlib

import numpy as np
import openpyxl
from PIL import Image

from tfcaption.data import read_captions


def write_file(path, content, encoding="utf-8"):
    """Write bytes, text, or any other value as JSON, and return `path`."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def encode_image(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def create_png(seed):
    """Return a PNG of noise that depends on the text `seed`."""
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    return encode_image(Image.fromarray(rng.integers(0, 256, (8, 8, 3), dtype=np.uint8)))


def write_images(directory, *names):
    for name in names:
        write_file(directory / name, create_png(name))


def create_workbook(sheets):
    """Return a workbook from a mapping of titles to rows."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def write_parquet(path, rows):
    import pyarrow
    import pyarrow.parquet

    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def write_tar(path, members):
    """Write `(name, bytes or text)` pairs as a tar archive."""
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def read_caption_map(path, **options):
    return {record.file_name: record.captions for record in read_captions(path, **options)}


def index_examples(data):
    """Return `(split, example)` by the image's file name."""
    return {e.image.name: (name, e) for name, split in data.splits.items() for e in split}
