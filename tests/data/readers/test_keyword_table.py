import pytest
from sample_files import create_workbook, write_file

from tfcaption.data import read_keyword_table
from tfcaption.errors import InputError

ROWS = [
    ["图片", "关键词"],
    ["a.jpg", "狗 草地"],
    ["b.jpg", "猫,沙发"],
    ["c.jpg", ""],
    ["a.jpg", "球；狗"],
]
EXPECTED = {"a.jpg": [("狗", "草地"), ("球", "狗")], "b.jpg": [("猫", "沙发")], "c.jpg": [()]}


@pytest.mark.parametrize("rows", [ROWS, ROWS[1:]], ids=["header", "no header"])
def test_each_row_gives_one_keyword_tuple(tmp_path, rows):
    path = write_file(tmp_path / "k.csv", "\n".join(map(",".join, rows)))
    assert read_keyword_table(path) == EXPECTED
    create_workbook({"Sheet": rows}).save(tmp_path / "k.xlsx")
    assert read_keyword_table(tmp_path / "k.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,caption\na.jpg,A dog", "image,keywords"),
        ("image,keywords\n,dog", "line 2: no image name"),
    ],
)
def test_invalid_table_error_names_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_keyword_table(write_file(tmp_path / "k.csv", text))
