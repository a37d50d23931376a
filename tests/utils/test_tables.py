import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tfcaption import InputError
from tfcaption.utils.tables import Bold, Estimate, escape_spreadsheet_cell, format_table

HEADER = ["System", "Runs", "CIDEr-D", "Δ"]
ROWS = [
    ["base", 1, Estimate(0.5), None],
    [
        Bold("ours"),
        3,
        Estimate(0.4875, deviation=0.012),
        Estimate(-0.013, (-0.03, 0.004), None, True),
    ],
]
MARKUP_TEXT = st.text('ab1 _*|\\`[]()<>&;#~$!%^{}=+-@",\n狗', min_size=1, max_size=12)


def test_markdown_table():
    assert format_table(HEADER, ROWS).splitlines() == [
        "| System | Runs | CIDEr-D | Δ |",
        "| --- | --- | --- | --- |",
        "| base | 1 | 50.0 | – |",
        "| **ours** | 3 | 48.8 ± 1.2 | -1.3 [-3.0, +0.4] |",
    ]


def test_latex_table():
    assert format_table(HEADER, ROWS, "latex").splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"System & Runs & CIDEr-D & $\Delta$ \\",
        r"\midrule",
        r"base & 1 & 50.0 & -- \\",
        r"\textbf{ours} & 3 & 48.8 $\pm$ 1.2 & $-1.3$ [$-3.0$, $+0.4$] \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_csv_splits_estimates_into_numeric_columns():
    assert format_table(HEADER, ROWS, "csv").splitlines() == [
        "System,Runs,CIDEr-D,CIDEr-D std,Δ,Δ low,Δ high",
        "base,1,50.000,,,,",
        "ours,3,48.750,1.200,-1.300,-3.000,0.400",
    ]


@given(MARKUP_TEXT)
def test_markdown_cell_parses_as_plain_text(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(format_table(["a", "b"], [[text, "last"]]))
    _, _, cell, last_cell = (token.children for token in tokens if token.type == "inline")
    assert {child.type for child in cell} <= {"text"}
    assert "".join(child.content for child in cell) == " ".join(text.split())
    assert last_cell[0].content == "last"


@given(MARKUP_TEXT)
def test_latex_cell_has_no_unescaped_special_character(text):
    row = format_table(["a"], [[text]], "latex").splitlines()[4].removesuffix(r" \\")
    unescaped = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", row)
    assert not set(unescaped) & set("\\&%$#_{}~^<>|[*")


@given(MARKUP_TEXT)
def test_csv_cell_is_never_a_formula(text):
    _, (cell, count) = csv.reader(io.StringIO(format_table(["a", "b"], [[text, 1]], "csv")))
    assert cell[0] not in "=+-@"
    assert (cell.removeprefix("'"), count) == (text, "1")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "'-5'"])
def test_escape_spreadsheet_cell_prefixes_formulas(text):
    assert escape_spreadsheet_cell(text) == f"'{text}"
    assert escape_spreadsheet_cell(f"a{text}") == f"a{text}"


def test_unknown_format_is_refused():
    with pytest.raises(InputError, match=r"markdown, latex, csv\. Received: 'html'"):
        format_table(HEADER, ROWS, "html")
