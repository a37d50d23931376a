import numpy as np
import pytest
from PIL import Image

from tfcaption.data import load_dataset, make_shapes
from tfcaption.runs.metadata import hash_examples
from tfcaption.runs.migrations.format_1_splits import load_format_1_dataset


def write_format_1_data(root, layout):
    """Write 20 images, a resized and an identical copy, and a table; return the table's path."""
    rng = np.random.default_rng(0)
    images = [Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)) for _ in range(20)]
    images = [image.resize((48, 48), Image.Resampling.NEAREST) for image in images]
    images += [images[1].resize((96, 96), Image.Resampling.NEAREST), images[2]]
    rows = ["image,caption,group"]
    for index, image in enumerate(images):
        path = root / ["train", "val", "test"][index % 3] / f"{index}.bmp"
        path.parent.mkdir(exist_ok=True)
        image.save(path)
        name = path.relative_to(root).as_posix() if layout == "paths" else path.name
        rows.append(f"{name},A dog,{'pair' if layout == 'groups' and index in (5, 11) else ''}")
    (root / "captions.csv").write_text("\n".join(rows))
    return root / "captions.csv"


def get_image_numbers(data):
    return [[int(example.image.stem) for example in split] for split in data.splits.values()]


# The train, val and test images that the last release of format 1 assigned.
@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (
            "names",
            [[0, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 21], [6, 7], [1, 19]],
        ),
        (
            "groups",
            [[0, 2, 3, 4, 7, 8, 9, 10, 12, 13, 14, 15, 16, 17, 18, 20, 21], [5, 6, 11], [1, 19]],
        ),
        (
            "paths",
            [[0, 3, 6, 9, 12, 15, 18, 21], [1, 4, 7, 10, 13, 16, 19], [2, 5, 8, 11, 14, 17, 20]],
        ),
    ],
)
def test_splits_equal_those_of_format_1(tmp_path, layout, expected):
    path = write_format_1_data(tmp_path, layout)
    assert get_image_numbers(load_format_1_dataset(source=path)) == expected
    limited = load_format_1_dataset(source=path, limit=3)
    assert get_image_numbers(limited) == [numbers[:3] for numbers in expected]
    assert load_format_1_dataset(**limited.source) == limited
    assert get_image_numbers(load_dataset(path)) != expected


def test_shapes_keeps_first_scenes_and_ignores_unused_options():
    data = load_format_1_dataset(
        source="shapes:train=6,val=4,test=4,size=16", encoding="gbk", limit=2
    )
    assert data.splits == make_shapes(2, 2, 2, size=16).splits


def test_flickr8k_matches_recorded_fingerprints(real_data):
    data = load_format_1_dataset(source=real_data / "flickr8k", language="en", limit=16)
    fingerprints = [hash_examples(split) for split in data.splits.values()]
    assert fingerprints == ["584df8dbd49e1533", "2707aa64fbc4446b", "2b8d3085eb59c439"]
