import pytest

from tfcaption.errors import InputError
from tfcaption.text import read_dictionary


@pytest.mark.parametrize(
    ("file_encoding", "encoding"),
    [("utf-8", None), ("utf-8-sig", None), ("utf-16", None), ("gbk", "cp936"), ("utf-16", "gbk")],
)
def test_read_dictionary_decodes_file(tmp_path, file_encoding, encoding):
    path = tmp_path / "words.txt"
    path.write_bytes("手机壳 5\r\n\r\n 座椅 \r\n".encode(file_encoding))
    assert read_dictionary(path, encoding) == ("手机壳 5", "座椅")


@pytest.mark.parametrize(
    ("name", "encoding", "message"),
    [
        ("words.txt", None, "words.txt is not utf-8 text"),
        ("words.txt", "klingon", "`encoding`.*'klingon'"),
        ("words.txt", "hex", "`encoding`.*'hex'"),
        ("missing.txt", None, "Cannot read .*missing.txt"),
    ],
)
def test_unreadable_dictionary_raises(tmp_path, name, encoding, message):
    (tmp_path / "words.txt").write_bytes("手机壳\n".encode("gbk"))
    with pytest.raises(InputError, match=message):
        read_dictionary(tmp_path / name, encoding)
