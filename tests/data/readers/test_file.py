import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import read_caption_map, write_file

from tfcaption.data import Record, read_captions
from tfcaption.data.dataset import UnusedOptionError
from tfcaption.data.readers import text_file
from tfcaption.errors import InputError

COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 7, "caption": "Dog"}, {"image_id": "7", "caption": "Pup\n"}],
}
KEYWORD_PAPER = {
    "images": [{"id": 7, "file_name": "a.jpg", "keywords": "座椅 真皮"}],
    "annotations": [{"image_id": 7, "id": 1, "description": "真皮座椅，很舒服"}],
}
KARPATHY = {
    "images": [
        {
            "filepath": "val2014",
            "filename": "a.jpg",
            "imgid": 0,
            "cocoid": 7,
            "split": "restval",
            "sentences": [{"raw": "Dog.", "tokens": ["dog"]}, {"tokens": ["a", "pup"]}],
        }
    ]
}
RECORD = Record("a.jpg", "a.jpg", ("Dog", "Pup"))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.json", COCO, Record(7, "a.jpg", ("Dog", "Pup"))),
        (
            "c.json",
            {"images": COCO["images"], "captions": COCO["annotations"]},
            Record(7, "a.jpg", ("Dog", "Pup")),
        ),
        (
            "c.json",
            KEYWORD_PAPER,
            Record(7, "a.jpg", ("真皮座椅，很舒服",), None, ("座椅", "真皮")),
        ),
        ("c.json", KARPATHY, Record(7, "val2014/a.jpg", ("Dog.", "a pup"), "train")),
        ("c.json", [{"url": "x", "image_id": "a.jpg", "caption": ["Dog", "Pup"]}], RECORD),
        ("c.json", '{"image":"a.jpg","text":"Dog"}\n{"image":"a.jpg","text":"Pup"}', RECORD),
        ("c.JSONL", '\n{"file_name": "a.jpg", "text": ["Dog", "Pup"]} \r\n\n', RECORD),
        ("c.token", "a.jpg#0\tDog\r\n\r\na.jpg#1\tPup", RECORD),
        ("c.txt", '\ufeffa.jpg#zhc#0 Dog\na.jpg#zhc#1\t"Pup"', RECORD),
        ("c.txt", "a.jpg Dog\na.jpg  Pup\n", RECORD),
        ("c.txt", "10_a3 A dog, wet\n", Record("10_a3", "10_a3", ("A dog, wet",))),
    ],
)
def test_format_is_detected_from_content(tmp_path, name, content, expected):
    assert read_captions(write_file(tmp_path / name, content)) == [expected]


@pytest.mark.parametrize("text", ["A dog runs\nTwo cats\nA bus waits", "0 0.5 0.5\n0 0.1 0.2"])
def test_prose_and_numbers_are_not_description_files(tmp_path, text):
    with pytest.raises(InputError, match="no known format"):
        read_captions(write_file(tmp_path / "c.txt", text))


def test_size_limit_applies_after_decompression(tmp_path, monkeypatch):
    content = gzip.compress(json.dumps(COCO).encode() + b" " * 1000)
    path = write_file(tmp_path / "c.json.gz", content)
    assert read_captions(path)[0].captions == ("Dog", "Pup")
    monkeypatch.setattr(text_file, "MAX_ANNOTATION_BYTES", 500)
    with pytest.raises(InputError, match="limit of 500 bytes"):
        read_captions(path)


@pytest.mark.parametrize("encoding", ["gbk", "cp936", "utf-16-le"])
def test_encoding_without_byte_order_mark_must_be_named(tmp_path, encoding):
    path = write_file(tmp_path / "c.csv", "image,caption\na.jpg,一只狗", encoding)
    with pytest.raises(InputError, match="`encoding"):
        read_captions(path)
    assert read_caption_map(path, encoding=encoding) == {"a.jpg": ("一只狗",)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_overrides_encoding(tmp_path, encoding):
    path = write_file(tmp_path / "c.csv", "\ufeffimage,caption\r\na.jpg,一只狗", encoding)
    assert read_caption_map(path) == read_caption_map(path, encoding="gbk")
    assert read_caption_map(path) == {"a.jpg": ("一只狗",)}


@pytest.mark.parametrize("encoding", ["chinese-ish", "hex"])
def test_unknown_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match=f"text encoding.*{encoding}"):
        read_captions(write_file(tmp_path / "c.json", COCO), encoding=encoding)


