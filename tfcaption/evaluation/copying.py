"""Detection of captions that copy a training caption."""

import unicodedata
from collections.abc import Collection, Iterable

import regex

IGNORED_CHARACTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def fold_caption(text: str) -> str:
    """Return `text` without case, punctuation and whitespace."""
    return IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKC", text).casefold())


def compute_copied_fraction(captions: Collection[str], training_captions: Iterable[str]) -> float:
    """Return the fraction of `captions` that equal a training caption, by `fold_caption`."""
    known = set(map(fold_caption, training_captions))
    return sum(fold_caption(text) in known for text in captions) / len(captions)
