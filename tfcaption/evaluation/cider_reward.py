"""Vectorized CIDEr-D over token ids: the reward of self-critical training."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

MAX_NGRAM_ORDER = 4
SIGMA = 6.0
# Two numbers below 2³¹ are packed into one int64 as `high << SHIFT | low`, and sort as the pair.
SHIFT = 32
LOW_MASK = (1 << SHIFT) - 1


class CiderReward:
    """pycocoevalcap's CIDEr-D, with document frequencies fixed by the training references.

    Every id except 0 is a word, so `END` is scored if the references contain it. Give words
    outside the vocabulary their own ids, so that no sample matches them.

    Args:
        references: For each image, its reference captions as token ids.

    >>> reward = CiderReward([[[4, 5, 6, 2]], [[7, 8, 2]]])
    >>> reward(np.array([0, 1]), np.array([[4, 5, 6, 2, 0], [4, 2, 0, 0, 0]])).round(3)
    array([10.,  0.])
    """

    def __init__(self, references: Sequence[Sequence[Sequence[int]]]) -> None:
        captions = list(chain.from_iterable(references))
        self._reference_counts = np.array([len(texts) for texts in references], np.int64)
        if not len(references) or not self._reference_counts.all():
            raise ValueError("Expected one or more images, each with at least one reference.")
        self._reference_offsets = np.cumsum(self._reference_counts) - self._reference_counts
        ngrams = _NgramCursor(
            np.fromiter(chain.from_iterable(captions), np.int64),
            np.array([len(caption) for caption in captions], np.int64),
        )
        self._reference_lengths = ngrams.lengths
        image_indices = np.repeat(np.arange(len(references)), self._reference_counts)
        self._tables = [
            _TfIdfTable(ngrams, image_indices, len(references)) for _ in range(MAX_NGRAM_ORDER)
        ]

    def __call__(self, images: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return the reward of each sample, shape `(num_samples,)`.

        Args:
            images: Each sample's index into `references`, shape `(num_samples,)`.
            samples: Token ids padded with 0, shape `(num_samples, length)`.
        """
        images, samples = np.asarray(images, np.int64), np.asarray(samples, np.int64)
        if samples.ndim != 2 or images.shape != samples.shape[:1]:
            raise ValueError(
                "Expected `images` of shape (num_samples,) and `samples` of shape "
                f"(num_samples, length). Received: {images.shape} and {samples.shape}."
            )
        ngrams = _NgramCursor(samples.ravel(), np.full(len(samples), samples.shape[1]))
        # Each sample has a row of its image's references. Padding columns get zero weight.
        counts = self._reference_counts[images, None]
        columns = np.arange(counts.max(initial=0))
        reference_indices = self._reference_offsets[images, None] + np.minimum(columns, counts - 1)
        cosines = sum(table.compute_cosines(ngrams, reference_indices) for table in self._tables)
        length_differences = ngrams.lengths[:, None] - self._reference_lengths[reference_indices]
        penalties = np.exp(-(length_differences**2) / (2 * SIGMA**2))
        weighted = cosines * penalties * (columns < counts) / counts
        return 10 / MAX_NGRAM_ORDER * weighted.sum(axis=1)


class _NgramCursor:
    """The n-grams of concatenated captions, for n = 1, 2, ... in turn.

    An n-gram's key packs the id of its first n - 1 tokens with its last token, so it fits in 64
    bits for any vocabulary size.
    """

    def __init__(self, token_ids: np.ndarray, padded_lengths: np.ndarray) -> None:
        caption_count = len(padded_lengths)
        self._token_ids = token_ids[token_ids != 0]
        self._caption_indices = np.repeat(np.arange(caption_count), padded_lengths)[token_ids != 0]
        self._end_positions = np.arange(len(self._token_ids))
        self._prefix_ids = np.zeros(len(self._token_ids), np.int64)
        # pycocoevalcap uses a caption's bigram count as its length.
        token_counts = np.bincount(self._caption_indices, minlength=caption_count)
        self.lengths = np.maximum(token_counts - 1, 0)

    def compute_keys(self) -> np.ndarray:
        return self._prefix_ids << SHIFT | self._token_ids[self._end_positions]

    def count_and_advance(self, ngram_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the packed `(caption, ngram_id)` pairs and their counts, and move to n + 1."""
        captions = self._caption_indices[self._end_positions]
        has_next = np.append(self._caption_indices[1:], -1)[self._end_positions] == captions
        self._end_positions = self._end_positions[has_next] + 1
        self._prefix_ids = ngram_ids[has_next]
        return np.unique(captions << SHIFT | ngram_ids, return_counts=True)


class _TfIdfTable:
    """The references' TF-IDF vectors for one n-gram order."""

    def __init__(self, ngrams: _NgramCursor, image_indices: np.ndarray, image_count: int) -> None:
        keys, ngram_ids = np.unique(ngrams.compute_keys(), return_inverse=True)
        pairs, counts = ngrams.count_and_advance(ngram_ids)
        captions, ngram_ids = pairs >> SHIFT, pairs & LOW_MASK
        image_pairs = np.sort(image_indices[captions] << SHIFT | ngram_ids)
        image_pairs = image_pairs[np.diff(image_pairs, prepend=-1) != 0]
        # The last entry applies to every n-gram that no reference has.
        document_frequencies = np.bincount(image_pairs & LOW_MASK, minlength=len(keys) + 1)
        self._idf = np.log(image_count) - np.log(np.maximum(document_frequencies, 1))
        self._norms = _compute_norms(captions, counts * self._idf[ngram_ids], len(image_indices))
        # A sentinel ends each sorted array, so that `searchsorted` returns a valid index.
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._pairs = np.append(pairs, np.iinfo(np.int64).max)
        self._counts = np.append(counts, 0).astype(np.int32)

    def compute_cosines(self, ngrams: _NgramCursor, reference_indices: np.ndarray) -> np.ndarray:
        """Return clipped cosines of each sample and its references, shaped like their indices."""
        keys, first_unseen_id = ngrams.compute_keys(), len(self._keys) - 1
        ngram_ids = np.searchsorted(self._keys, keys)
        is_unseen = self._keys[ngram_ids] != keys
        ngram_ids[is_unseen] = first_unseen_id + np.unique(keys[is_unseen], return_inverse=True)[1]
        pairs, counts = ngrams.count_and_advance(ngram_ids)
        samples, ngram_ids = pairs >> SHIFT, pairs & LOW_MASK
        idf = self._idf[np.minimum(ngram_ids, first_unseen_id)]

        queries = reference_indices[samples] << SHIFT | ngram_ids[:, None]
        positions = np.searchsorted(self._pairs, queries)
        reference_counts = self._counts[positions] * (self._pairs[positions] == queries)
        clipped_counts = np.minimum(counts[:, None], reference_counts)
        products = np.zeros(reference_indices.shape)
        np.add.at(products, samples, clipped_counts * reference_counts * idf[:, None] ** 2)
        sample_norms = _compute_norms(samples, counts * idf, len(reference_indices))
        return products / (sample_norms[:, None] * self._norms[reference_indices])


def _compute_norms(captions: np.ndarray, weights: np.ndarray, caption_count: int) -> np.ndarray:
    """Return each caption's L2 norm, or 1 for a zero vector, whose products are all 0."""
    squares = np.bincount(captions, weights**2, minlength=caption_count)
    return np.sqrt(np.where(squares > 0, squares, 1))
