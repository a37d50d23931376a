import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.errors import InputError
from tfcaption.text import END, PAD, RESERVED, START, UNKNOWN, Vocabulary

CAPTIONS = st.lists(st.lists(st.text("abc狗", min_size=1, max_size=2)))


def test_build_sorts_by_frequency_then_text():
    captions = [["dog", "a", "cat"], ["a", "cat", "dog", "a", "rare"]]
    assert Vocabulary.build(captions, 2).words == ("a", "cat", "dog")
    assert Vocabulary.build(captions, 1, max_size=2) == Vocabulary(["a", "cat"])
    assert len(Vocabulary.build(captions, 1)) == RESERVED + 4


@given(CAPTIONS)
def test_build_is_order_independent_and_round_trips(captions):
    vocabulary = Vocabulary.build(captions, 1)
    assert vocabulary == Vocabulary.build(reversed(captions), 1)
    assert [vocabulary.decode(vocabulary.encode(words)) for words in captions] == captions


def test_words_never_map_to_reserved_ids():
    words = ["end", "<end>", "<pad>", "<unk>", "start"]
    vocabulary = Vocabulary(words)
    ids = vocabulary.encode([*words, "new"])
    assert ids == [4, 5, 6, 7, 8, UNKNOWN]
    assert vocabulary.decode(np.array([START, PAD, *ids, END, 4])) == words


def test_extend_preserves_ids():
    assert Vocabulary(["b", "a"]).extend(Vocabulary(["c", "a"])).words == ("b", "a", "c")


def test_duplicate_word_raises():
    with pytest.raises(InputError, match="'a' is repeated"):
        Vocabulary(["a", "b", "a"])
