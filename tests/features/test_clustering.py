import numpy as np

from tfcaption.features.clustering import compute_centroids, normalize_rows


def test_centroids_are_unit_cluster_means():
    clusters = normalize_rows(
        np.eye(3, 8)[:, None] + np.random.default_rng(0).random((3, 20, 8)) / 9
    )
    actual = compute_centroids(clusters.reshape(-1, 8), 3)
    np.testing.assert_allclose(actual, normalize_rows(clusters.mean(1)), atol=1e-4)
