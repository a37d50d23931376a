"""How a token is written in a caption, and how written tokens are joined."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple


class Spacing(IntEnum):
    """The weight of a token's edge. A space separates two edges whose sum is positive."""

    FORBID = -8
    AVOID = -2
    ALLOW = 1
    REQUIRE = 4


class Spelling(NamedTuple):
    """Everything that detokenization needs to know about one token.

    Attributes:
        text: The token's text inside a sentence.
        initial_text: Its text as the first token, or after a token that `ends_sentence`.
        left: The `Spacing` weight of its left edge.
        right: The `Spacing` weight of its right edge.
        ends_sentence: Whether the next token starts a sentence.
    """

    text: str
    initial_text: str
    left: int
    right: int
    ends_sentence: bool = False


def select_texts(spellings: Iterable[Spelling]) -> list[str]:
    """Return each token's text at its position in the caption."""
    texts, is_initial = [], True
    for spelling in spellings:
        texts.append(spelling.initial_text if is_initial else spelling.text)
        is_initial = spelling.ends_sentence
    return texts


def join_spellings(spellings: Sequence[Spelling]) -> str:
    """Return the caption that a sequence of tokens spells."""
    texts = select_texts(spellings)
    for index, (previous, current) in enumerate(pairwise(spellings)):
        if previous.right + current.left > 0:
            texts[index] += " "
    return "".join(texts).strip(" ")
