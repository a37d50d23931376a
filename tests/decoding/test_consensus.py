from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfcaption.decoding.consensus import OUTLIER_MARGIN, compute_agreement, select_candidate
from tfcaption.text import END, PAD


def pad_captions(captions, num_steps=6):
    return tf.constant(
        [[[*token_ids, END, *[PAD] * num_steps][:num_steps] for token_ids in captions]]
    )


def compute_f_score(a, b):
    shared = (Counter(a) & Counter(b)).total()
    return shared and 1 / (0.75 / (shared / len(a)) + 0.25 / (shared / len(b)))


@given(st.lists(st.lists(st.integers(4, 6), min_size=1, max_size=6), min_size=1, max_size=4))
@example([[4, 4, 5], [4, 5, 5]])
def test_agreement_is_mean_unigram_f_score(captions):
    expected = [np.mean([compute_f_score(a, b) for b in captions]) for a in captions]
    np.testing.assert_allclose(compute_agreement(pad_captions(captions))[0], expected, atol=1e-6)


@pytest.mark.parametrize("num_steps", [1, 2, 6])
def test_majority_caption_has_highest_agreement(num_steps):
    captions = [[9, 10, 11], [4, 5, 6], [4, 5, 7], [4, 5, 6]]
    assert np.argmax(compute_agreement(pad_captions(captions, num_steps))[0]) == 1


@pytest.mark.parametrize(("gap", "expected"), [(0.9, 3), (1.1, 0)])
def test_outlier_with_highest_agreement_is_not_selected(gap, expected):
    token_ids = pad_captions([[4, 5], [6, 7], [8, 9], [4, 5, 6, 7, 8, 9]])
    assert np.argmax(compute_agreement(token_ids)[0]) == 3
    scores = tf.constant([[-1.0, -1.0, -1.0, -1 - gap * OUTLIER_MARGIN]])
    assert select_candidate(token_ids, scores).numpy().tolist() == [expected]


candidates = st.tuples(st.lists(st.integers(4, 6), min_size=1, max_size=6), st.floats(-4, 0))


@given(st.lists(candidates, min_size=1, max_size=5))
def test_selected_score_is_within_margin_of_best(candidates):
    captions, scores = zip(*candidates, strict=True)
    [index] = select_candidate(pad_captions(captions), tf.constant([scores]))
    assert scores[index] >= max(scores) - OUTLIER_MARGIN - 1e-6
