import pytest
from sample_files import read_caption_map, write_file, write_images, write_parquet, write_tar

from tfcaption.data.captions import read_annotations
from tfcaption.errors import InputError


def test_tags_do_not_replace_missing_caption_sidecar(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "other/c.png")
    for name, text in {"a.caption": "A dog", "b.txt": "tag, tag", "other/c.txt": "A cow"}.items():
        write_file(tmp_path / name, text)
    [annotations] = read_annotations(tmp_path)
    assert [(r.file_name, r.captions) for r in annotations.records] == [
        ("a.png", ("A dog",)),
        ("other/c.png", ("A cow",)),
    ]
    assert [skipped.reason for skipped in annotations.skipped] == ["no caption file"]


def test_json_sidecars_are_read_without_text_or_on_request(tmp_path):
    write_images(tmp_path, "a.png")
    write_file(tmp_path / "a.json", {"url": "x.jpg", "caption": "A dog", "long": {"fr": "Chien"}})
    assert read_caption_map(tmp_path) == {"a.png": ("A dog",)}
    write_file(tmp_path / "a.txt", "From the text file")
    assert read_caption_map(tmp_path) == {"a.png": ("From the text file",)}
    assert read_caption_map(tmp_path, caption_column="long.fr") == {"a.png": ("Chien",)}


def test_annotation_file_named_like_image_is_not_sidecar(tmp_path):
    write_images(tmp_path, "a.png", "captions.png")
    write_file(tmp_path / "captions.json", {"a.png": "A dog"})
    assert read_caption_map(tmp_path) == {"a.png": ("A dog",)}


def test_shards_and_tentative_files_yield_to_annotation_files(tmp_path):
    write_file(tmp_path / "descriptions.txt", "a_1 A cat")
    assert read_caption_map(tmp_path) == {"a_1": ("A cat",)}
    write_file(tmp_path / "classes.json", {"0": "golden retriever"})
    write_parquet(tmp_path / "copy.parquet", [{"image": "a.png", "caption": "A cow"}])
    assert read_caption_map(tmp_path) == {"a.png": ("A cow",)}
    write_tar(tmp_path / "images.tar", [("a.png", b"x")])
    write_file(tmp_path / "captions.csv", "image,caption\na.png,A dog")
    assert read_caption_map(tmp_path) == {"a.png": ("A dog",)}


def test_shards_of_different_datasets_are_refused(tmp_path):
    for name in ("en/train-0", "en/train-1", "en/test-0", "fr/train-0"):
        write_parquet(tmp_path / f"{name}.parquet", [{"image": f"{name}.png", "text": "Dog"}])
    with pytest.raises(InputError, match="several annotation files"):
        read_annotations(tmp_path)
    assert len(read_annotations(tmp_path / "en")) == 3
