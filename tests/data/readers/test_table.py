import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import create_workbook, read_caption_map, write_file

from tfcaption.data import read_captions
from tfcaption.errors import InputError
from tfcaption.utils.tables import escape_spreadsheet_cell

EXPECTED = {"a.jpg": ("A dog, running",), "b.jpg": ("A cat",)}


@pytest.mark.parametrize(
    "text",
    [
        'image,caption\na.jpg,"A dog, running"\nb.jpg,A cat\n',
        "image,caption\na.jpg,A dog, running\nb.jpg,A cat",
        "image,caption,\na.jpg,A dog, running\nb.jpg,A cat,",
        '\ufeffFile Name, Description\r\na.jpg, "A dog, running"\r\nb.jpg, A cat\r\n',
        "sep=;\nMy photos;\n;\nIMAGE;TEXT\na.jpg;A dog, running\n;\n\nb.jpg;A cat",
        "caption\tprice\timage_path\rA dog, running\t3\t.\\a.jpg\rA cat\t4\t./b.jpg\r",
        "图片，描述\na.jpg，A dog, running\nb.jpg，A cat",
        'image,caption\na.jpg,"A dog,\nrunning"\n\ufeffimage,caption\nb.jpg,A\xa0\u2028cat\u200b',
        "a.jpg,A dog, running\nb.jpg,A cat",
        "a.jpg\tA dog, running\nb.jpg\tA cat",
        'image,caption_1,caption_2\na.jpg,"A dog, running",\nb.jpg,#N/A,A cat',
        'filename,raw\na.jpg,"[\'A dog, running\']"\nb.jpg,"[""A cat""]"',
        "image_name| comment_number| comment\na.jpg| 0| A dog, running\nb.jpg| 4   A cat",
        "id,Foto,caption\n2,a.jpg,A dog, running\n1,b.jpg,A cat",
        "Bild;Text\na.jpg;A dog, running\nb.jpg;A cat",
        "image,file name,caption\n,a.jpg,A dog, running\n,b.jpg,A cat",
    ],
)
def test_table_variants_give_equal_captions(tmp_path, capsys, text):
    assert read_caption_map(write_file(tmp_path / "captions.txt", text)) == EXPECTED
    assert not capsys.readouterr().err


@given(
    st.lists(st.text("ab狗 ,;|\"'\t\n#", max_size=12).map("x{}".format), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_writer_output_round_trips(tmp_path_factory, captions, delimiter, quoting):
    text = io.StringIO()
    rows = [["image", "caption"], *(["a.jpg", caption] for caption in captions)]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    path = write_file(tmp_path_factory.getbasetemp() / "round_trip.csv", text.getvalue())
    expected = tuple(" ".join(caption.split()) for caption in captions)
    assert read_caption_map(path) == {"a.jpg": expected}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_caption_command_output_round_trips(tmp_path, suffix):
    captions = {"-a.jpg": "-20℃ outside", "b.jpg": "=1+1 on a board", "c.jpg": '\'Tis a "cat", wet'}
    header = ["image", "caption", "score", "confidence", "alternatives", "error"]
    rows = [[name, text, -0.5, 0.9, "One\nTwo", ""] for name, text in captions.items()]
    rows.insert(0, ["bad.jpg", "", None, None, "", "damaged or truncated"])
    path = tmp_path / f"out{suffix}"
    if suffix == ".csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            escaped = [[escape_spreadsheet_cell(str(cell or "")) for cell in row] for row in rows]
            csv.writer(file).writerows([header, *escaped])
    elif suffix == ".jsonl":
        alternatives = {"alternatives": [{"caption": "Other", "score": -1}]}
        objects = [dict(zip(header, row, strict=True)) | alternatives for row in rows]
        write_file(path, "\n".join(map(json.dumps, objects)))
    else:
        workbook = create_workbook({"captions": [header, *rows]})
        for cell in workbook["captions"]["B"]:
            cell.data_type = "s"
        workbook.save(path)
    assert read_caption_map(path) == {name: (text,) for name, text in captions.items()}


def test_stray_quote_consumes_no_rows(tmp_path):
    text = 'image,caption\na.jpg,"A dog\nb.jpg,"Stop" sign\nc.jpg,A 5"\n'
    expected = {"a.jpg": ('"A dog',), "b.jpg": ('"Stop" sign',), "c.jpg": ('A 5"',)}
    assert read_caption_map(write_file(tmp_path / "c.csv", text)) == expected
    path = write_file(tmp_path / "c.csv", 'image,caption\na.jpg,"A dog\nc.jpg,A 5"\n')
    assert list(read_caption_map(path)) == ["a.jpg", "c.jpg"]


def test_invalid_rows_are_logged_by_line(tmp_path, capsys):
    rows = [f"a.jpg,Dog {i},x" for i in range(7)]
    rows += ["b.jpg,Cat,x", "b.jpg, ,x", ",Cow,x", "c.jpg,Hen, brown,x", f"d.jpg,{'a' * 2001},x"]
    path = write_file(tmp_path / "c.csv", "\n".join(["image,caption,note", *rows]))
    counts = {name: len(captions) for name, captions in read_caption_map(path).items()}
    assert counts == {"a.jpg": 7, "b.jpg": 1}
    messages = capsys.readouterr().err.splitlines()
    reasons = ["empty caption", "no image name", "more cells", "longer than 2,000"]
    for line, (message, reason) in enumerate(zip(messages, reasons, strict=True), 10):
        assert reason in message and f"line {line}" in message


def test_flagged_rows_are_skipped(tmp_path, capsys):
    text = "image,caption,is_rejected\na.jpg,Dog,False\na.jpg,Spam,TRUE\na.jpg,Pup,0"
    assert read_caption_map(write_file(tmp_path / "c.csv", text)) == {"a.jpg": ("Dog", "Pup")}
    assert "marked is_rejected" in capsys.readouterr().err


def test_optional_columns(tmp_path):
    text = "image_id,图片,描述,关键词,Split,group\n7.0,a.jpg,真皮座椅,座椅、真皮 ,Validation,Ａ1"
    [record] = read_captions(write_file(tmp_path / "c.csv", text))
    assert (record.id, record.keywords) == ("7", ("座椅", "真皮"))
    assert (record.split, record.group) == ("val", "a1")


def test_named_columns(tmp_path):
    path = write_file(tmp_path / "c.csv", "sku,caption_en,caption_zh\na,A dog,一只狗")
    for caption_column, expected in [
        ("caption_zh", ("一只狗",)),
        ("caption_zh,caption_en", ("一只狗", "A dog")),
    ]:
        captions = read_caption_map(path, image_column="SKU", caption_column=caption_column)
        assert captions == {"a": expected}
    with pytest.raises(InputError, match=r"no caption column 'french'.*'caption_en'"):
        read_captions(path, image_column="sku", caption_column="french")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,caption_en,caption_zh\na.jpg,Dog,狗", "`caption_column`"),
        ("image,english\na.jpg,Dog", "`caption_column`"),
        ("image,photo,caption\na.jpg,b.jpg,Dog", "`image_column`"),
        ("a.jpg,0,Dog\na.jpg,1,Cat", "header"),
        ("image,caption,split\na.jpg,Dog,trian", "line 2.*trian"),
        ("image,caption,split\na.jpg,Dog,train\na.jpg,Pup,test", "in both train and test"),
        ("image,caption\n", "no usable caption"),
        ("", "empty"),
    ],
)
def test_ambiguous_table_error_names_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_captions(write_file(tmp_path / "c.csv", text))
