"""Reversible tokens: words and punctuation from which the normalized text is restored exactly.

Spacing follows from each token's characters, and a sentence's initial capital from its position.
Where the text differs from these defaults, a marker in front of the token records the exception.
"""

from enum import IntEnum
from functools import lru_cache

import regex

from tfcaption.text import english
from tfcaption.text.characters import (
    WIDE_PUNCTUATION,
    capitalize_word,
    get_unspaced_edges,
    is_word,
    lower_case,
)
from tfcaption.text.conventions import Conventions, Segmenter, is_sentence_end
from tfcaption.text.spelling import Spacing, Spelling

_SPACE_BEFORE, _NO_SPACE_BEFORE, _SPACE_AFTER, _NO_SPACE_AFTER, _LOWER_CASE = _MARKERS = "◁◀▷▶▽"
# The token for a space between two words of an unspaced script, where it acts as punctuation.
_SPACE = "␣"
# Separates the markers from a text that itself starts with one of these characters.
_ESCAPE = "␛"

_ATTACHES_LEFT = regex.compile(
    rf"[\p{{Terminal_Punctuation}}\p{{Pe}}\p{{Pf}}{WIDE_PUNCTUATION}…%‰°℃℉™®]"
)
_ATTACHES_RIGHT = regex.compile(rf"[\p{{Ps}}\p{{Pi}}\p{{Sc}}{WIDE_PUNCTUATION}¿¡#]")


class _TokenClass(IntEnum):
    """Of two adjacent tokens, the lower class takes the marker, which adds the fewest variants."""

    PUNCTUATION = 0
    SPACED_WORD = 1
    UNSPACED_WORD = 2


@lru_cache(maxsize=100_000)
def _get_default_spacing(text: str) -> tuple[Spacing, Spacing]:
    """Return the weights of the left and right edge of a token without markers."""
    attaches_left, attaches_right = get_unspaced_edges(text)
    if is_word(text):
        attaches_left |= english.is_clitic(text)
        attaches_right |= text.endswith(("'", "’"))
    else:
        attaches_left |= bool(_ATTACHES_LEFT.match(text))
        attaches_right |= bool(_ATTACHES_RIGHT.match(text))
    return (
        Spacing.AVOID if attaches_left else Spacing.ALLOW,
        Spacing.AVOID if attaches_right else Spacing.ALLOW,
    )


def _classify_token(text: str) -> _TokenClass:
    if not is_word(text):
        return _TokenClass.PUNCTUATION
    return _TokenClass.UNSPACED_WORD if all(get_unspaced_edges(text)) else _TokenClass.SPACED_WORD


def _remove_initial_capital(word: str, language: str, conventions: Conventions) -> tuple[str, str]:
    """Return the markers and the text of a token at the start of a sentence."""
    lower_word = lower_case(word, language)
    if word not in conventions.proper_nouns and capitalize_word(lower_word, language) == word:
        return "", lower_word
    return ("" if capitalize_word(word, language) == word else _LOWER_CASE), word


def tokenize_text(
    text: str, language: str, conventions: Conventions, segment: Segmenter
) -> list[str]:
    """Split `text` into reversible tokens.

    Args:
        text: One caption.
        language: The primary language subtag, for case mapping.
        conventions: The corpus's conventions.
        segment: The language's segmenter.
    """
    markers: list[str] = []
    pieces: list[str] = []
    for chunk in conventions.normalize_text(text).split():
        for index, piece in enumerate(segment(chunk)):
            marker, has_space = "", index == 0
            if conventions.capitalizes_sentences and (not pieces or is_sentence_end(pieces[-1])):
                marker, piece = _remove_initial_capital(piece, language, conventions)
            if pieces and has_space != (
                _get_default_spacing(pieces[-1])[1] + _get_default_spacing(piece)[0] > 0
            ):
                previous_class, piece_class = _classify_token(pieces[-1]), _classify_token(piece)
                if has_space and previous_class == piece_class == _TokenClass.UNSPACED_WORD:
                    markers.append("")
                    pieces.append(" ")
                elif previous_class < piece_class:
                    markers[-1] += _SPACE_AFTER if has_space else _NO_SPACE_AFTER
                else:
                    marker += _SPACE_BEFORE if has_space else _NO_SPACE_BEFORE
            markers.append(marker)
            pieces.append(piece)
    return list(map(_format_token, markers, pieces, strict=True))


def _format_token(markers: str, text: str) -> str:
    if text == " ":
        return _SPACE
    return markers + (_ESCAPE if text[0] in _MARKERS + _SPACE + _ESCAPE else "") + text


def parse_token(token: str, language: str, capitalizes_sentences: bool) -> Spelling:
    """Return the spelling of a token that `tokenize_text` produced."""
    if token == _SPACE:
        return Spelling(" ", " ", Spacing.FORBID, Spacing.FORBID)
    escaped_text = token.lstrip(_MARKERS)
    markers, text = token.removesuffix(escaped_text), escaped_text.removeprefix(_ESCAPE)
    left, right = _get_default_spacing(text)
    for marker in markers:
        left = {_SPACE_BEFORE: Spacing.REQUIRE, _NO_SPACE_BEFORE: Spacing.FORBID}.get(marker, left)
        right = {_SPACE_AFTER: Spacing.REQUIRE, _NO_SPACE_AFTER: Spacing.FORBID}.get(marker, right)
    is_capitalized = capitalizes_sentences and _LOWER_CASE not in markers
    initial_text = capitalize_word(text, language) if is_capitalized else text
    return Spelling(text, initial_text, left, right, is_sentence_end(text))
