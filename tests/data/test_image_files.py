import pytest
from sample_files import write_file, write_images

from tfcaption.data import find_images
from tfcaption.errors import InputError


def test_find_images_sorts_and_omits_system_files(tmp_path):
    write_images(tmp_path, "b.PNG", "a.jpg", "sub/c.webp")
    write_images(tmp_path, "._a.jpg", "__MACOSX/a.jpg", ".thumbnails/a.jpg")
    write_file(tmp_path / "notes.txt", "")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    expected = [tmp_path / name for name in ["a.jpg", "b.PNG", "sub/c.webp", "missing.jpg"]]
    assert find_images([tmp_path, tmp_path / "missing.jpg"]) == expected


def test_directory_without_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="no image in"):
        find_images([tmp_path])
