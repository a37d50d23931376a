"""Font selection by glyph coverage. matplotlib shapes and reorders the text, with libraqm."""

import logging
from contextlib import suppress
from functools import cache

from fontTools import unicodedata
from matplotlib import font_manager, rcParams

logger = logging.getLogger(__name__)

# Chinese, Japanese and Korean fonts draw the same Han characters in different forms.
CJK_FONTS = {
    "Chinese": (
        "Noto Sans CJK SC",
        "Source Han Sans SC",
        "PingFang SC",
        "Microsoft YaHei",
        "WenQuanYi Micro Hei",
    ),
    "Japanese": ("Noto Sans CJK JP", "Source Han Sans", "Hiragino Sans", "Yu Gothic", "IPAGothic"),
    "Korean": ("Noto Sans CJK KR", "Source Han Sans K", "Apple SD Gothic Neo", "Malgun Gothic"),
}
# The font to install and its Debian package, where these are not Noto Sans in fonts-noto-core.
SUGGESTED_FONTS = {
    "Chinese": ("Noto Sans CJK SC", "fonts-wqy-microhei"),
    "Japanese": ("Noto Sans CJK JP", "fonts-noto-cjk"),
    "Korean": ("Noto Sans CJK KR", "fonts-noto-cjk"),
    "Tibetan": ("Noto Serif Tibetan", "fonts-noto-core"),
    "symbol": ("Symbola", "fonts-symbola"),
}
SCRIPT_NEUTRAL_CODES = {"Zyyy", "Zinh", "Zzzz"}


def select_font_families(text: str) -> list[str]:
    """Return the configured font families, and the installed ones that `text` needs besides.

    If some characters are in no font, a warning names the font to install, once for each script.
    """
    families = list(rcParams["font.family"])
    default_font = font_manager.findfont(font_manager.FontProperties())
    code_points = {ord(character) for character in text if character.isprintable()}
    missing = code_points - _read_code_points(default_font)
    if not missing:
        return families
    # Letters join only within one font, so a script that the default font covers in part (as
    # DejaVu Sans does Urdu) is taken whole from a font that precedes it.
    partial_scripts = _get_scripts(missing) & _get_scripts(code_points - missing)
    missing |= {point for point in code_points if unicodedata.script(chr(point)) in partial_scripts}
    cjk_language = _detect_cjk_language(text)
    fonts, fallbacks = _list_installed_fonts(CJK_FONTS[cjk_language]), []
    while missing and (font := _find_best_font(fonts, missing)):
        fallbacks.append(font.name)
        missing -= _read_code_points(font.fname)
    # A script's font also has its punctuation, such as the danda.
    for script in sorted(_get_scripts(missing)):
        is_cjk = script in ("Hani", "Hira", "Kana", "Hang", "Bopo")
        _warn_missing_font(cjk_language if is_cjk else unicodedata.script_name(script))
    if missing and not _get_scripts(missing):
        _warn_missing_font("symbol")
    return fallbacks + families if partial_scripts else families + fallbacks


def _get_scripts(code_points: set[int]) -> set[str]:
    return {unicodedata.script(chr(point)) for point in code_points} - SCRIPT_NEUTRAL_CODES


def _detect_cjk_language(text: str) -> str:
    scripts = set(map(unicodedata.script, text))
    if scripts & {"Hira", "Kana"}:
        return "Japanese"
    return "Korean" if "Hang" in scripts else "Chinese"


def _find_best_font(
    fonts: list[font_manager.FontEntry], code_points: set[int]
) -> font_manager.FontEntry | None:
    """Return the first font that has the most `code_points`."""
    best_font, best_count = None, 0
    for font in fonts:
        if (count := len(code_points & _read_code_points(font.fname))) > best_count:
            best_font, best_count = font, count
        if best_count == len(code_points):
            break
    return best_font


@cache
def _read_code_points(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except OSError, RuntimeError:  # Removed since matplotlib listed it, or damaged.
        return frozenset()


def _list_installed_fonts(preferred: tuple[str, ...]) -> list[font_manager.FontEntry]:
    """Return upright fonts of regular weight: `preferred` ones, sans-serif ones, then the rest."""
    _register_new_fonts()
    ranks = {name: index for index, name in enumerate(preferred)}
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal"
        and font.weight in (400, 500, "normal")
        and not font.name.replace(" ", "").lstrip(".").startswith("LastResort")
    ]
    return sorted(
        fonts,
        key=lambda font: (ranks.get(font.name, len(ranks)), "Sans" not in font.name, font.name),
    )


@cache
def _register_new_fonts() -> None:
    """Register the system fonts that were installed after matplotlib built its font cache."""
    known_paths = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known_paths):
        with suppress(OSError, RuntimeError, ValueError):  # Bitmap and damaged fonts.
            font_manager.fontManager.addfont(path)


@cache
def _warn_missing_font(script: str) -> None:
    font, package = SUGGESTED_FONTS.get(script, (f"Noto Sans {script}", "fonts-noto-core"))
    logger.warning(
        f"No installed font has this figure's {script} characters, so they are drawn as boxes. "
        f"Install {font} (Debian, Ubuntu: apt install {package}) and restart Python."
    )
