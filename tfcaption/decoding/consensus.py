"""Choose among an image's candidate captions without reading a reference."""

import tensorflow as tf

from tfcaption.text import RESERVED

PRECISION_WEIGHT = 0.75  # Against recall: a wrong word costs more than a missing one.
OUTLIER_MARGIN = 1.0  # In units of the length-normalized log-probability.


def select_candidate(token_ids: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """Return the index of each image's candidate that agrees most with the others.

    A candidate that scores more than `OUTLIER_MARGIN` below the best is not eligible: it usually
    strings the other candidates' words together ungrammatically, and so agrees with them all.

    Args:
        token_ids: Shape `(batch_size, num_candidates, num_steps)`.
        scores: Shape `(batch_size, num_candidates)`.
    """
    is_eligible = scores >= tf.reduce_max(scores, -1, keepdims=True) - OUTLIER_MARGIN
    # Rounding lets the nearer neighbour's candidate win a tie on any hardware.
    agreement = tf.round(1e4 * compute_agreement(token_ids))
    return tf.argmax(tf.where(is_eligible, agreement, -1.0), -1, tf.int32)


def compute_agreement(token_ids: tf.Tensor) -> tf.Tensor:
    """Return each candidate's mean unigram F-score against all of them."""
    is_real = token_ids >= RESERVED
    matches = token_ids[:, :, None, :, None] == token_ids[:, None, :, None, :]
    # A token that occurs a times in one candidate and b times in another matches min(a, b) times.
    repeats = (token_ids[..., :, None] == token_ids[..., None, :]) & is_real[..., None]
    own_counts = _count_true(repeats)[:, :, None]
    clipped_counts = tf.minimum(own_counts, _count_true(matches))
    overlap = tf.reduce_sum(tf.math.divide_no_nan(clipped_counts, own_counts), -1)
    lengths = _count_true(is_real)
    sizes = PRECISION_WEIGHT * lengths[:, :, None] + (1 - PRECISION_WEIGHT) * lengths[:, None]
    return tf.reduce_mean(tf.math.divide_no_nan(overlap, sizes), -1)


def _count_true(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(flags, tf.float32), -1)
