import cProfile
import json

import openpyxl
import pytest

from tfcaption.data import load_dataset, read_captions
from tfcaption.data.dataset import UnusedOptionError
from tfcaption.data.summary import summarize_dataset
from tfcaption.errors import InputError


def get_ids(data):
    return {name: [example.id for example in split] for name, split in data.splits.items()}


def get_examples_by_name(data):
    return {e.image.name: e for split in data.splits.values() for e in split}


def build_coco(numbers):
    return {
        "images": [{"id": i, "file_name": f"{i}.png"} for i in numbers],
        "annotations": [{"image_id": i, "caption": f"Dog {i}"} for i in numbers],
    }


@pytest.fixture(params=["", "Flickr8k_text/"])
def flickr8k(request, tmp_path, write_images, write_file):
    write_images(*(f"Flicker8k_Dataset/{name}.jpg" for name in ["a", "b", "c", "d", "._a"]))
    write_images("__MACOSX/Flicker8k_Dataset/._a.jpg")
    text = request.param
    lines = [f"{name}#0\tA dog ." for name in ["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg.1"]]
    write_file(f"{text}Flickr8k.token.txt", "\n".join(lines))
    write_file(f"{text}Flickr8k.lemma.token.txt", "\n".join(lines))
    write_file(f"{text}readme.txt", "Café", "cp1252")
    for split, name in [("train", "a"), ("dev", "b"), ("test", "c")]:
        write_file(f"{text}Flickr_8k.{split}Images.txt", f"{name}.jpg\r\n")
    return tmp_path


def test_flickr8k_directory_uses_official_lists(flickr8k):
    data = load_dataset(flickr8k)
    assert get_ids(data) == {"train": ["a.jpg"], "val": ["b.jpg"], "test": ["c.jpg"]}
    assert {s.item.rpartition("/")[2]: s.reason for s in data.skipped} == {
        "e.jpg.1": "no such file",
        "d.jpg": "in none of the given splits",
        "._a.jpg": "macOS metadata, not an image",
        "__MACOSX": "macOS metadata, not an image",
    }
    assert get_ids(load_dataset(next(flickr8k.rglob("Flickr8k.token.txt")))) == get_ids(data)


def test_image_in_two_lists_is_rejected(flickr8k):
    next(flickr8k.rglob("*.testImages.txt")).write_text("c.jpg\na.jpg")
    with pytest.raises(InputError, match=r"a\.jpg is in both"):
        load_dataset(flickr8k)


def test_source_reloads_flickr8k_cn_from_any_directory(
    tmp_path, write_images, write_file, monkeypatch
):
    write_images("images/a.jpg", "images/b.jpg", "images/c.jpg")
    write_file("cn/zhc.caption.txt", "\n".join(f"{n}.jpg#zhc#0 一只狗。" for n in "abc"), "gbk")
    for split, name in [("train", "a"), ("val", "b"), ("test", "c")]:
        write_file(f"cn/flickr8k{split}.txt", name)
    monkeypatch.chdir(tmp_path)
    data = load_dataset("cn/zhc.caption.txt", images="images", encoding="gbk", limit=9)
    assert (data.language, get_ids(data)["val"]) == ("zh", ["b.jpg"])
    assert read_captions("cn/zhc.caption.txt", encoding="gbk")[2].split == "test"
    monkeypatch.chdir(tmp_path / "images")
    assert load_dataset(**json.loads(json.dumps(data.source))) == data


@pytest.mark.parametrize(("year", "prefix"), [(2014, ""), (2017, ""), (2017, "images/")])
def test_coco_directory_holds_out_half_of_val(tmp_path, write_images, write_file, year, prefix):
    for split, numbers in [("train", range(10)), ("val", range(10, 20))]:
        write_images(*(f"{prefix}{split}{year}/{i}.png" for i in numbers))
        write_file(f"annotations/captions_{split}{year}.json", build_coco(numbers))
        write_file(f"annotations/instances_{split}{year}.json", "not read")
    data = load_dataset(tmp_path)
    ids = get_ids(data)
    assert ids["train"] == list(range(10))
    assert ids["test"] and sorted(ids["val"] + ids["test"]) == list(range(10, 20))
    assert any("half of val is held out as test" in note for note in data.notes)
    assert (
        len(get_examples_by_name(load_dataset(tmp_path / f"annotations/captions_val{year}.json")))
        == 10
    )


