from pathlib import Path

import pytest
from sample_files import write_file

from tfcaption.errors import InputError
from tfcaption.evaluation.results import CaptionSource, read_pairs

CAPTIONS = {42: "A dog runs on grass", 43: "Two men, one bike", 44: "A red bus in town"}
RESULTS = [{"image_id": image_id, "caption": text} for image_id, text in CAPTIONS.items()]
REFERENCES = {
    "images": [{"id": image_id, "file_name": f"val/p{image_id}.jpg"} for image_id in CAPTIONS],
    "annotations": RESULTS,
}
SPLIT_TABLE = "image,caption,split\na.jpg,a dog,train\nb.jpg,a cat,test\nc.jpg,a bus,test\n"


def format_table(header, row_template):
    return "\n".join([*header, *(row_template.format(*item) for item in CAPTIONS.items())])


def create_karpathy(splits, **id_offsets):
    """Return references for 1.tif, 2.tif, ..., whose ids are the file number plus an offset."""
    return {
        "images": [
            {"filename": f"{number}.tif", "split": split, "sentences": [{"raw": f"File {number}"}]}
            | {key: number + offset for key, offset in id_offsets.items()}
            for number, split in enumerate(splits.split(), 1)
        ]
    }


def create_results(file_numbers, offset):
    return [{"image_id": number + offset, "caption": f"File {number}"} for number in file_numbers]


def assert_matched(pairs, count):
    assert len(pairs.predictions) == count
    assert {key: (text,) for key, text in pairs.predictions.items()} == pairs.references


@pytest.fixture
def pair_files(tmp_path):
    """Call `read_pairs` on two files, given as paths, bytes, text or JSON values."""

    def pair_files(results=RESULTS, references=REFERENCES, encodings=(None, None), **options):
        paths = [
            content if isinstance(content, Path) else write_file(tmp_path / name, content)
            for name, content in (("results", results), ("references", references))
        ]
        return read_pairs(*map(CaptionSource, paths, encodings, strict=True), **options)

    return pair_files


@pytest.mark.parametrize(
    "results",
    [
        RESULTS[::-1],
        [{"image_id": str(image_id), "caption": text} for image_id, text in CAPTIONS.items()],
        [{"image_id": f"p{image_id}", "caption": text} for image_id, text in CAPTIONS.items()],
        {str(image_id): text for image_id, text in CAPTIONS.items()},
        {str(image_id): [{"caption": text}] for image_id, text in CAPTIONS.items()},
        format_table([], '{{"image": "/home/me/val/p{}.jpg", "caption": "{}", "score": -1.5}}'),
        format_table(["image_id,caption"], '{},"{}"').encode("utf-8-sig"),
        format_table(["File name;Description"], r"C:\photos\val\P{}.JPG;{}"),
        format_table([], "p{}.png\t{}"),
        format_table(["image_id,caption"], '00{}.0,"<start> {} <end>"'),
    ],
    ids=lambda results: str(results)[:30],
)
def test_results_formats_match_references(pair_files, results):
    assert_matched(pair_files(results), 3)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (RESULTS[:2], r"Missing.* 1 image: 44\.\nUse `subset`"),
        ([*RESULTS, {"image_id": 7, "caption": "a cow"}], "Extra.*'7'"),
        ([*RESULTS, RESULTS[0]], "Repeated.*'42'"),
        ([*RESULTS, {"image_id": "p42.jpg", "caption": ""}], "Repeated.*'42'"),
        (format_table(["image,caption"], 'train/p{}.jpg,"{}"'), "Extra.*train/p42.jpg"),
        ([*RESULTS[1:], {"caption": "a cow"}], "(?s)Missing.*42.*no image name.*entry 3"),
        (RESULTS * 5, "arguments swapped"),
        (format_table(["image,guess"], 'p{}.jpg,"{}"'), "`results_caption_column`"),
        ('[{"image_id": 42, "capt', "not valid JSON"),
    ],
)
def test_mismatch_error_names_images(pair_files, results, message):
    with pytest.raises(InputError, match=message):
        pair_files(results)


@pytest.mark.parametrize(
    ("splits", "ids", "file_numbers", "offset"),
    [
        ("train test test train", {"imgid": -1}, [2, 3], -1),
        ("train test test train", {"imgid": -1}, [2, 3], 0),
        ("train train train", {"imgid": -1}, [1, 2, 3], -1),
        ("train train train", {"imgid": -1}, [1, 2, 3], 0),
        ("train train train", {"imgid": 0}, [2], 0),
        ("train train train", {"imgid": -1, "cocoid": 1}, [1], 1),
        ("train train test test", {"imgid": -1, "cocoid": 2}, [3, 4], -1),
    ],
    ids=["imgid", "stem", "all imgid", "all stem", "schemes agree", "cocoid", "imgid not cocoid"],
)
def test_one_id_scheme_is_selected_for_all_results(pair_files, splits, ids, file_numbers, offset):
    results, references = create_results(file_numbers, offset), create_karpathy(splits, **ids)
    assert_matched(pair_files(results, references, subset=True), len(file_numbers))


