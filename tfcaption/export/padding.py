"""Remove the padding that TensorFlow Serving adds to keywords and boxes when it batches.

With `pad_variable_length_inputs`, Serving extends every row of a request to the batch's width by
repeating the first element of that request's tensor.
"""

import tensorflow as tf


def find_keyword_mask(keywords: tf.Tensor) -> tf.Tensor:
    """Return which of `keywords`, shape `(batch_size, n)`, precede their row's first empty string.

    What follows is ignored, so a client can end each row before any padding.
    """
    return tf.cumsum(tf.cast(keywords == "", tf.int32), axis=1) == 0


def find_repeated_ids(token_ids: tf.Tensor) -> tf.Tensor:
    """Return which of `token_ids`, shape `(batch_size, n)`, occur earlier in their row.

    In a request of one row, the padding is a repetition of that row's first keyword.
    """
    positions = tf.range(tf.shape(token_ids)[1])
    is_equal = token_ids[:, :, None] == token_ids[:, None, :]
    return tf.reduce_any(is_equal & (positions[None, :] < positions[:, None]), axis=2)


def clear_padded_boxes(boxes: tf.Tensor) -> tf.Tensor:
    """Return `boxes`, shape `(batch_size, n, 4)`, with the padding replaced by zeros.

    A padding box is `(x, x, x, x)`, where `x` is the first coordinate in the first row of the
    request. That row is the box's own or an earlier one, and it ends in such a box too. Padding is
    never the first box of a row, and is followed only by padding.
    """
    batch_size, box_count = tf.shape(boxes)[0], tf.shape(boxes)[1]
    first_values, last_boxes = boxes[:, :1, :1], boxes[:, -1:]  # Slices allow n = 0.
    is_first_row = tf.reduce_all(last_boxes == first_values, axis=[1, 2])
    padding_values = tf.reduce_sum(first_values, axis=[1, 2])
    rows = tf.range(batch_size)
    is_source = is_first_row & (rows[None, :] <= rows[:, None])  # (row, source row)
    matches = tf.reduce_all(boxes[..., None] == padding_values, axis=2)  # (row, box, source row)
    is_real = ~tf.reduce_any(matches & is_source[:, None], axis=2) | (tf.range(box_count) == 0)
    is_kept = tf.cumsum(tf.cast(is_real, tf.int32), axis=1, reverse=True) > 0
    return tf.where(is_kept[..., None], boxes, 0.0)
