import gzip

import pytest

from tfcaption import InputError
from tfcaption.text.sentence_files import read_sentences


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_encodings_and_compression_give_equal_sentences(tmp_path, name, encoding):
    content = " A  café.\r\n\r\nTwo\tdogs.".encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert read_sentences(tmp_path / name) == ["A café.", "Two dogs."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.txt", b" \n", "no sentence"), ("a.gz", b"x", "Cannot read"), ("a.txt", b"\xe9", "UTF-8")],
)
def test_invalid_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_sentences(tmp_path / name)
