"""Conversion between token ids and strings in core TensorFlow ops, for exported graphs."""

import unicodedata
from functools import cache

import tensorflow as tf

from tfcaption.text import END, PAD, RESERVED, TokenIndex, Tokenizer, Vocabulary
from tfcaption.text.characters import fold_case
from tfcaption.text.spelling import Spacing, Spelling

_RESERVED_SPELLING = Spelling("", "", Spacing.FORBID, Spacing.FORBID)
# No code point above the first three Unicode planes has a case or a decomposition.
_FOLDABLE_CODE_POINTS = range(0x30000)
# Replaces a character that no vocabulary word contains. Tokens contain no control characters.
_UNKNOWN_CHARACTER = "\x01"


def list_spellings(vocabulary: Vocabulary, tokenizer: Tokenizer) -> list[Spelling]:
    """Return the spelling of every token id. The reserved ids spell nothing."""
    return [_RESERVED_SPELLING] * RESERVED + list(map(tokenizer.get_spelling, vocabulary.words))


def detokenize_ids(
    token_ids: tf.Tensor, vocabulary: Vocabulary, tokenizer: Tokenizer
) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute `Tokenizer.detokenize` and `Tokenizer.get_words` of decoded token ids.

    Args:
        token_ids: Generated ids, shape `(batch_size, length)`. Reserved ids follow the words.
        vocabulary: The model's vocabulary.
        tokenizer: The model's tokenizer.

    Returns:
        The captions, shape `(batch_size,)`, and each token's text, shape `(batch_size, length)`,
        which is empty from `END` on.
    """
    has_ended = tf.cumsum(tf.cast(token_ids == END, tf.int32), axis=1) > 0
    token_ids = tf.where(has_ended, tf.cast(PAD, token_ids.dtype), token_ids)
    texts, initial_texts, left_weights, right_weights, ends_sentence = (
        tf.gather(tf.constant(column), token_ids)
        for column in zip(*list_spellings(vocabulary, tokenizer), strict=True)
    )
    is_initial = tf.pad(ends_sentence[:, :-1], [(0, 0), (1, 0)], constant_values=True)
    words = tf.where(is_initial, initial_texts, texts)
    has_space = tf.pad(right_weights[:, :-1] + left_weights[:, 1:] > 0, [(0, 0), (1, 0)])
    captions = tf.strings.reduce_join(tf.where(has_space, " " + words, words), axis=1)
    return tf.strings.strip(captions), words


@cache
def _build_folding_table(language: str) -> dict[str, str]:
    """Return the folded, decomposed form of each character that has one other than itself."""
    return {
        character: folded_text
        for character in map(chr, _FOLDABLE_CODE_POINTS)
        if (folded_text := unicodedata.normalize("NFD", fold_case(character, language)))
        != character
    }


def _fold_strings(strings: tf.Tensor, alphabet: set[str], language: str) -> tf.Tensor:
    """Fold and decompose a vector of strings, as far as the results lie within `alphabet`."""
    table = {character: character for character in alphabet} | {
        character: folded_text
        for character, folded_text in _build_folding_table(language).items()
        if alphabet.issuperset(folded_text)
    }
    characters, folded_texts = zip(*sorted(table.items()), strict=True)
    known_code_points = tf.constant(list(map(ord, characters)))
    code_points = tf.strings.unicode_decode(strings, "UTF-8")
    indices = tf.minimum(tf.searchsorted(known_code_points, code_points.values), len(table) - 1)
    folded_characters = tf.where(
        tf.gather(known_code_points, indices) == code_points.values,
        tf.gather(tf.constant(folded_texts), indices),
        _UNKNOWN_CHARACTER,
    )
    return tf.strings.unsorted_segment_join(
        folded_characters, code_points.value_rowids(), tf.size(strings)
    )


def lookup_words(
    words: tf.Tensor, vocabulary: Vocabulary, tokenizer: Tokenizer
) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute `TokenIndex.find` of each word, ignoring case and character width.

    Args:
        words: A string tensor of any shape. An empty string is padding.
        vocabulary: The model's vocabulary.
        tokenizer: The model's tokenizer.

    Returns:
        The int32 ids, and whether each word is known, both in the shape of `words`. Padding is
        known. Padding and unknown words have the id `PAD`.
    """
    index = TokenIndex(vocabulary, tokenizer)
    ids_by_key = {"": PAD} | {
        unicodedata.normalize("NFD", folded_text): token_id
        for folded_text, token_id in index.ids_by_folded_text.items()
    }
    flat_words = tf.strings.strip(tf.reshape(words, [-1]))
    keys = _fold_strings(flat_words, set("".join(ids_by_key)), tokenizer.primary_language)
    is_match = keys[:, None] == tf.constant(list(ids_by_key))
    token_ids = tf.reduce_max(tf.where(is_match, list(ids_by_key.values()), PAD), axis=1)
    is_known = tf.reduce_any(is_match, axis=1)
    return tf.reshape(token_ids, tf.shape(words)), tf.reshape(is_known, tf.shape(words))
