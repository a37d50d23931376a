import json
import sys

import pytest
from sample_files import create_png, index_examples, read_caption_map, write_parquet, write_tar

from tfcaption.data import load_dataset, read_captions
from tfcaption.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("shard_cache")
    monkeypatch.setenv("TFCAPTION_CACHE", str(path))
    return path


def create_row(seed, path=None, **fields):
    return {"image": {"bytes": create_png(seed), "path": path}, "text": f"Image {seed}", **fields}


def assert_images_match_captions(data, seeds):
    examples = [example for split in data.splits.values() for example in split]
    actual = {example.captions[0]: example.image.read_bytes() for example in examples}
    assert len(examples) == len(seeds)
    assert actual == {f"Image {seed}": create_png(seed) for seed in seeds}


@pytest.mark.parametrize("path", [None, "image.png", "../../outside.png", "/a/" + "é" * 300])
def test_parquet_images_with_equal_or_missing_names_stay_distinct(tmp_path, cache, path):
    shards = {"train-00000-of-00002": "ab", "train-00001-of-00002": "c", "validation-0": "d"}
    for name, seeds in (shards | {"test-0": "e"}).items():
        write_parquet(tmp_path / f"data/{name}.parquet", [create_row(seed, path) for seed in seeds])
    data = load_dataset(tmp_path)
    assert_images_match_captions(data, "abcde")
    assert [len(split) for split in data.splits.values()] == [3, 1, 1]
    assert all(e.image.resolve().is_relative_to(cache) for e in data.splits["train"])


@pytest.mark.parametrize("path", [None, "a.png"])
def test_parquet_rows_of_one_image_are_merged(tmp_path, path):
    rows = [create_row("a", path), create_row("b"), create_row("a", path, text="Second")]
    records = read_captions(write_parquet(tmp_path / "c.parquet", rows))
    assert [record.captions for record in records] == [("Image a", "Second"), ("Image b",)]


def test_parquet_binary_column_with_name_column(tmp_path):
    rows = [{"jpg": create_png(s), "key": s, "meta": {"caption": f"Image {s}"}} for s in "abc"]
    assert_images_match_captions(load_dataset(write_parquet(tmp_path / "c.parquet", rows)), "abc")
    rows = [create_row(seed, filename=f"{seed}.png", mask=b"x") for seed in "abc"]
    data = load_dataset(write_parquet(tmp_path / "c.parquet", rows))
    assert {example.id for _, example in index_examples(data).values()} == {
        f"{seed}.png" for seed in "abc"
    }


def test_parquet_without_images_names_files(tmp_path):
    path = write_parquet(tmp_path / "c.parquet", [{"file_name": "a.png", "text": ["Dog", "Pup"]}])
    assert read_caption_map(path) == {"a.png": ("Dog", "Pup")}


def test_nothing_is_extracted_for_captions_alone_or_before_column_error(tmp_path, cache):
    path = write_parquet(tmp_path / "c.parquet", [create_row("a", caption="Other")])
    with pytest.raises(InputError, match="`caption_column`"):
        load_dataset(path)
    assert read_captions(path, caption_column="caption")[0].captions == ("Other",)
    assert not list(cache.iterdir())


def test_deleted_or_truncated_extracted_image_is_restored(tmp_path):
    path = write_parquet(tmp_path / "c.parquet", [create_row(s, f"{s}.png") for s in "abc"])
    examples = index_examples(load_dataset(path))
    examples["a.png"][1].image.unlink()
    examples["b.png"][1].image.write_bytes(b"")
    assert_images_match_captions(load_dataset(path), "abc")


def test_parquet_without_pyarrow_names_extra(tmp_path, monkeypatch):
    write_parquet(tmp_path / "c.parquet", [create_row("a")])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"tfcaption\[parquet\]"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("suffixes", [["txt"], ["json"], ["json", "txt"]])
def test_webdataset_shards_with_equal_keys_stay_distinct(tmp_path, suffixes):
    for number, seeds in enumerate(["ab", "cd"]):
        members = []
        for key, seed in enumerate(seeds):
            texts = {"txt": f"Image {seed}", "json": json.dumps({"caption": f"Image {seed}"})}
            members += [(f"../{key}.png", create_png(seed))]
            members += [(f"../{key}.{suffix}", texts[suffix]) for suffix in suffixes]
        write_tar(tmp_path / f"0000{number}.tar", members)
        write_parquet(tmp_path / f"0000{number}.parquet", [{"url": "x.jpg", "caption": "No"}])
    data = load_dataset(tmp_path)
    assert data.format == "WebDataset"
    assert_images_match_captions(data, "abcd")


def test_archive_that_is_no_valid_shard_is_refused(tmp_path, cache):
    path = write_tar(tmp_path / "c.tar", [("a.png", b"x"), ("captions.csv", "a.png,Dog")])
    with pytest.raises(InputError, match="Unpack it"):
        load_dataset(path)
    write_tar(path, [("a.txt", "Dog"), ("a.png", b"x" * 5000)])
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"Cannot read .* as a tar archive"):
        load_dataset(path)
    assert not list(cache.iterdir())