@pytest.mark.parametrize(
    ("name", "content", "location"),
    [
        ("c.token", "a.jpg#0\tDog\nand more", "line 2"),
        ("c.jsonl", '{"image": "a.jpg", "text": "Dog"}\n{"image": "b.jpg", "te', "line 2"),
        ("c.jsonl", '{"image": "a.jpg", "text": "Dog"}\n{"image": "b.jpg", "text": 5}', "line 2"),
        (
            "c.json",
            {**COCO, "annotations": [*COCO["annotations"], {"image_id": 8}]},
            "annotation 3",
        ),
    ],
)
def test_malformed_entry_is_skipped_and_logged(tmp_path, capsys, name, content, location):
    assert list(read_caption_map(write_file(tmp_path / name, content))) == ["a.jpg"]
    assert location in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", '{"images": [', "not valid JSON.*line 1"),
        ("c.json", "[" * 100_000, "not valid JSON"),
        ("c.json", '{"a":' * 3000 + "1" + "}" * 3000, "nested too deeply|not valid JSON"),
        ("c.json", {"model": "x"}, "no image column.*'model'"),
        ("c.json", {**COCO, "annotations": [{"image_id": 7, "bbox": []}]}, "holds boxes"),
        (
            "c.json",
            {**COCO, "images": [*COCO["images"], {"id": 7, "file_name": "b.jpg"}]},
            "both a.jpg",
        ),
        ("c.xlsx", "image,caption", "Excel workbook"),
        ("c.parquet", "image,caption", "as Parquet"),
        ("c.tar", "image,caption", "as a tar archive"),
        ("c.xls", "image,caption", "Save it as"),
        ("c.tar.gz", "image,caption", "Unpack"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_file_error_names_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_captions(write_file(tmp_path / name, content))


def test_columns_select_fields_of_coco_and_karpathy(tmp_path):
    content = {
        "images": [{"id": 7, "file_name": "a.jpg", "thumbnail": "small/a.jpg"}],
        "annotations": [{"image_id": 7, "caption": "Dog", "translations": {"fr": "Chien"}}],
    }
    coco = write_file(tmp_path / "coco.json", content)
    options = {"image_column": "thumbnail", "caption_column": "annotations.translations.fr"}
    assert read_caption_map(coco, **options) == {"small/a.jpg": ("Chien",)}
    karpathy = write_file(tmp_path / "karpathy.json", KARPATHY)
    assert read_captions(karpathy, caption_column="tokens")[0].captions == ("dog", "a pup")


@pytest.mark.parametrize("parameter", ["image_column", "caption_column"])
@pytest.mark.parametrize("content", [COCO, KARPATHY, "a.jpg#0 Dog", "a.jpg Dog"])
def test_inapplicable_column_is_refused(tmp_path, content, parameter):
    path = write_file(tmp_path / "c.txt", content)
    for source in (path, tmp_path):
        with pytest.raises(UnusedOptionError) as error:
            read_captions(source, **{parameter: "absent"})
        assert error.value.parameter == parameter


def test_word_tokens_are_removed_only_around_every_caption(tmp_path):
    captions = {"a.jpg": "start a dog end", "b.jpg": "start a race end"}
    path = write_file(tmp_path / "c.json", captions)
    assert read_caption_map(path) == {"a.jpg": ("a dog",), "b.jpg": ("a race",)}
    write_file(path, captions | {"b.jpg": "a dead end"})
    assert read_caption_map(path)["a.jpg"] == ("start a dog end",)


KEYS = [
    *("images", "annotations", "id", "image_id", "file_name", "caption", "sentences"),
    *("keywords", "split", "is_rejected", "role", "content", "a.jpg", "0", ""),
]
JSON_VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, float("nan"), "", "a.jpg", "Dog \ud83d", "<p>&#0;"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)


@settings(max_examples=150)
@given(
    JSON_VALUES,
    st.sampled_from(KEYS),
    st.sampled_from(["images", "annotations", "rows", "root"]),
    st.sampled_from([None, None, "caption.0", "annotations.caption", ","]),
)
def test_any_json_gives_printable_captions_or_input_error(
    tmp_path_factory, value, key, position, caption_column
):
    row = {"id": 7, "image_id": 7, "file_name": "a.jpg", "caption": "Dog", key: value}
    content = {"root": value, "rows": [row, value]}.get(position, {**COCO, position: [row, value]})
    path = write_file(tmp_path_factory.getbasetemp() / "any.json", json.dumps(content))
    try:
        records = read_captions(path, caption_column=caption_column)
    except InputError as error:
        assert "any.json" in str(error)
    else:
        assert all(text and text.isprintable() for r in records for text in r.captions)


@pytest.mark.parametrize(
    ("name", "image_count", "caption_count"),
    [
        ("formats/ai_challenger_annotations.excerpt.json", 2, 10),
        ("formats/ai_challenger_eval/id_to_words.json", 3, 15),
        ("formats/flickr30k_results.excerpt.csv", 3, 11),
        ("formats/flickr30k_results_20130124.excerpt.token", 2, 10),
        ("formats/hf_imagefolder_metadata.jsonl", 9, 9),
        ("formats/kaggle_flickr8k_captions.txt", 100, 500),
        ("formats/karpathy_dataset_coco.excerpt.json", 1, 5),
        ("formats/karpathy_dataset_flickr8k.excerpt.json", 1, 5),
    ],
)
def test_real_samples(real_data, name, image_count, caption_count):
    records = read_captions(real_data / name)
    assert len(records) == image_count
    assert sum(len(record.captions) for record in records) == caption_count
