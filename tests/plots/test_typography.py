import io

import numpy as np
import pytest
from matplotlib import font_manager

from tfcaption import plots
from tfcaption.plots import fonts
from tfcaption.plots.typography import (
    get_text_style,
    is_right_to_left,
    measure_text_width,
    wrap_text,
)

IMAGE = np.full((60, 90, 3), 200, np.uint8)
RIGHT_TO_LEFT_MARK = "\N{RIGHT-TO-LEFT MARK}"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def bundled_fonts_only(monkeypatch):
    """Give matplotlib the font list of a cache that was built before any font was installed."""
    manager = font_manager.fontManager
    bundled = [font for font in manager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(manager, "ttflist", bundled)
    fonts._register_new_fonts.cache_clear()
    fonts._warn_missing_font.cache_clear()
    yield
    fonts._register_new_fonts.cache_clear()


def test_font_missing_from_matplotlib_cache_is_found(bundled_fonts_only, capsys):
    paths = font_manager.findSystemFonts()
    if not any(ord("狗") in fonts._read_code_points(path) for path in paths):
        pytest.skip("needs a Chinese font (Debian: fonts-wqy-microhei)")
    figure = plots.captioned_photo(IMAGE, "一只狗 $5")
    figure.draw_without_rendering()  # Warns about any missing glyph.
    assert [text.get_text() for text in figure.axes[0].texts] == ["一只狗 $5"]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "font"),
    [
        (["一只", "狗"], "fonts-wqy-microhei"),
        (["犬", "です"], "Noto Sans CJK JP"),
        (["검은", "개"], "Noto Sans CJK KR"),
        (["कुत्ता", "।"], "Noto Sans Devanagari"),
        (["สุนัข", "วิ่ง"], "Noto Sans Thai"),
        (["a", "🦓"], "Symbola"),
    ],
)
def test_missing_font_is_named_once(bundled_fonts_only, monkeypatch, capsys, words, font):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    for _ in range(2):
        figure = plots.chosen_cells(IMAGE, words, np.eye(2), (1, 2))
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    [message] = capsys.readouterr().err.splitlines()
    assert font in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a犬が", ["sans-serif", "Noto Sans CJK JP"]),
        ("a犬", ["sans-serif", "Noto Sans CJK SC"]),
        ("aبے", ["Urdu", "sans-serif"]),  # The default font has only one of the two letters.
    ],
)
def test_font_order_follows_language_and_script_coverage(monkeypatch, text, expected):
    coverage = {
        "A Partial Sans": "犬ے",
        "Noto Sans CJK JP": "犬が",
        "Noto Sans CJK SC": "犬が",
        "Urdu": "بے",
        "default": "aب",
    }
    installed = [font_manager.FontEntry(fname=name, name=name) for name in coverage]
    monkeypatch.setattr(fonts, "_register_new_fonts", lambda: None)
    monkeypatch.setattr(fonts, "_read_code_points", lambda path: set(map(ord, coverage[path])))
    monkeypatch.setattr(font_manager, "findfont", lambda properties: "default")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", installed)
    assert fonts.select_font_families(text) == expected


def test_matplotlib_joins_arabic_letters():
    style = get_text_style("بببب")
    assert measure_text_width("بببب", 10, style) < 0.75 * 4 * measure_text_width("ب", 10, style)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("iPhone على طاولة", True), ("כלב .", True), ("a sign says قف", False), ("42", False)],
)
def test_direction_follows_most_words(text, expected):
    assert is_right_to_left(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A dog,\nrunning.", ["A", "dog,", "running."]),
        ("狗跑，猫。", ["狗", "跑，", "猫。"]),
        ("แมวกินปลา", ["แมว", "กิน", "ปลา"]),
        ("TV على طاولة", [RIGHT_TO_LEFT_MARK + word for word in ("TV", "على", "طاولة")]),
    ],
)
def test_wrap_text_breaks_between_words(text, expected):
    assert wrap_text(text, 0, 10, get_text_style("")) == expected
