import json
import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_images(tmp_path):
    """Write distinct images under `tmp_path`, and return the last path."""

    def write_images(*names, size=8):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            image = Image.fromarray(rng.integers(0, 256, (8, 8, 3), dtype=np.uint8))
            image.resize((size, size)).save(path)
        return path

    return write_images


@pytest.fixture
def write_file(tmp_path):
    """Write text, or any other value as JSON, under `tmp_path`, and return the path."""

    def write_file(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


@pytest.fixture
def write_table(write_file):
    """Write a table with one caption for each image name, and return its path."""

    def write_table(names, path="captions.csv"):
        return write_file(path, "\n".join(["image,caption", *(f"{name},A dog" for name in names)]))

    return write_table


@pytest.fixture
def write_dataset(write_images, write_file):
    """Write the images 0.png, 1.png, ... and a table of their captions, and return its path."""

    def write_dataset(count, *extra_rows):
        write_images(*(f"{i}.png" for i in range(count)))
        rows = ["image,caption", *(f"{i}.png,A dog {i}" for i in range(count)), *extra_rows]
        return write_file("captions.csv", "\n".join(rows))

    return write_dataset


@pytest.fixture
def get_splits_by_id():
    return lambda data: {str(e.id): name for name, split in data.splits.items() for e in split}