def test_repeated_names_in_split_directories_get_path_ids(tmp_path, write_images, write_file):
    for split in ["train", "validation", "test"]:
        write_images(f"{split}/1.png")
        write_file(f"{split}/metadata.jsonl", json.dumps({"file_name": "1.png", "text": split}))
    data = load_dataset(tmp_path)
    [val] = data.splits["val"]
    assert (val.id, val.image, val.captions) == (
        "validation/1.png",
        tmp_path / "validation/1.png",
        ("validation",),
    )


def test_sidecar_captions_use_split_directories(tmp_path, write_images, write_file):
    write_images("train/a.png", "train/bare.png", "val/b.JPG", "test/c.png")
    write_file("train/a.txt", "Dog\n\nPup\n")
    write_file("val/b.JPG.txt", "Cat")
    write_file("test/c.TXT", "Cow")
    data = load_dataset(tmp_path)
    assert get_ids(data) == {"train": ["train/a.png"], "val": ["val/b.JPG"], "test": ["test/c.png"]}
    assert data.splits["train"][0].captions == ("Dog", "Pup")
    assert [s.reason for s in data.skipped] == ["no caption file"]


@pytest.mark.parametrize(
    "name", ["Dog.PNG", "dog", "C:\\Users\\li\\images\\dog.png", "images/dog.png"]
)
def test_alternative_spellings_resolve_to_one_image(write_dataset, write_images, name):
    write_images("images/dog.png")
    data = load_dataset(write_dataset(3, "dog.png,First", f"{name},Second"))
    assert get_examples_by_name(data)["dog.png"].captions == ("First", "Second")


def test_name_never_resolves_to_another_image(write_dataset, write_images):
    write_images("hats/x.png", "hats/y.png", "caps/y.png")
    data = load_dataset(write_dataset(3, "shoes/x.png,Shoe", "y.png,Hat", f"{'z' * 300}.png,Long"))
    assert len(get_examples_by_name(data)) == 3
    assert [s.reason[:8] for s in data.skipped] == ["no such ", "could be", "no such "]
    with pytest.raises(InputError, match="both resolve to"):
        load_dataset(write_dataset(3, "shoes/1.png,Shoe", "hats/1.png,Hat"))


def test_wrong_image_directory_is_rejected(tmp_path, write_dataset, write_images):
    path = write_dataset(20)
    write_images("other/1.png", "other/2.png")
    for strict in [True, False]:
        with pytest.raises(InputError, match=r"18 of 20 images .*`images`"):
            load_dataset(path, images=tmp_path / "other", strict=strict)
    with pytest.raises(InputError, match="directory"):
        load_dataset(path, images=tmp_path / "absent")


def test_entirely_missing_small_split_is_rejected(tmp_path, write_images, write_file):
    write_images(*(f"train2017/{i}.png" for i in range(40)))
    write_file("annotations/captions_train2017.json", build_coco(range(40)))
    write_file("annotations/captions_val2017.json", build_coco(range(40, 43)))
    with pytest.raises(InputError, match="3 of 3 val images"):
        load_dataset(tmp_path)


def test_loading_writes_nothing_beside_the_data(tmp_path, write_dataset):
    path = write_dataset(4, "../outside.png,Dog")
    before = set(tmp_path.rglob("*"))
    assert [s.item for s in load_dataset(path).skipped] == ["../outside.png"]
    assert set(tmp_path.rglob("*")) == before


def test_ambiguous_directory_is_rejected(tmp_path, write_dataset, write_file):
    with pytest.raises(InputError, match="Found no captions"):
        load_dataset(tmp_path)
    write_dataset(4)
    write_file("prices.csv", "sku,price\n1,2")
    assert [s.item for s in load_dataset(tmp_path).skipped] == [str(tmp_path / "prices.csv")]
    write_file("old.csv", "image,caption\n1.png,Cat")
    with pytest.raises(InputError, match=r"several annotation files: captions\.csv, old\.csv"):
        load_dataset(tmp_path)


