import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from tfcaption.evaluation import CiderReward
from tfcaption.text import END

CAPTION = st.lists(st.sampled_from([END, 4, 5, 6, 700_000]), min_size=1, max_size=9)
SAMPLE = st.lists(st.sampled_from([END, 4, 5, 6, 7, 8]), max_size=12)


def pad_captions(captions):
    return np.array([[*ids, *[0] * (12 - len(ids))] for ids in captions], np.int32)


def join_ids(ids):
    return " ".join(map(str, ids))


@given(
    st.lists(st.tuples(SAMPLE, st.lists(CAPTION, min_size=1, max_size=4)), min_size=1, max_size=6)
)
@example([([], [[4]]), ([], [[5]])])
@example([([4, 7, 4, 8, 4, 7, 5, 6], [[4, 5, 6, 4, 5, 6], [4]]), ([5], [[5], [6, END]])])
def test_reward_matches_pycocoevalcap(images):
    samples, references = zip(*images, strict=True)
    _, expected = Cider().compute_score(
        {i: [join_ids(ids) for ids in captions] for i, captions in enumerate(references)},
        {i: [join_ids(ids)] for i, ids in enumerate(samples)},
    )
    reward = CiderReward(references)
    # Any images in any order, some of them twice: a sample's reward does not depend on its batch.
    for indices in np.arange(len(images)), np.array([len(images) - 1, 0, 0]):
        assert reward(indices, pad_captions(samples)[indices]) == pytest.approx(
            expected[indices], abs=1e-9
        )


def test_reward_favours_reference_end_token():
    reward = CiderReward([[[4, 5, 6, END]], [[7, 8, END]]])
    ended, unfinished, early = reward(
        [0, 0, 0], pad_captions([[4, 5, 6, END], [4, 5, 6], [4, 5, END]])
    )
    assert ended == pytest.approx(10)
    assert ended > unfinished > early


def test_invalid_arguments_raise():
    with pytest.raises(ValueError, match="at least one reference"):
        CiderReward([[[4]], []])
    with pytest.raises(ValueError, match=r"Received: \(2,\) and \(1, 12\)"):
        CiderReward([[[4]]])([0, 0], pad_captions([[4]]))
