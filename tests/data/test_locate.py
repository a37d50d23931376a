import pytest
from sample_files import write_images

from tfcaption.data import ImageError
from tfcaption.data.locate import ImageDirectory, select_image_directory


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("/data/upload/4/3fa9c21b-a.jpg", "images/a.jpg"),
        ("/data/upload/4/77e0d4aa-b.jpg", "images/77e0d4aa-b.jpg"),
        ("/data/local-files/?d=images/my%20c.jpg", "images/my c.jpg"),
    ],
)
def test_label_studio_urls_resolve_to_files(tmp_path, name, expected):
    write_images(tmp_path / "images", "a.jpg", "b.jpg", "77e0d4aa-b.jpg", "my c.jpg")
    assert ImageDirectory(tmp_path).find(name) == tmp_path / expected


def test_uploads_with_equal_file_names_are_not_merged(tmp_path):
    write_images(tmp_path, "1.jpg")
    names = ["/data/upload/4/3fa9c21b-1.jpg", "/data/upload/4/77e0d4aa-1.jpg"]
    directory = select_image_directory(names, tmp_path / "export.json", [tmp_path])
    with pytest.raises(ImageError, match="several uploads"):
        directory.find(names[0])


def test_cache_shares_directory_between_annotation_files(tmp_path):
    write_images(tmp_path, "images/a.jpg")
    cache = {}
    first, second = (
        select_image_directory(["a"], tmp_path / name, [tmp_path], cache) for name in "xy"
    )
    assert first is second


@pytest.mark.parametrize("name", ["20240131-a.jpg", "a.png", "a\0.jpg", "x/" * 3000 + "b.jpg"])
def test_similar_name_is_not_matched(tmp_path, name):
    write_images(tmp_path, "a.jpg")
    with pytest.raises(ImageError, match="no such file"):
        ImageDirectory(tmp_path).find(name)
