"""Word segmentation by ICU, for every language but English and Chinese.

ICU applies the Unicode word boundary rules (UAX #29), and dictionaries for Japanese, Thai, Lao,
Khmer and Burmese.
"""

from itertools import accumulate

import icu4py
import regex
from icu4py.breakers import CharacterBreaker, WordBreaker

from tfcaption.text.characters import SPACED_CHARACTER, is_word, normalize_text

SIGNATURE = f"icu-{icu4py.icu_version}"

_ELIDING_LANGUAGES = frozenset({"fr", "it", "ca", "oc"})
_ELISION = regex.compile(r"(?<=\p{L})['’](?=\p{L})")
_INNER_HYPHEN = regex.compile(rf"(?<={SPACED_CHARACTER})-(?={SPACED_CHARACTER})")


def _find_word_boundaries(text: str, language: str) -> set[int]:
    """Return ICU's word end offsets, and the offset after each elided word such as "l'"."""
    boundaries = set(accumulate(map(len, WordBreaker(text, language))))
    if language in _ELIDING_LANGUAGES:
        boundaries.update(match.end() for match in _ELISION.finditer(text))
    return boundaries


def find_boundaries(text: str, language: str) -> set[int]:
    """Return the end offset of every token in `text`. Hyphenated compounds are one token."""
    hyphen_offsets = (offset for match in _INNER_HYPHEN.finditer(text) for offset in match.span())
    return _find_word_boundaries(text, language).difference(hyphen_offsets)


def split_at(text: str, boundaries: set[int]) -> list[str]:
    """Split `text` at the given end offsets."""
    ends = sorted((boundaries | {len(text)}) - {0})
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def split_words(text: str, language: str) -> list[str]:
    """Return the words of `text`, without punctuation."""
    return [
        word
        for chunk in normalize_text(text).split()
        for word in split_at(chunk, _find_word_boundaries(chunk, language))
        if is_word(word)
    ]


def split_graphemes(text: str) -> list[str]:
    """Return the user-perceived characters of `text`: each letter with its combining marks."""
    return list(CharacterBreaker(text, "und"))
