import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.data import Dataset, Example, Skipped, log_skipped, select_subset
from tfcaption.errors import InputError

DOG, CAT = Example(1, "dog.jpg", "A dog."), Example(2, "cat.jpg", ["A cat.", "It sits."])


def test_dataset_converts_plain_values():
    data = Dataset({"train": [DOG], "val": [CAT]})
    assert data.splits == {"train": (DOG,), "val": (CAT,), "test": ()}
    assert (DOG.image, DOG.captions, data.language) == (Path("dog.jpg"), ("A dog.",), "en")
    assert Dataset({"train": [Example(1, "dog.jpg", "一只狗")]}).language == "zh"


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": [DOG], "test": [Example(3, "dog.jpg", "Dog")]}, "in both train and test"),
        ({"train": [DOG], "val": [Example("1", "cow.jpg", "Cow")]}, "id 1 is used"),
        ({"train": [Example(1, "dog.jpg", [" "])]}, "no caption"),
        ({"dev": [DOG]}, "train, val and test"),
    ],
)
def test_invalid_splits_are_rejected(splits, message):
    with pytest.raises(InputError, match=message):
        Dataset(splits)


def test_limit_is_recorded_in_source():
    data = Dataset({"train": [DOG, CAT]}, source={"source": "pets"}).limit(1).limit(5)
    assert (len(data.splits["train"]), data.source["limit"]) == (1, 1)
    with pytest.raises(InputError, match="`limit`"):
        data.limit(0)


def test_exclude_images_lists_them_as_skipped():
    data = Dataset({"train": [DOG, CAT]}).exclude_images({Path("dog.jpg"): "empty file"})
    assert (data.splits["train"], data.skipped) == ((CAT,), (Skipped("dog.jpg", "empty file"),))


def test_reading_needs_neither_tensorflow_nor_utf8_locale(write_file):
    path = write_file("captions.csv", "图片,描述\na.jpg,一只狗\n")
    code = (
        "import sys; from tfcaption.data import read_captions, summary;"
        "print(ascii(read_captions(sys.argv[1])[0].captions), 'tensorflow' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-X", "utf8=0", "-c", code, path],
        env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == f"{('一只狗',)!a} False", result.stderr


def test_language_accepts_any_bcp47_code():
    assert Dataset({"train": [DOG]}, language="pt_br").language == "pt-BR"
    with pytest.raises(InputError, match="BCP 47"):
        Dataset({"train": [DOG]}, language="not a code")


def test_limit_samples_every_class_of_sorted_data():
    examples = [Example(index, f"{index}.jpg", "A field") for index in range(2100)]
    subset = Dataset({"train": examples}).limit(200).splits["train"]
    assert {example.id // 100 for example in subset} == set(range(21))


@given(st.lists(st.integers(), unique=True), st.integers(1, 10))
def test_subset_is_ordered_nested_and_independent_of_order(ids, limit):
    indices = select_subset(ids, limit)
    assert indices == sorted(indices) and len(indices) == min(limit, len(ids))
    assert set(indices) <= set(select_subset(ids, limit + 1))
    assert {ids[i] for i in indices} == {ids[::-1][i] for i in select_subset(ids[::-1], limit)}


def test_subset_selects_known_ids_first():
    assert select_subset(range(100), 3, {"99", "0", "41"}) == [0, 41, 99]


def test_merge_splits_moves_all_examples_and_clears_source():
    data = Dataset({"train": [DOG], "val": [CAT]}, source={"source": "pets"}).merge_splits("test")
    assert (data.splits, data.source) == ({"train": (), "val": (), "test": (DOG, CAT)}, {})


def test_log_skipped_counts_every_item_in_few_lines(capsys):
    log_skipped(Skipped(f"{i}.jpg", f"reason {i % 7}") for i in range(700))
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Skipped 100 (reason 0): 0.jpg, 7.jpg, 14.jpg, 21.jpg, 28.jpg, ..."
    assert lines[5:] == ["Skipped 200 more for other reasons."]