def test_misspelled_source_gets_suggestion():
    with pytest.raises(InputError, match="Did you mean flickr8k"):
        load_dataset("Flicker8k")


def test_real_flickr8k_has_same_splits_in_both_languages(real_data):
    english = load_dataset(real_data / "flickr8k")
    chinese = load_dataset(
        real_data / "flickr8k-cn/flickr8kzhc.caption.txt",
        images=real_data / "flickr8k/Flicker8k_Dataset",
    )
    assert [len(split) for split in english.splits.values()] == [6000, 1000, 1000]
    assert set(get_ids(english)["val"]) == set(get_ids(chinese)["val"])
    assert (english.language, chinese.language) == ("en", "zh")


def test_images_of_sibling_projects_are_not_searched(write_images, write_file):
    write_images("holiday/1.jpg", "holiday/2.jpg")
    table = write_file("my_captions/c.csv", "image,caption\n1.jpg,A hat\n2.jpg,A shoe")
    with pytest.raises(InputError, match="2 of 2 images were not found"):
        load_dataset(table)


@pytest.mark.parametrize("source", ["shapes", "flickr8k", "tfds:coco_captions"])
@pytest.mark.parametrize(
    ("name", "value"), [("encoding", "gbk"), ("image_column", "a"), ("caption_column", "b")]
)
def test_built_in_source_rejects_unused_option_before_download(source, name, value, monkeypatch):
    monkeypatch.delattr("tfcaption.data.sources.flickr8k.fetch_flickr8k")
    monkeypatch.delattr("tfcaption.data.sources.tfds.export_tfds")
    with pytest.raises(UnusedOptionError, match=f"`{name}` does not apply") as error:
        load_dataset(source, **{name: value})
    assert error.value.parameter == name


def test_shapes_rejects_images(tmp_path):
    with pytest.raises(UnusedOptionError, match="`images`"):
        load_dataset(images=tmp_path)


def test_coco_rejects_column_options(write_images, write_file):
    write_images("0.png", "1.png", "2.png")
    path = write_file("captions.json", build_coco(range(3)))
    with pytest.raises(UnusedOptionError, match="`image_column`"):
        load_dataset(path, image_column="picture")


def test_workbook_accepts_encoding_only_for_split_lists(tmp_path, write_images, write_file):
    write_images("é.png", "b.png", "c.png")
    workbook = openpyxl.Workbook()
    for row in [("image", "caption"), ("é.png", "Dog"), ("b.png", "Cat"), ("c.png", "Cow")]:
        workbook.active.append(row)
    workbook.save(path := tmp_path / "captions.xlsx")
    with pytest.raises(UnusedOptionError, match="`encoding`"):
        load_dataset(path, encoding="cp1252")
    write_file("test.txt", "é.png", "cp1252")
    assert get_ids(load_dataset(path, encoding="cp1252"))["test"] == ["é.png"]


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_unknown_encoding_is_rejected(write_dataset, encoding):
    with pytest.raises(InputError) as error:
        load_dataset(write_dataset(3), encoding=encoding)
    assert error.value.parameter == "encoding"


def test_language_is_normalized_and_recorded(write_dataset):
    data = load_dataset(write_dataset(3), language="pt_br")
    assert data.language == data.source["language"] == "pt-BR"


def test_function_calls_grow_linearly_when_images_share_a_file_name(
    tmp_path, write_images, write_table, write_file
):
    def count_calls(count):
        names = [f"p{i}/main.png" for i in range(count)]
        write_images(*(f"{count}/images/{name}" for name in names))
        write_file(f"{count}/test.txt", "\n".join(f"export/{name}" for name in names[::2]))
        path = write_table(names, f"{count}/captions.csv")
        with cProfile.Profile() as profile:
            summary = summarize_dataset(load_dataset(path))
        assert summary["splits"]["test"]["images"] == count // 2
        return sum(entry.callcount for entry in profile.getstats())

    count_calls(10)  # Excludes imports from the counts.
    assert count_calls(400) < 12 * count_calls(40)
