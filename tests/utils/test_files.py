import pytest

from tfcaption.errors import InputError, OutputExistsError
from tfcaption.utils.files import HEADER_BYTES, OUTPUT_MARKER, write_output


def write_report(path, text):
    with write_output(path, "report") as temporary_path:
        temporary_path.write_text(f"{OUTPUT_MARKER} {text}")


def test_own_output_is_created_and_replaced(tmp_path):
    path = tmp_path / "new" / "report.html"
    write_report(path, "first")
    write_report(path, "second")
    assert path.read_text().endswith("second")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("text", ["", "my notes", " " * HEADER_BYTES + OUTPUT_MARKER], ids=len)
def test_file_without_marker_in_header_is_preserved(text, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(text)
    with pytest.raises(OutputExistsError, match="`report`") as error:
        write_report(path, "new")
    assert (error.value.parameter, path.read_text()) == ("report", text)


def test_directory_and_dangling_link_are_refused(tmp_path):
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "missing")
    for path in tmp_path, link:
        with pytest.raises(OutputExistsError):
            write_report(path, "new")
    assert link.is_symlink()


def test_failed_write_preserves_previous_output(tmp_path):
    path = tmp_path / "report.html"
    write_report(path, "first")
    with pytest.raises(KeyboardInterrupt), write_output(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert path.read_text().endswith("first")
    assert list(tmp_path.iterdir()) == [path]


def test_unwritable_path_raises_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        write_report(tmp_path / "file" / "report.html", "new")
