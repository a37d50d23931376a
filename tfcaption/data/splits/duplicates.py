"""Matching image hashes: identical files, and resized or re-encoded copies.

Two images are near-duplicates if every cell of their thumbnails agrees within a tolerance. A limit
on the largest difference, unlike a Hamming or Euclidean distance, separates images that differ in
one small object.

Comparing all pairs is quadratic, and so is bucketing when many images look alike. Instead, random
projection trees sort the images so that similar ones are adjacent, and each image is compared with
a fixed number of neighbors in each order.
"""

from collections.abc import Iterator

import numpy as np

from tfcaption.data.splits.image_hashes import DIGEST_BYTES, HASH_BYTES, LUMA_SIZE

# In gray levels. The tolerance is `BASE + PER_CONTRAST * contrast`, where the contrast is the range
# of the luma cells: resampling shifts edges, and the resulting error is proportional to it.
LUMA_BASE_TOLERANCE = 2
CHROMA_BASE_TOLERANCE = 4
LUMA_TOLERANCE_PER_CONTRAST = 0.07
CHROMA_TOLERANCE_PER_CONTRAST = 0.02
# Below this contrast a thumbnail has too little structure to identify an image, so only identical
# files match.
MIN_CONTRAST = 8

_TREE_COUNT = 12
_WINDOW_SIZE = 6  # Neighbors on each side.
_BLOCK_SIZE = 4096
_LUMA_CELLS = LUMA_SIZE**2


def find_duplicates(hashes: np.ndarray, reference_hashes: np.ndarray) -> np.ndarray:
    """Return whether each image is identical to, or a near-duplicate of, a reference image.

    Args:
        hashes: Rows from `compute_image_hashes`, shape `(num_images, HASH_BYTES)`.
        reference_hashes: Likewise, shape `(num_references, HASH_BYTES)`.

    Returns:
        A boolean array of shape `(num_images,)`.
    """
    _check_hashes(hashes)
    _check_hashes(reference_hashes)
    digests = set(_list_digests(reference_hashes)) - {None}
    is_duplicate = np.array([digest in digests for digest in _list_digests(hashes)], bool)
    thumbnails = _Thumbnails(np.concatenate([hashes, reference_hashes]))
    for order in thumbnails.generate_orders():
        is_reference = order >= len(hashes)
        queries, references = order[~is_reference], order[is_reference]
        if not len(queries) or not len(references):
            break
        positions = np.cumsum(is_reference)[~is_reference]
        for offset in range(-_WINDOW_SIZE, _WINDOW_SIZE):
            neighbors = references.take(positions + offset, mode="clip")
            is_duplicate[queries] |= thumbnails.compare_pairs(queries, neighbors)
    return is_duplicate


def group_duplicates(hashes: np.ndarray, *labelings: list) -> np.ndarray:
    """Return a cluster label for each image: the connected components of the duplicate relation.

    Args:
        hashes: Rows from `compute_image_hashes`, shape `(num_images, HASH_BYTES)`.
        *labelings: Lists with one hashable label for each image. Images with an equal label other
            than `None` are connected too.

    Returns:
        An integer array of shape `(num_images,)`.
    """
    from scipy.sparse import coo_array, csgraph

    _check_hashes(hashes)
    edges = []
    for labels in (_list_digests(hashes), *labelings):
        first_index: dict[object, int] = {}
        targets = [i if x is None else first_index.setdefault(x, i) for i, x in enumerate(labels)]
        edges.append(np.array([range(len(hashes)), targets], np.int32))
    thumbnails = _Thumbnails(hashes)
    for order in thumbnails.generate_orders():
        for offset in range(1, _WINDOW_SIZE + 1):
            pairs = np.array([order[:-offset], order[offset:]], np.int32)
            edges.append(pairs[:, thumbnails.compare_pairs(*pairs)])
    sources, destinations = np.concatenate(edges, axis=1)
    graph = coo_array((np.ones(len(sources), bool), (sources, destinations)), (len(hashes),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


class _Thumbnails:
    """The thumbnail part of image hashes."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.cells = np.ascontiguousarray(hashes[:, DIGEST_BYTES:])
        self.contrasts = np.ptp(self.cells[:, :_LUMA_CELLS], axis=1)

    def generate_orders(self) -> Iterator[np.ndarray]:
        """Yield the indices of the images with enough contrast, in each tree's leaf order."""
        indices = np.flatnonzero(self.contrasts >= MIN_CONTRAST)
        count = len(indices)
        if count < 2:
            return
        cells = self.cells[indices].astype(np.float32)
        depth = max(1, (count // _WINDOW_SIZE).bit_length())
        # Unlike `Generator`, `RandomState` guarantees its stream, so splits survive NumPy upgrades.
        random = np.random.RandomState(0)
        for _ in range(_TREE_COUNT):
            # With directions of ±1, projections are exact in float32 on every platform.
            directions = random.choice([-1, 1], (depth, cells.shape[1])).astype(np.float32)
            order = np.arange(count)
            for level, projections in enumerate((directions @ cells.T).astype(np.int64)):
                # Sorting within each of the 2**level nodes splits it at its median.
                nodes = (np.arange(count) << level) // count
                order = order[np.argsort((nodes << 32) + projections[order], kind="stable")]
            yield indices[order]

    def compare_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return whether the images `first[i]` and `second[i]` are near-duplicates, for each i."""
        matches = np.empty(len(first), bool)
        for start in range(0, len(first), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            a, b = self.cells[first[block]], self.cells[second[block]]
            differences = np.maximum(a, b) - np.minimum(a, b)
            contrasts = np.maximum(self.contrasts[first[block]], self.contrasts[second[block]])
            luma_tolerances = LUMA_BASE_TOLERANCE + LUMA_TOLERANCE_PER_CONTRAST * contrasts
            chroma_tolerances = CHROMA_BASE_TOLERANCE + CHROMA_TOLERANCE_PER_CONTRAST * contrasts
            matches[block] = (differences[:, :_LUMA_CELLS].max(axis=1) <= luma_tolerances) & (
                differences[:, _LUMA_CELLS:].max(axis=1) <= chroma_tolerances
            )
        return matches


def _list_digests(hashes: np.ndarray) -> list[bytes | None]:
    """Return each file's digest, or `None` for an unreadable image."""
    digests = (row.tobytes() for row in hashes[:, :DIGEST_BYTES])
    return [digest if any(digest) else None for digest in digests]


def _check_hashes(hashes: np.ndarray) -> None:
    if hashes.dtype != np.uint8 or hashes.shape[1:] != (HASH_BYTES,):
        raise ValueError(
            f"Expected uint8 image hashes of shape (num_images, {HASH_BYTES}). "
            f"Received: dtype={hashes.dtype}, shape={hashes.shape}."
        )
