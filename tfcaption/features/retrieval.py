"""Nearest-neighbour search over pooled image vectors."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.features.extraction import Features

QUERY_BLOCK_SIZE = 512
EXCLUDED_SIMILARITY = -2.0  # Below every cosine.


def read_pooled_vectors(features: Features) -> np.ndarray:
    """Return the pooled vector of every image, shape `(num_images, channels)`."""
    return features.select_arrays("pooled").read_batch(range(len(features)))["pooled"]


class NeighbourIndex(keras.Layer):
    """Exact search by cosine similarity (Shi et al., equation 10).

    Args:
        vectors: The vectors to index, shape `(num_images, channels)`. Their unit vectors are the
            layer's one weight, which is not trainable.
    """

    def __init__(self, vectors: np.ndarray, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.vectors = self.add_weight(
            shape=vectors.shape, initializer="zeros", trainable=False, name="vectors"
        )
        self.vectors.assign(tf.nn.l2_normalize(tf.cast(vectors, tf.float32), -1))
        self.built = True

    def call(self, queries: tf.Tensor) -> tf.Tensor:
        """Return the cosine of each query with each vector, shape `(batch_size, num_images)`."""
        unit_queries = tf.nn.l2_normalize(tf.cast(queries, tf.float32), -1)
        return tf.matmul(unit_queries, self.vectors, transpose_b=True)

    def search(self, queries: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the cosines and indices of the `count` nearest vectors, or of all if fewer."""
        return tuple(tf.math.top_k(self(queries), min(count, self.vectors.shape[0])))

    def search_all(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Return the indices of `search` for any number of queries, in bounded memory."""
        return np.concatenate(
            [self.search(queries[x], count)[1] for x in _split_range(len(queries))]
        )

    def search_others(self, keys: Sequence[str], count: int) -> np.ndarray:
        """Return each indexed vector's nearest indices, excluding vectors with its own key."""
        _, key_ids, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
        count = min(count, len(keys) - int(key_counts.max()))
        vectors = self.vectors.numpy()

        def search_block(block: slice) -> tf.Tensor:
            is_same_key = key_ids[block, None] == key_ids
            similarities = tf.where(is_same_key, EXCLUDED_SIMILARITY, self(vectors[block]))
            return tf.math.top_k(similarities, count).indices

        return np.concatenate([search_block(block) for block in _split_range(len(keys))])


def _split_range(length: int) -> list[slice]:
    starts = range(0, max(length, 1), QUERY_BLOCK_SIZE)
    return [slice(start, start + QUERY_BLOCK_SIZE) for start in starts]
