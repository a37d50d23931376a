import shutil

import pytest

from tfcaption.data import (
    Dataset,
    Example,
    Skipped,
    exclude_leaked_training_images,
    load_dataset,
)
from tfcaption.data.splits import assignment, leakage
from tfcaption.errors import InputError


def build_dataset(**paths):
    return Dataset({k: [Example(p.name, p, "A dog") for p in v] for k, v in paths.items()})


@pytest.mark.parametrize("split", ["val", "test"])
def test_load_excludes_training_copy_without_decoding(
    tmp_path, write_images, write_table, get_splits_by_id, monkeypatch, split
):
    monkeypatch.delattr(assignment, "compute_image_hashes")
    names = ["train/a.bmp", "val/val.bmp", "test/test.bmp"]  # Bitmaps have equal sizes.
    write_images(*names)
    copy = shutil.copy(tmp_path / f"{split}/{split}.bmp", tmp_path / "train/copy.bmp")
    data = load_dataset(write_table([*names, "train/copy.bmp"]))
    assert list(get_splits_by_id(data)) == names
    assert data.skipped == (Skipped(str(copy), f"identical to a {split} image"),)


def test_leaked_image_is_not_held_out_as_val(tmp_path, write_images, write_table):
    write_images(*(f"test/{i}.png" for i in range(30)))
    shutil.copytree(tmp_path / "test", tmp_path / "train")
    write_images("train/a.png", "train/b.png")
    data = load_dataset(write_table(p.relative_to(tmp_path) for p in tmp_path.glob("*/*.png")))
    assert [len(split) for split in data.splits.values()] == [1, 1, 30]


def test_python_dataset_excludes_training_copy(tmp_path, write_images, write_file):
    held_out, distinct = write_images("a.png"), write_images("b.png")
    copy = shutil.copy(held_out, tmp_path / "copy.png")
    unreadable = [write_file("empty.png", ""), tmp_path / "absent.png"]
    data = build_dataset(
        train=[copy, distinct, *unreadable], test=[held_out, write_file("empty-too.png", "")]
    )
    result = exclude_leaked_training_images(data)
    assert result == data.exclude_images({copy: "identical to a test image"})
    assert exclude_leaked_training_images(result) == result


def test_files_of_different_sizes_are_not_read(write_images, monkeypatch):
    monkeypatch.setattr(leakage, "hash_file", lambda path: pytest.fail(f"read {path}"))
    data = build_dataset(train=[write_images("a.bmp")], val=[write_images("b.bmp", size=9)])
    assert exclude_leaked_training_images(data) == data


def test_entirely_leaked_training_split_is_rejected(tmp_path, write_images):
    held_out = write_images("a.png")
    data = build_dataset(train=[shutil.copy(held_out, tmp_path / "b.png")], val=[held_out])
    with pytest.raises(InputError, match="Every training image"):
        exclude_leaked_training_images(data)
