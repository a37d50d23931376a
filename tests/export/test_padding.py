import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.export.padding import clear_padded_boxes, find_keyword_mask, find_repeated_ids

BOX = st.lists(st.integers(0, 3), min_size=4, max_size=4).filter(lambda box: len(set(box)) > 1)
REQUEST = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.lists(BOX, min_size=width, max_size=width), min_size=1, max_size=3)
)


def merge_requests(requests, get_padding_value):
    """Pad each request to the widest, and concatenate them, as TensorFlow Serving does."""
    arrays = [np.array(request, np.float32) for request in requests]
    width = max(array.shape[1] for array in arrays)
    return np.concatenate(
        [
            np.pad(
                x, [(0, 0), (0, width - x.shape[1]), (0, 0)], constant_values=get_padding_value(x)
            )
            for x in arrays
        ]
    )


@given(st.lists(REQUEST, min_size=1, max_size=3))
def test_first_element_padding_equals_zero_padding(requests):
    padded = merge_requests(requests, lambda array: array.flat[0])
    expected = merge_requests(requests, lambda array: 0)
    np.testing.assert_array_equal(clear_padded_boxes(tf.constant(padded)), expected)


@pytest.mark.parametrize(
    "boxes",
    [
        [[[50, 50, 50, 50]]],
        [[[10, 20, 30, 40], [50, 50, 50, 50]]],
        [[[50, 20, 30, 40], [50, 50, 50, 50], [1, 2, 3, 4]]],
        [[[50, 20, 30, 40], [1, 2, 3, 4]], [[1, 2, 3, 4], [50, 50, 50, 50]]],
        np.zeros((2, 0, 4)),
    ],
)
def test_real_boxes_are_kept(boxes):
    np.testing.assert_array_equal(clear_padded_boxes(tf.constant(boxes, tf.float32)), boxes)


def test_keywords_end_at_first_empty_string():
    mask = find_keyword_mask(tf.constant([["a", "b", "c"], ["d", "", "a"]]))
    assert mask.numpy().tolist() == [[True, True, True], [True, False, False]]


def test_repeats_are_found_within_rows():
    is_repeated = find_repeated_ids(tf.constant([[5, 6, 5, 5], [6, 5, 7, 8]]))
    assert is_repeated.numpy().tolist() == [[False, False, True, True], [False] * 4]
