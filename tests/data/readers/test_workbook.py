import tracemalloc

import pytest
from openpyxl.styles import Font
from sample_files import create_workbook, read_caption_map

from tfcaption.data import read_captions
from tfcaption.data.captions import read_annotations
from tfcaption.errors import InputError

HEADER = ["image", "caption"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "captions.xlsx"


def test_title_rows_merged_cells_and_split_sheets(path):
    workbook = create_workbook(
        {
            "About": [["About these images"]],
            "Train": [["商品目录"], [], ["图片", "描述"], ["a.jpg", "一只狗"], [None, "小狗"]],
            "test": [HEADER, [42, "一只猫", "checked"]],
        }
    )
    workbook["Train"].merge_cells("A4:A5")
    workbook.save(path)
    records = [(r.file_name, r.captions, r.split) for r in read_captions(path)]
    assert records == [("a.jpg", ("一只狗", "小狗"), "train"), ("42", ("一只猫",), "test")]


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["Training data", "Test set (final)"], ["train", "test"]),
        (["商品训练集", "商品验证集"], ["train", "val"]),
        (["Products", "Test images"], [None, "test"]),
        (["Toy train", "Contest"], [None, None]),
    ],
)
def test_sheet_titles_name_splits(path, titles, expected):
    create_workbook({t: [HEADER, [f"{i}.jpg", "Dog"]] for i, t in enumerate(titles)}).save(path)
    assert [record.split for record in read_captions(path)] == expected


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_not_read(path, state):
    workbook = create_workbook(
        {"New": [HEADER, ["a.jpg", "Dog"]], "Old": [HEADER, ["a.jpg", "No"]]}
    )
    workbook["Old"].sheet_state = state
    workbook.save(path)
    [annotations] = read_annotations(path)
    assert [record.captions for record in annotations.records] == [("Dog",)]
    assert annotations.notes == ["Hidden sheets of captions.xlsx, not read: Old."]


@pytest.mark.parametrize("header", [[], [[None, "Bild", "Text"]]])
def test_image_column_is_found_by_content(path, header):
    create_workbook({"Sheet": [*header, [None, "a.jpg", "Dog"], [None, "b.jpg", "Cat"]]}).save(path)
    assert read_caption_map(path) == {"a.jpg": ("Dog",), "b.jpg": ("Cat",)}


def test_auxiliary_sheets_are_not_read(path):
    sheets = {
        "Categories": [["id", "description"], [1, "Pets"]],
        "Remarks": [["a.jpg", "Blurred"]],
        "Review": [["Bild", "comment"], ["a.jpg", "Retake"]],
        "Captions": [HEADER, ["a.jpg", "Dog"]],
    }
    create_workbook(sheets).save(path)
    assert read_caption_map(path) == {"a.jpg": ("Dog",)}


def test_missing_column_error_lists_header(path):
    create_workbook({"Sheet": [["image", "english"], ["a.jpg", "Dog"]]}).save(path)
    with pytest.raises(InputError, match=r"no caption column .*'english'"):
        read_captions(path)


def test_only_escaped_line_breaks_are_decoded(path):
    create_workbook({"Sheet": [HEADER, ["tile_x0012_y7.jpg", "A_x000D_\ndog"]]}).save(path)
    assert read_caption_map(path) == {"tile_x0012_y7.jpg": ("A dog",)}


def test_styled_empty_cells_take_no_memory(path):
    workbook = create_workbook({"Sheet": [HEADER, ["a.jpg", "Dog"]]})
    for row in [*range(1, 500), 1_048_576]:
        workbook["Sheet"].cell(row, 16_384).font = Font(bold=True)
    workbook.save(path)
    read_captions(path)  # Imports are not measured.
    tracemalloc.start()
    try:
        assert read_caption_map(path) == {"a.jpg": ("Dog",)}
        assert tracemalloc.get_traced_memory()[1] < 2_000_000  # Dense rows take 65 MB.
    finally:
        tracemalloc.stop()
