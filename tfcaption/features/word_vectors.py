"""Word vectors for a vocabulary: trained with CBOW, or read from a file."""

import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from tfcaption.errors import InputError
from tfcaption.features.cbow import train_cbow
from tfcaption.text import Tokenizer
from tfcaption.text.reading import translate_read_errors
from tfcaption.text.vector_files import read_word_vectors

# Some corpora are a single line. Longer lines are read in pieces, which bounds the memory.
MAX_LINE_LENGTH = 100_000
MAX_LISTED_WORDS = 5

logger = logging.getLogger(__name__)


def create_word_vectors(
    words: Sequence[str],
    dimension: int,
    *,
    captions: Sequence[Sequence[str]],
    tokenizer: Tokenizer,
    corpus: Path | None = None,
    file: Path | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Return float32 vectors, shape `(len(words), dimension)`; zeros for a word without one.

    Args:
        words: Distinct words, folded by `tokenizer.fold_token`.
        dimension: The size of a vector.
        captions: Captions as folded words. CBOW trains on them unless `corpus` or `file` is given.
        tokenizer: Tokenizes and folds `corpus`.
        corpus: UTF-8 text to train on, with a sentence or paragraph on each line. It is streamed.
        file: Pretrained vectors: word2vec (text, or binary if named `.bin`) or GloVe, optionally
            gzipped. Its words match ignoring case.
        seed: The seed of CBOW training.
    """
    if corpus and file:
        raise InputError(
            "Expected only one of `vectors_corpus` and `vectors_file`. "
            f"Received: {corpus} and {file}.",
            parameter="vectors_file",
        )
    if file:
        vectors = read_word_vectors(Path(file), words, dimension, tokenizer.fold_text)
    elif corpus:
        with tempfile.TemporaryFile("w+", encoding="utf-8") as buffer:
            sentences = TokenizedCorpus(Path(corpus), tokenizer, buffer)
            vectors = train_cbow(sentences, words, dimension, seed)
    else:
        vectors = train_cbow(captions, words, dimension, seed)

    source = file or corpus or "the training captions"
    missing = [word for word in words if word not in vectors]
    examples = ", ".join(missing[:MAX_LISTED_WORDS])
    if len(missing) > MAX_LISTED_WORDS:
        examples += ", …"
    if words and not vectors and (file or corpus):
        raise InputError(
            f"{source} has none of the {len(words):,} words of the vocabulary ({examples}). "
            "Expected UTF-8 text in the captions' language."
        )
    coverage = f"Word vectors from {source} cover {len(vectors):,} of {len(words):,} words."
    logger.info(f"{coverage} Left at zero: {examples}" if missing else coverage)
    matrix = np.zeros((len(words), dimension), np.float32)
    for index, word in enumerate(words):
        matrix[index] = vectors.get(word, 0)
    return matrix


class TokenizedCorpus:
    """The lines of the text file `path` as folded words, tokenized once into the file `buffer`."""

    def __init__(self, path: Path, tokenizer: Tokenizer, buffer: IO[str]) -> None:
        self._buffer = buffer
        try:
            with translate_read_errors(path), path.open(encoding="utf-8-sig") as text:
                while line := text.readline(MAX_LINE_LENGTH):
                    words = filter(None, map(tokenizer.fold_token, tokenizer.tokenize(line)))
                    buffer.write(json.dumps(list(words), ensure_ascii=False) + "\n")
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    def __iter__(self) -> Iterator[list[str]]:
        self._buffer.seek(0)
        return map(json.loads, self._buffer)
