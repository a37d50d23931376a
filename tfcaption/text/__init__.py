"""Tokenizers, languages, the vocabulary, keywords and word vector files."""

from tfcaption.text.dictionary import read_dictionary
from tfcaption.text.keywords import KeywordExtractor, is_content_word
from tfcaption.text.language import (
    detect_language,
    get_primary_language,
    is_detected_as,
    is_same_language,
    normalize_language,
)
from tfcaption.text.token_index import TokenIndex, UnknownWordError
from tfcaption.text.tokenizer import SCHEMES, UNITS, Tokenizer
from tfcaption.text.vocabulary import END, PAD, RESERVED, START, UNKNOWN, Vocabulary

__all__ = [
    "END",
    "PAD",
    "RESERVED",
    "SCHEMES",
    "START",
    "UNITS",
    "UNKNOWN",
    "KeywordExtractor",
    "TokenIndex",
    "Tokenizer",
    "UnknownWordError",
    "Vocabulary",
    "detect_language",
    "get_primary_language",
    "is_content_word",
    "is_detected_as",
    "is_same_language",
    "normalize_language",
    "read_dictionary",
]
