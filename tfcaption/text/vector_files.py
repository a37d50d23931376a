"""Streaming reader for word2vec and GloVe files, which can be gigabytes in size."""

import gzip
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, cast

import numpy as np

from tfcaption.errors import InputError
from tfcaption.text.reading import translate_read_errors

EXPECTED_FORMATS = "Expected word2vec or GloVe text, or binary word2vec in a file named *.bin"
NUMBER_PATTERN = re.compile(rb"[-+]?[\d.]+(?:e[-+]?\d+)?", re.IGNORECASE)
MAX_HEADER_BYTES = 1 << 20


def read_word_vectors(
    path: Path, words: Iterable[str], dimension: int, fold_text: Callable[[str], str]
) -> dict[str, np.ndarray]:
    """Return the vectors of those `words` that the file has.

    A word takes the entry with its exact spelling, or else the first that is equal to it under
    `fold_text`, which applies the case folding of the language.

    Raises:
        InputError: The file is unreadable, or its vectors do not have size `dimension`.
    """
    words_by_key: dict[str, list[str]] = {}
    for word in words:
        words_by_key.setdefault(fold_text(word), []).append(word)
    vectors: dict[str, np.ndarray] = {}
    open_file = gzip.open if path.suffix == ".gz" else open
    is_binary = path.name.removesuffix(".gz").endswith(".bin")
    with translate_read_errors(path), open_file(path, "rb") as stream:
        for raw_word, values in _read_entries(cast(IO[bytes], stream), path, dimension, is_binary):
            # word2vec truncates long words in the middle of a character.
            spelling = raw_word.decode(errors="replace")
            for word in words_by_key.get(fold_text(spelling), ()):
                if word == spelling or word not in vectors:
                    vectors[word] = _parse_vector(values, is_binary)
                    if len(vectors[word]) != dimension or not np.isfinite(vectors[word]).all():
                        raise InputError(
                            f"{path}: the vector of {spelling!r} is not {dimension} finite "
                            f"numbers. {EXPECTED_FORMATS}."
                        )
    return vectors


def _parse_vector(values: bytes, is_binary: bool) -> np.ndarray:
    """Return the numbers in `values`, or an empty array if one of them is malformed."""
    try:
        return np.frombuffer(values, "<f4") if is_binary else np.array(values.split(), np.float32)
    except ValueError:
        return np.empty(0)


def _read_entries(
    stream: IO[bytes], path: Path, dimension: int, is_binary: bool
) -> Iterator[tuple[bytes, bytes]]:
    """Check the header, and yield each word and its numbers, both unparsed."""
    first_line = stream.readline(MAX_HEADER_BYTES).removeprefix(BOM_UTF8)
    fields = first_line.split()
    has_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
    is_text_entry = len(fields) >= 2 and all(map(NUMBER_PATTERN.fullmatch, fields[1:]))
    if not has_header and (is_binary or not is_text_entry):
        raise InputError(f"{path} is not a file of word vectors. {EXPECTED_FORMATS}.")
    size = int(fields[1]) if has_header else len(fields) - 1
    if size != dimension:
        raise InputError(
            f"{path} holds vectors of size {size}, but the model needs size {dimension}. "
            f"Use another file, or set the recipe's vector size to {size}."
        )
    if is_binary:
        entry_count = int(fields[0])
        for index in range(entry_count):
            word = bytearray()
            while (byte := stream.read(1)) not in (b" ", b""):
                word += byte
            values = stream.read(4 * size)
            if len(values) < 4 * size:
                raise InputError(f"{path} is truncated: it has {index} of {entry_count} vectors.")
            yield bytes(word.strip()), values
    else:
        for line in stream if has_header else chain([first_line], stream):
            parts = line.split(maxsplit=1)
            # Large GloVe files have a few entries that contain spaces, which are skipped.
            if len(parts) == 2 and NUMBER_PATTERN.fullmatch(parts[1].split(maxsplit=1)[0]):
                yield parts[0], parts[1]
