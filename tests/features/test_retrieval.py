import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tfcaption.features import retrieval
from tfcaption.features.retrieval import NeighbourIndex

VECTORS = np.float32(np.random.default_rng(0).normal(size=(12, 5)) * np.arange(1, 13)[:, None])


@pytest.mark.parametrize("count", [3, 50])
def test_search_matches_scipy(count):
    queries = np.float32(np.random.default_rng(1).normal(size=(4, 5)))
    cosines, indices = NeighbourIndex(VECTORS).search(queries, count)
    distances = cdist(queries, VECTORS, "cosine")
    assert np.array_equal(indices, distances.argsort()[:, :count])
    np.testing.assert_allclose(cosines, 1 - np.sort(distances)[:, :count], atol=1e-6)


@pytest.mark.parametrize(("count", "expected_count"), [(4, 4), (50, 9)])
def test_search_others_excludes_same_key(count, expected_count, monkeypatch):
    monkeypatch.setattr(retrieval, "QUERY_BLOCK_SIZE", 5)
    key_ids = np.array([0, 1, 2, 0, 4, 5, 6, 7, 2, 9, 10, 0])
    distances = cdist(VECTORS[key_ids], VECTORS[key_ids], "cosine")
    indices = NeighbourIndex(VECTORS[key_ids]).search_others(
        [str(key_id) for key_id in key_ids], count
    )
    assert not (key_ids[indices] == key_ids[:, None]).any()
    distances[key_ids[:, None] == key_ids] = np.inf
    np.testing.assert_allclose(
        np.take_along_axis(distances, indices, 1), np.sort(distances)[:, :expected_count]
    )


def test_search_all_matches_search_across_blocks(monkeypatch):
    monkeypatch.setattr(retrieval, "QUERY_BLOCK_SIZE", 5)
    index = NeighbourIndex(VECTORS)
    assert np.array_equal(index.search_all(np.float16(VECTORS), 3), index.search(VECTORS, 3)[1])
    assert index.search_all(VECTORS[:0], 3).shape == (0, 3)
    assert len(index.non_trainable_weights) == 1 and not index.trainable_weights


def test_single_image_has_no_neighbours():
    assert NeighbourIndex(VECTORS[:1]).search_others(["a"], 3).shape == (1, 0)


def test_zero_query_has_finite_similarities():
    assert not np.any(NeighbourIndex(VECTORS).search(np.zeros((1, 5), np.float32), 3)[0])
