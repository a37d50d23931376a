"""The writing conventions of a corpus, which reversible tokens imply instead of storing."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import regex

from tfcaption.text import english
from tfcaption.text.characters import (
    UNSPACED,
    WIDE_PUNCTUATION,
    capitalize_word,
    get_unspaced_edges,
    is_word,
    lower_case,
    normalize_text,
)

# Splits text that has no spaces into tokens.
type Segmenter = Callable[[str], Sequence[str]]

# A corpus is pre-segmented if this fraction of its unspaced-script word boundaries has a space.
_MIN_PRESEGMENTED_RATIO = 0.75

_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}")
_STOP_OR_COMMA = regex.compile(r"(?<=[^.,] ?)[.,。，،۔।](?![\w.])")
_SPACED_QUOTATIONS = [regex.compile(rf"(?<!\S)({quote}) (.+?) \1(?!\S)") for quote in "\"'"]
_PUNCTUATION_SPACE = regex.compile(
    r" (?=[\p{Terminal_Punctuation}\p{Pe}%…](?!\w)|'(?!\S))"
    rf"| (?=(?i:{english.CLITIC_PATTERN})(?!\w))"
    r"|(?<=[\p{Ps}¿¡]) |(?<=(?<!\S)[#$]) (?=\d)"
)
_SEGMENTATION_SPACE = regex.compile(
    rf"(?<=[{UNSPACED}{WIDE_PUNCTUATION}]) | (?=[{UNSPACED}{WIDE_PUNCTUATION}])"
)


def is_sentence_end(text: str) -> bool:
    """Return whether the token `text` is a full stop, question mark or exclamation mark."""
    return bool(_SENTENCE_END.fullmatch(text))


@dataclass(frozen=True)
class Conventions:
    """What `fit_conventions` learns from a corpus.

    Attributes:
        capitalizes_sentences: Whether a sentence's initial capital is implied by its position.
        proper_nouns: Words that keep their capital in the token even at the start of a sentence.
        has_spaced_punctuation: Whether the corpus is tokenized, as in "A dog 's ball .".
        is_presegmented: Whether the corpus has spaces between the words of an unspaced script.
    """

    capitalizes_sentences: bool = False
    proper_nouns: frozenset[str] = frozenset()
    has_spaced_punctuation: bool = False
    is_presegmented: bool = False

    def normalize_text(self, text: str) -> str:
        """Normalize `text`, and remove the spaces that an earlier tokenizer inserted."""
        text = normalize_text(text)
        if self.has_spaced_punctuation:
            for quotation in _SPACED_QUOTATIONS:
                text = quotation.sub(r"\1\2\1", text)
            text = _PUNCTUATION_SPACE.sub("", text)
        return _SEGMENTATION_SPACE.sub("", text) if self.is_presegmented else text


def _has_spaced_punctuation(texts: Sequence[str]) -> bool:
    is_spaced = Counter(
        text[match.start() - 1] == " " for text in texts for match in _STOP_OR_COMMA.finditer(text)
    )
    return is_spaced[True] > is_spaced[False]


def _is_presegmented(texts: Sequence[str], segment: Segmenter) -> bool:
    def count_unspaced_boundaries(pieces: Sequence[str]) -> int:
        edges = (get_unspaced_edges(piece) for piece in pieces)
        return sum(before[1] and after[0] for before, after in pairwise(edges))

    chunk_lists = [text.split() for text in texts if not text.isascii()]
    spaced_count = sum(map(count_unspaced_boundaries, chunk_lists))
    if not spaced_count:
        return False
    joined_count = sum(
        count_unspaced_boundaries(segment(chunk)) for chunks in chunk_lists for chunk in chunks
    )
    return spaced_count > _MIN_PRESEGMENTED_RATIO * (spaced_count + joined_count)


def fit_conventions(texts: Sequence[str], language: str, segment: Segmenter) -> Conventions:
    """Learn the conventions that the majority of `texts` follows.

    Args:
        texts: The training captions.
        language: The primary language subtag, for case mapping.
        segment: The language's segmenter.
    """
    texts = [normalize_text(text) for text in texts]
    conventions = Conventions(
        has_spaced_punctuation=_has_spaced_punctuation(texts),
        is_presegmented=_is_presegmented(texts, segment),
    )
    starts_with_capital = Counter(text[0].istitle() for text in texts if is_word(text[:1]))
    if starts_with_capital[True] <= starts_with_capital[False]:
        return conventions

    inner_counts: Counter[str] = Counter()
    for text in map(conventions.normalize_text, texts):
        pieces = (piece for chunk in text.split() for piece in segment(chunk))
        inner_counts.update(word for last, word in pairwise(pieces) if not is_sentence_end(last))
    proper_nouns = frozenset(
        word
        for word, count in inner_counts.items()
        if count > inner_counts[lower_word := lower_case(word, language)]
        and capitalize_word(lower_word, language) == word
    )
    return replace(conventions, capitalizes_sentences=True, proper_nouns=proper_nouns)
