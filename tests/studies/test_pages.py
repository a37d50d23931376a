from pathlib import Path

import pytest

from experiments import tables
from tfcaption import InputError
from tfcaption.studies import update_page
from tfcaption.studies.pages import BEGIN_MARKER, END_MARKER

RESULTS_PAGE = Path(__file__).parents[2] / "docs" / "results.md"


@pytest.mark.parametrize(("prefix", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_results_page_matches_results_files(tmp_path, prefix, newline):
    expected = prefix + newline.join([*RESULTS_PAGE.read_bytes().splitlines(), b""])
    start, end = expected.index(BEGIN_MARKER) + len(BEGIN_MARKER), expected.index(END_MARKER)
    page = tmp_path / "results.md"
    page.write_bytes(expected[:start] + newline + b"stale" + expected[end:])
    assert tables.main(["--into", str(page)]) == 0
    assert page.read_bytes() == expected


@pytest.mark.parametrize(
    "content",
    [
        b"notes",
        BEGIN_MARKER,
        END_MARKER + BEGIN_MARKER,
        BEGIN_MARKER + b"notes" + BEGIN_MARKER + END_MARKER,
    ],
)
def test_page_without_one_pair_of_markers_is_refused(tmp_path, content):
    page = tmp_path / "notes.md"
    page.write_bytes(content)
    with pytest.raises(InputError, match="must have the line"):
        update_page(page, [])
    assert page.read_bytes() == content
