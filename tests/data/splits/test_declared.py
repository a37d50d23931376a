import pytest

from tfcaption.data import load_dataset, read_captions


def get_names_by_split(data):
    return {name: {e.image.name for e in split} for name, split in data.splits.items()}


EXPECTED = {"train": {"a.png", "b.png"}, "val": {"c.png"}, "test": {"d.png"}}


@pytest.mark.parametrize(
    "directories",
    [
        ("train", "val", "test"),
        ("images/Training/dogs", "images/validation/dogs", "images/TEST/dogs"),
        ("train2014", "val_images", "test-set"),
    ],
)
@pytest.mark.parametrize("name_style", ["bare", "stem", "mixed", "relative", "absolute"])
def test_directories_declare_splits(tmp_path, write_images, write_table, directories, name_style):
    train, val, test = directories
    paths = [f"{train}/a.png", f"{train}/b.png", f"{val}/c.png", f"{test}/d.png"]
    write_images(*paths)
    names = {
        "bare": [path[-5:] for path in paths],
        "stem": list("abcd"),
        "mixed": [*paths[:3], "d.png"],
        "relative": paths,
        "absolute": [tmp_path / path for path in paths],
    }
    data = load_dataset(write_table(names[name_style]))
    assert (get_names_by_split(data), data.has_own_splits) == (EXPECTED, True)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_row_outside_split_directories_is_skipped(tmp_path, write_images, write_table, is_absolute):
    # The dataset's own parent directory, `test`, must not become the split of `e.png`.
    names = ["train/a.png", "train/b.png", "val/c.png", "test/d.png", "e.png"]
    paths = [write_images(f"test/project/{name}") for name in names]
    data = load_dataset(write_table(paths if is_absolute else names, "test/project/captions.csv"))
    assert get_names_by_split(data) == EXPECTED
    assert [(s.item[-5:], s.reason) for s in data.skipped] == [
        ("e.png", "in none of the given splits")
    ]


def test_directories_under_images_option_declare_splits(tmp_path, write_images, write_table):
    write_images("x/train/a.png", "x/train/b.png", "x/val/c.png", "x/test/d.png")
    path = write_table([f"{stem}.png" for stem in "abcd"], "tables/captions.csv")
    assert get_names_by_split(load_dataset(path, images=tmp_path / "x")) == EXPECTED


def test_lone_test_directory_is_held_out(write_images, write_table):
    names = [f"images/{i}.png" for i in range(20)] + ["test/a.png", "test/b.png"]
    write_images(*names)
    assert get_names_by_split(load_dataset(write_table(names)))["test"] == {"a.png", "b.png"}


@pytest.mark.parametrize(
    "directories",
    [["train", "bus"] * 10, ["train_station", "test_tube"] * 10, ["test"] * 19 + ["other"]],
)
def test_class_directories_declare_no_splits(write_images, write_table, directories):
    names = [f"{directory}/{i}.png" for i, directory in enumerate(directories)]
    write_images(*names)
    data = load_dataset(write_table(names))
    assert (data.has_own_splits, len(data.list_examples())) == (False, 20)


def test_read_captions_uses_directories_without_images(write_table):
    records = read_captions(write_table(["train/a.png", "test/b.png", "c.png"]))
    assert [record.split for record in records] == ["train", "test", None]


@pytest.mark.parametrize("line", ["{}.png\tgrey heron", "{} grey heron", "{}.png,一只狗"])
def test_caption_file_with_split_name_is_not_a_list(write_dataset, write_file, line):
    write_file("cleaned_dev.txt", "\n".join([line.format(0), line.format(1), "2.png\t"]))
    data = load_dataset(write_dataset(3))
    assert (data.has_own_splits, data.skipped) == (False, ())
    assert any("cleaned_dev.txt is not used" in note for note in data.notes)


def test_list_of_mostly_uncaptioned_images_is_used(write_dataset, write_file):
    write_file("test.txt", "0.png\n1 copy.png\n2 copy.png\nabsent")
    data = load_dataset(write_dataset(9))
    assert (get_names_by_split(data)["test"], len(data.skipped)) == ({"0.png"}, 3)
