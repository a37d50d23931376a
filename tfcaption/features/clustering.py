"""Spherical k-means, which summarizes many vectors by a few."""

import numpy as np

NUM_ITERATIONS = 3
MAX_VECTORS_PER_CENTROID = 32  # A larger set is subsampled evenly.
BLOCK_SIZE = 4096


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return float32 rows of length 1. A row of zeros stays zero."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def compute_centroids(vectors: np.ndarray, count: int) -> np.ndarray:
    """Return `count` unit centroids of the unit `vectors`, or all of them if there are fewer."""
    if len(vectors) <= count:
        return vectors
    vectors = vectors[:: max(len(vectors) // (count * MAX_VECTORS_PER_CENTROID), 1)]
    centroids = vectors[np.linspace(0, len(vectors) - 1, count).astype(int)]
    blocks = np.split(vectors, range(BLOCK_SIZE, len(vectors), BLOCK_SIZE))
    for _ in range(NUM_ITERATIONS):
        sums = 1e-3 * centroids  # A centroid without members stays where it is.
        np.add.at(sums, np.concatenate([(x @ centroids.T).argmax(1) for x in blocks]), vectors)
        centroids = normalize_rows(sums)
    return centroids
