import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tfcaption.data import Record, load_dataset
from tfcaption.data.splits.assignment import SplitAssigner
from tfcaption.errors import InputError


def assign_splits(declared, groups=None):
    """Return the completed splits and the notes, given each image's declared split."""
    records = [
        Record(i, str(i), ("Dog",), split=split, group=groups and groups[i])
        for i, split in enumerate(declared)
    ]
    records_by_path = {Path("absent", record.file_name): record for record in records}
    assigner = SplitAssigner()
    assigner.resolve_declared_splits(records_by_path, Path("absent"))
    assigner.complete_splits(records_by_path)
    return [record.split for record in records], " ".join(assigner.notes)


def load_splits(source, **options):
    data = load_dataset(source, **options)
    return {e.image.name: name for name, examples in data.splits.items() for e in examples}


def test_default_fractions_are_80_10_10():
    counts = Counter(assign_splits([None] * 2000)[0])
    assert counts == pytest.approx({"train": 1600, "val": 200, "test": 200}, abs=40)


def test_adding_images_moves_none(write_dataset):
    before = load_splits(write_dataset(60))
    assert before.items() < load_splits(write_dataset(90)).items()


def test_identical_copies_share_a_split(tmp_path, write_dataset):
    write_dataset(40)
    for i in range(40):
        shutil.copy(tmp_path / f"{i}.png", tmp_path / f"copy{i}.png")
    splits = load_splits(write_dataset(40, *(f"copy{i}.png,Dog" for i in range(40))))
    assert all(splits[f"{i}.png"] == splits[f"copy{i}.png"] for i in range(40))


def test_flat_bitmaps_that_differ_in_one_pixel_are_not_copies(tmp_path, write_file):
    for i in range(10):
        image = Image.new("RGB", (64, 64), "white")
        image.putpixel((0, 0), (i, 0, 0))
        image.save(tmp_path / f"{i}.bmp")
    path = write_file("c.csv", "\n".join(f"{i}.bmp,Dog" for i in range(10)))
    assert all(load_dataset(path).splits.values())


def test_groups_that_share_an_image_share_a_split(tmp_path, write_images, write_file):
    rows = ["image,caption,group"]
    for i in range(20):
        shutil.copy(write_images(f"{i}b.png", f"{i}a.png"), tmp_path / f"{i}c.png")
        rows += [f"{i}a.png,Dog,x{i}", f"{i}b.png,Dog,y{i}", f"{i}c.png,Dog,y{i}"]
    splits = load_splits(write_file("c.csv", "\n".join(rows)))
    assert all(splits[f"{i}a.png"] == splits[f"{i}b.png"] for i in range(20))


@given(st.lists(st.sampled_from("abcdefghij"), min_size=1, max_size=30), st.text("xyz"))
def test_groups_stay_together_and_small_splits_are_filled(groups, salt):
    splits, _ = assign_splits([None] * len(groups), [salt + group for group in groups])
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    assert set(splits) == set(["train", "val", "test"][: len(set(groups))])
    assert len(set(groups)) < 6 or splits.count("val") >= 2


@pytest.mark.parametrize(
    ("first", "second", "expected_first", "expected_second", "note"),
    [
        ("train", "val", {"train"}, {"val", "test"}, "half of val is held out as test"),
        ("train", "test", {"train", "val"}, {"test"}, "of train is held out as val"),
        (None, "val", {"train"}, {"val", "test"}, "no split are used for training"),
        ("test", "test", {"train", "val", "test"}, {"train", "val", "test"}, "ignored"),
    ],
)
def test_undeclared_split_is_held_out(first, second, expected_first, expected_second, note):
    splits, notes = assign_splits([first] * 60 + [second] * 60)
    assert (set(splits[:60]), set(splits[60:])) == (expected_first, expected_second)
    assert note in notes


def test_declared_splits_that_divide_a_group_get_a_note():
    splits, notes = assign_splits(["train", "val", "test"], ["shoe", "hat", "shoe"])
    assert splits == ["train", "val", "test"]
    assert "such as shoe" in notes


def test_single_image_is_rejected(write_dataset):
    with pytest.raises(InputError, match="too few distinct images"):
        load_dataset(write_dataset(1))


def test_resized_copies_share_a_split_and_move_no_original(tmp_path, write_images, write_table):
    originals = [f"{i}.png" for i in range(50)]
    write_images(*originals, size=96)
    before = load_splits(write_table(originals))
    for name in originals:
        with Image.open(tmp_path / name) as image:
            image.resize((72, 60)).save(tmp_path / f"{name}.jpg", quality=80)
    after = load_splits(write_table([f"{name}.jpg" for name in originals] + originals))
    assert after == before | {f"{name}.jpg": split for name, split in before.items()}


def test_renaming_images_moves_none(tmp_path, write_dataset, write_table):
    before = load_splits(write_dataset(60))
    for name in before:
        (tmp_path / name).rename(tmp_path / f"new-{name}")
    after = load_splits(write_table(f"new-{name}" for name in before))
    assert after == {f"new-{name}": split for name, split in before.items()}


@pytest.mark.parametrize("limit", [None, 4])
def test_known_splits_survive_resaving(tmp_path, write_dataset, get_splits_by_id, limit):
    path = write_dataset(60)
    before = load_dataset(path, limit=limit)
    for image_path in tmp_path.glob("*.png"):
        Image.open(image_path).resize((16, 16)).save(image_path)
    assert load_dataset(path, limit=limit).splits != before.splits
    after = load_dataset(path, limit=limit, known_splits=get_splits_by_id(before))
    assert (after.splits, after.source) == (before.splits, before.source)


def test_new_copy_follows_known_image(tmp_path, write_dataset):
    path = write_dataset(30, "copy.png,Dog")
    shutil.copy(tmp_path / "0.png", tmp_path / "copy.png")
    for split in ("train", "val", "test"):
        assert load_splits(path, known_splits={"0.png": split})["copy.png"] == split


def test_known_splits_never_override_declared_splits(write_images, write_table):
    names = [f"train/{i}.png" for i in range(30)] + ["test/a.png"]
    write_images(*names)
    known = {"test/a.png": "train", "train/0.png": "test", "train/1.png": "val"}
    splits = load_splits(write_table(names), known_splits=known)
    assert (splits["a.png"], splits["1.png"]) == ("test", "val")
    assert splits["0.png"] != "test"


def test_known_splits_with_unknown_split_name_are_rejected():
    with pytest.raises(InputError, match="`known_splits`"):
        load_dataset(known_splits={"a.png": "dev"})


@pytest.mark.parametrize(
    ("declared", "expected"),
    [(["", ""], False), (["test"] * 2, False), (["train"] * 2, False), (["train", "test"], True)],
)
def test_has_own_splits_requires_a_usable_held_out_split(
    write_images, write_file, declared, expected
):
    write_images(*(f"{i}.png" for i in range(8)))
    rows = [f"{i}.png,Dog,{split}" for i, split in enumerate(declared * 4)]
    data = load_dataset(write_file("c.csv", "\n".join(["image,caption,split", *rows])))
    assert data.has_own_splits == data.limit(1).has_own_splits == expected
