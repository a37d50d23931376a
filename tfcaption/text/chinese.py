"""Chinese word segmentation, by a jieba instance that shares no state with jieba's default."""

import marshal
import re
import unicodedata
import warnings
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from tfcaption.text.characters import is_word
from tfcaption.text.icu import split_at
from tfcaption.utils.files import get_cache_directory, write_atomically

COMMA = "，"

# Han characters, with the kana and signs that are written without spaces among them.
_HAN = (
    "\u3005-\u3007\u3040-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
)
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_LATIN = rf"[^\W_{_HAN}]"
# USB-C, 5.5, 1,000, 50% and café are one word each.
_LATIN_WORD = re.compile(rf"{_LATIN}+(?:(?:[-./:'&+_]|(?<=\d),(?=\d{{3}}(?!\d))){_LATIN}+)*%?")
_SEGMENTATION_SPACE = re.compile(rf"(?<!{_LATIN}) | (?!{_LATIN})")
_CHARACTER = re.compile(rf"[{_HAN}]|[^{_HAN}]+")
_DICTIONARY_ENTRY = re.compile(r"(.+?)(?: ([0-9]+))?(?: [a-z]+)?")


def _normalize_text(text: str) -> str:
    """Apply NFKC, collapse white space and drop invisible characters. `COMMA` becomes `、`."""
    text = " ".join(unicodedata.normalize("NFKC", text.replace(COMMA, "、")).split())
    return " ".join("".join(filter(str.isprintable, text)).split())


@cache
def import_jieba() -> Any:
    """Import jieba on first use."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba uses pkg_resources and invalid string escapes.
        import jieba

    return jieba


@cache
def _load_main_dictionary() -> tuple[dict[str, int], int]:
    """Return jieba's prefix table and total frequency. An invalid cache file is rebuilt."""
    path = get_cache_directory() / "jieba" / f"{import_jieba().__version__}-{marshal.version}.cache"
    with suppress(OSError, ValueError, EOFError):
        content = path.read_bytes()
        if zlib.crc32(content[4:]).to_bytes(4, "big") == content[:4]:
            return marshal.loads(content[4:])
    table = import_jieba().Tokenizer.gen_pfdict((files(import_jieba()) / "dict.txt").open("rb"))
    with suppress(OSError), write_atomically(path) as temporary_path:
        content = marshal.dumps(table)
        temporary_path.write_bytes(zlib.crc32(content).to_bytes(4, "big") + content)
    return table


@lru_cache(maxsize=4)
def _create_segmenter(dictionary: str) -> tuple[Any, set[str]]:
    """Return a segmenter, and the words to which `dictionary` gives a frequency of 0."""
    segmenter = import_jieba().Tokenizer()
    table, segmenter.total = _load_main_dictionary()
    segmenter.FREQ = dict(table) if dictionary else table
    segmenter.initialized = True
    forbidden_words = set()
    lines = map(_normalize_text, dictionary.splitlines())
    for entry in filter(None, map(_DICTIONARY_ENTRY.fullmatch, lines)):
        word, frequency = entry.groups()
        if frequency and not int(frequency):  # `add_word` would store it in a global set.
            segmenter.FREQ[word] = 0
            forbidden_words.add(word)
        else:
            segmenter.add_word(word, frequency)
    return segmenter, forbidden_words


def _find_word_boundaries(text: str, dictionary: str) -> set[int]:
    segmenter, forbidden_words = _create_segmenter(dictionary)
    boundaries: set[int] = set()
    for word, start, end in segmenter.tokenize(text):
        boundaries.update(range(start + 1, end + 1) if word in forbidden_words else [end])
    for match in _LATIN_WORD.finditer(text):
        boundaries.difference_update(range(match.start() + 1, match.end()))
    return boundaries


def _fold_width(character: str) -> str:
    """Return the NFKC form of a letter or digit if it is one character, so that offsets hold."""
    folded = unicodedata.normalize("NFKC", character)
    return folded if len(folded) == 1 and character.isalnum() else character


def find_boundaries(text: str, dictionary: str) -> set[int]:
    """Return the end offset of every reversible token in `text`, which has no spaces."""
    return _find_word_boundaries("".join(map(_fold_width, text)), dictionary)


def split_words(text: str, dictionary: str) -> list[str]:
    """Return the normalized scheme's tokens: words and inner commas.

    Spaces count only between Latin words, so an earlier segmentation has no effect.
    """
    text = _SEGMENTATION_SPACE.sub("", _normalize_text(text))
    tokens: list[str] = []
    for word in split_at(text, _find_word_boundaries(text, dictionary)):
        if is_word(word):
            tokens.append(word)
        elif word in ",、" and tokens and tokens[-1] != COMMA:
            tokens.append(COMMA)
    return tokens[:-1] if tokens[-1:] == [COMMA] else tokens


def split_characters(text: str) -> list[str]:
    """Return each Han character separately, and each run of other characters whole."""
    return _CHARACTER.findall(text)


def get_attached_edges(word: str) -> tuple[bool, bool]:
    """Return whether a normalized token is written without a space before it, and after it."""
    left, right = (end == COMMA or bool(_HAN_CHARACTER.match(end)) for end in (word[:1], word[-1:]))
    return left, right
