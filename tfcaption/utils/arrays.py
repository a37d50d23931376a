"""Dictionaries of NumPy arrays."""

from collections.abc import Sequence

import numpy as np

type Arrays = dict[str, np.ndarray]


def stack_arrays(samples: Sequence[Arrays]) -> Arrays:
    """Stack per-image arrays into a batch, by name."""
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def pad_sequences(sequences: Sequence[Sequence[int]], length: int) -> np.ndarray:
    """Return int32 `(len(sequences), length)`, with zeros after each sequence."""
    padded = np.zeros((len(sequences), length), np.int32)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded
