"""A run's tokenizer and vocabulary, from its training split alone."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tfcaption.data import Dataset
from tfcaption.errors import InputError
from tfcaption.inference.evaluator import check_language
from tfcaption.models.corpus import TokenizedCaptions
from tfcaption.recipes import MAX_WORDS, Recipe
from tfcaption.runs.metadata import RunMetadata
from tfcaption.text import Tokenizer, Vocabulary, read_dictionary

logger = logging.getLogger(__name__)


def fit_tokenizer(
    recipe: Recipe, data: Dataset, parent: RunMetadata | None, texts: Sequence[str]
) -> Tokenizer:
    """Return the tokenizer of `texts`. `parent` is the run that this one starts from, if any."""
    language, dictionary = data.language, list(parent.tokenizer.dictionary if parent else ())
    if parent:
        check_language(parent.tokenizer, data)
        language = parent.tokenizer.language
    if recipe.dictionary:
        dictionary += read_dictionary(Path(recipe.dictionary))
    return Tokenizer.fit(language, texts, dict.fromkeys(dictionary), recipe.tokenizer)


def build_vocabulary(
    recipe: Recipe,
    tokens: TokenizedCaptions,
    extra_tokens: Sequence[Sequence[str]],
    parent: RunMetadata | None,
) -> Vocabulary:
    """Return the parent's tokens, then the captions' frequent ones, then all `extra_tokens`."""
    captions = [caption for image in tokens for caption in image]
    vocabulary = Vocabulary.build(captions, recipe.min_count, recipe.max_vocabulary)
    if not vocabulary.words:
        raise InputError(
            f"No word occurs {recipe.min_count} times. Lower `min_count`.", parameter="min_count"
        )
    vocabulary = vocabulary.extend(Vocabulary.build(extra_tokens, 1, recipe.max_vocabulary))
    return parent.vocabulary.extend(vocabulary) if parent else vocabulary


def log_long_captions(captions: Sequence[Sequence[str]], max_words: int) -> None:
    num_truncated = sum(len(caption) >= MAX_WORDS for caption in captions)
    if num_long := sum(len(caption) >= max_words for caption in captions) - num_truncated:
        logger.info(
            f"{num_long:,} captions are longer than the limit of {max_words} tokens (`max_words`). "
            "They are trained on whole; a generated caption is truncated at that length and marked "
            "unfinished."
        )
    if num_truncated:
        logger.warning(
            f"{num_truncated:,} captions are truncated to {MAX_WORDS} tokens, with the end token."
        )
