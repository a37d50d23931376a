"""Ridge regression from a pooled image vector, for attributes and for keywords."""

import numpy as np
import scipy.linalg
import tensorflow as tf

RIDGE_PENALTY = 1.0  # λ, for inputs of unit length.


def fit_ridge(vectors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit `targets` `(num_images, num_targets)` from `vectors` `(num_images, channels)`.

    With the leverage `h = xᵀ (XᵀX + λI)⁻¹ x`, leaving a row out gives `(ŷ − h y) / (1 − h)`.

    Returns:
        The weights, shape `(channels + 1, num_targets)`, and the leave-one-out predictions.
    """
    x = _build_design_matrix(vectors).numpy()
    gram = np.float64(x.T @ x) + RIDGE_PENALTY * np.eye(x.shape[1])
    solved = x @ np.float32(scipy.linalg.inv(gram))
    weights = solved.T @ targets
    leverage = np.sum(solved * x, 1, keepdims=True)
    return weights, (x @ weights - leverage * targets) / (1 - leverage)


def predict_ridge(vectors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Return the predictions of `fit_ridge`'s `weights`, shape `(batch_size, num_targets)`."""
    return _build_design_matrix(vectors) @ weights


def _build_design_matrix(vectors: tf.Tensor) -> tf.Tensor:
    unit_vectors = tf.nn.l2_normalize(tf.cast(vectors, tf.float32), -1)
    return tf.pad(unit_vectors, [(0, 0), (0, 1)], constant_values=1)
