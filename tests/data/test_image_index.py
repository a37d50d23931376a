import pytest

from tfcaption.data import ImageIndex
from tfcaption.data.image_index import PathIndex


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (42, "42"),
        ("42", 42),
        (42, "val2017/000000000042.jpg"),
        (42, "COCO_val2014_000000000042.jpg"),
        ("dog.jpg", "/photos/dog.jpg"),
        ("photos\\dog.jpg", "/home/photos/dog.jpg"),
        ("dog", "photos/dog.jpg"),
        ("Dog.JPG", "photos/dog.jpg"),
    ],
)
def test_image_index_matches_key(key, name):
    index = ImageIndex({key: "entry"})
    assert index.find(name) == "entry"
    assert index.find("IMG_42.jpg") is None


def test_image_index_prefers_most_specific_key():
    index = ImageIndex({key: key for key in ["1.jpg", "hats/1.jpg", "a.jpg", "A.jpg", "b.png"]})
    names = ["/shop/hats/1.jpg", "caps/1.jpg", "A.jpg", "a.JPG", "b.jpg"]
    assert list(map(index.find, names)) == ["hats/1.jpg", "1.jpg", "A.jpg", None, None]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1.jpg", ["1.jpg"]),
        ("/home/VAL/1.jpg", ["val/1.jpg"]),
        ("2", ["val/2.jpg", "test/2.png"]),
        ("2.png", ["test/2.png"]),
        ("train/2.jpg", []),
    ],
)
def test_path_index_matches_trailing_components(name, expected):
    index = PathIndex((path, path) for path in ["1.jpg", "val/1.jpg", "val/2.jpg", "test/2.png"])
    assert list(index.find(name)) == expected
