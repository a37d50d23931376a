"""What a paper's module declares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tfcaption.data import Example
from tfcaption.features.backbones import Backbone
from tfcaption.features.word_vectors import create_word_vectors
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.corpus import Corpus
from tfcaption.models.encoder import Encoder


@dataclass(frozen=True)
class Paper:
    """The parts of a paper's model. Its module holds one as `PAPER`.

    Attributes:
        decoder: The decoder class.
        create_encoder: From the recipe and the backbone.
        list_extra_texts: From the training examples, texts whose tokens all join the vocabulary.
        initialize_weights: Sets initial weights from the training captions.
        list_sentences: From the recipe, sentences without images to train on. The encoder's
            `TrainingInputs` must then supply all the features of a batch.
        uses_captions: From the recipe, whether to train on the training images' captions.
    """

    decoder: type[keras.Layer]
    create_encoder: Callable[[Any, Backbone], Encoder] = lambda _, backbone: Encoder(backbone)
    list_extra_texts: Callable[[Sequence[Example]], list[str]] = lambda _: []
    initialize_weights: Callable[[ModelBundle, Corpus], None] = lambda *_: None
    list_sentences: Callable[[Any], list[str]] = lambda _: []
    uses_captions: Callable[[Any], bool] = lambda _: True


def create_vocabulary_vectors(recipe: Any, dimension: int, corpus: Corpus) -> np.ndarray:
    """Return a word vector for each of `corpus.vocabulary.words`; zeros for punctuation.

    Args:
        recipe: One with `WordVectorSettings`.
    """
    indices = {word: index for index, word in enumerate(corpus.word_ids)}
    vectors = create_word_vectors(
        list(indices),
        dimension,
        captions=corpus.folded_captions,
        tokenizer=corpus.tokenizer,
        corpus=Path(recipe.vectors_corpus) if recipe.vectors_corpus else None,
        file=Path(recipe.vectors_file) if recipe.vectors_file else None,
        seed=recipe.seed,
    )
    rows = [indices.get(word, -1) for word in corpus.token_index.folded_words]
    return np.pad(vectors, [(0, 1), (0, 0)])[rows]