def test_equally_fitting_id_schemes_are_refused(pair_files):
    references = create_karpathy("test test test test", imgid=-1)
    with pytest.raises(InputError, match=r"2 is 3\.tif by imgid, and 2\.tif by the number"):
        pair_files(create_results([2, 3], 0), references, subset=True)


def test_unknown_id_is_not_matched_by_another_scheme(pair_files):
    references = create_karpathy("test test test", cocoid=10)
    with pytest.raises(InputError, match=r"Extra.*'3'"):
        pair_files(create_results([1, 2], 10) + create_results([3], 0), references)


def test_table_with_imgid_and_cocoid_matches_either(pair_files):
    references = [
        {"filename": f"{n}.jpg", "imgid": n + 10, "cocoid": n + 20, "sentences": [f"File {n}"]}
        for n in (1, 2)
    ]
    for offset in (10, 20):
        pairs = pair_files(create_results([1, 2], offset), references)
        assert_matched(pairs, 2)
        assert pairs.image_names == {11: "1.jpg", 12: "2.jpg"}


def test_coco_file_names_match_bare_numbers(pair_files):
    by_name = {f"COCO_val2014_{number:012}.jpg": text for number, text in CAPTIONS.items()}
    assert_matched(pair_files(by_name, RESULTS), 3)
    assert_matched(pair_files(RESULTS, by_name), 3)


def test_name_of_two_images_is_refused(pair_files):
    results = "image,caption\n1.jpg,a cat"
    references = "image,caption\ntrain/1.jpg,a dog\ntest/1.jpg,a cat"
    with pytest.raises(InputError, match=r"any of 'train/1\.jpg', 'test/1\.jpg'"):
        pair_files(results, references)
    assert_matched(pair_files(results, references, split="test"), 1)


def test_subset_omits_images_without_prediction(pair_files):
    pairs = pair_files(RESULTS[:2], subset=True)
    assert_matched(pairs, 2)
    assert pairs.notes == ["Omitted 1 image with no prediction: 44."]


def test_empty_prediction_is_kept(pair_files):
    assert pair_files([*RESULTS[:2], {"image_id": 44, "caption": ""}]).predictions[44] == ""


def test_empty_references_are_dropped_and_counted(pair_files):
    annotations = [*RESULTS[:2], {"image_id": 42, "caption": " "}, {"image_id": 44, "caption": ""}]
    pairs = pair_files(RESULTS, REFERENCES | {"annotations": annotations})
    assert pairs.references == {42: (CAPTIONS[42],), 43: (CAPTIONS[43],), 44: ()}
    assert pairs.notes[0].startswith("Dropped 2 from the references (empty caption)")


def test_results_within_one_split_are_paired_with_that_split(pair_files):
    pairs = pair_files("image,caption\nb.jpg,a cat\nc.jpg,a bus", SPLIT_TABLE)
    assert_matched(pairs, 2)
    assert pairs.notes == ["Scored the test split."]
    with pytest.raises(InputError, match=r"Missing.* 1 image: 'c.jpg'"):
        pair_files("image,caption\nb.jpg,a cat", SPLIT_TABLE)


def test_split_argument_selects_split(pair_files):
    pairs = pair_files(SPLIT_TABLE, SPLIT_TABLE, split="test")
    assert pairs.notes[-1] == "Scored the test split. Omitted 1 prediction."
    assert_matched(pairs, 2)
    assert_matched(pair_files(SPLIT_TABLE, SPLIT_TABLE), 3)
    with pytest.raises(InputError, match=r"no val split \(they state: test, train\)"):
        pair_files(SPLIT_TABLE, SPLIT_TABLE, split="val")


def test_encoding_error_names_parameter_of_failing_file(pair_files):
    text = "图片,描述\na.jpg,红色手机壳\n"
    with pytest.raises(InputError, match="`encoding`"):
        pair_files(text.encode("gbk"), text.encode("gbk"))
    with pytest.raises(InputError, match="`results_encoding`") as error:
        pair_files(text.encode("gbk"), text, encodings=("utf-8", "utf-8"))
    assert error.value.parameter == "results_encoding"
    assert_matched(pair_files(text, text.encode("gbk"), encodings=("utf-8", "gbk")), 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("has_null_data", "no image name"),
        ("key_error", "Not used: captio, image_i"),
        ("less_data_number", "Missing.*d9a9a8cf"),
        ("more_data_number", "Extra.*473d0l"),
        ("wrong_name", "(?s)Extra.*89a9a8cf.*Missing.*d9a9a8cf"),
    ],
)
def test_ai_challenger_submissions(pair_files, real_data, name, message):
    directory = real_data / "formats" / "ai_challenger_eval"
    references = directory / "id_to_words.json"
    assert len(pair_files(directory / "id_to_test_caption.json", references).predictions) == 3
    with pytest.raises(InputError, match=message):
        pair_files(directory / f"{name}.json", references)
