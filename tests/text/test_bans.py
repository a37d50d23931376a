import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.text import Tokenizer
from tfcaption.text.bans import REJECTED, build_ban_automaton


def is_accepted(transitions, indices):
    state = 0
    for index in indices:
        state = transitions[state, index]
        if state == REJECTED:
            return False
    return True


def assert_bans(tokenizer, ban, rejected, accepted):
    captions = {text: tokenizer.tokenize(text) for text in rejected + accepted}
    tokens = sorted(set().union(*captions.values()))
    transitions = build_ban_automaton(tokens, tokenizer, [ban])
    assert accepted == [
        text
        for text, caption in captions.items()
        if is_accepted(transitions, map(tokens.index, caption))
    ]


@pytest.mark.parametrize("scheme", ["reversible", "normalized"])
@pytest.mark.parametrize(
    ("language", "ban", "rejected", "accepted"),
    [
        ("en", "dog", ["dog", "A DOG.", 'a "Dog"', "the dog's", "cat/dog"], ["dogs", "hotdog"]),
        ("en", "Hot Dog", ["hot hot dog", "hot-dog", 'Hot, "dog"'], ["hot red dog", "hot dogs"]),
        ("en", "a a dog", ["a a a dog"], ["a dog", "a a red dog"]),
        ("en", "shirt", ["T-shirt"], ["shirts"]),
        ("en", "t-shirt", ["a T-Shirt", "t shirt"], ["shirt"]),
        ("en", "dog's", ["dog's", "Dog’s"], ["dog", "shirt's"]),
        ("en", "isn't", ["It isn’t"], ["It is"]),
        ("en", "50%", ["50% off"], ["50 dogs", "3.50%"]),
        ("en", "zebra", [], ["a red dog"]),
        ("fr", "ÉTÉ", ["L'été", "Été."], ["société"]),
        ("tr", "IRMAK", ["Irmak", "bir ırmak"], ["irmak"]),
        ("hi", "ताला", ["ताला।"], ["तालाब", "ताल"]),
        ("zh", "最", ["最", "最好"], ["好"]),
        ("zh", "第一", ["第一名", "第“一”", "第 一个"], ["一个第", "第，一"]),
        ("zh", "xl", ["ＸＬ码", "XL 码"], ["XXL码"]),
        ("zh", "T恤", ["红色t恤"], ["体恤"]),
        ("ja", "芝", ["芝生の上"], ["犬"]),
        ("th", "สุนัขวิ่ง", ["สุนัขวิ่งบนหญ้า", "สุนัข วิ่ง"], ["สุนัขนอน"]),
    ],
)
def test_ban_matches_every_variant(scheme, language, ban, rejected, accepted):
    assert_bans(Tokenizer.fit(language, ["A b."], scheme=scheme), ban, rejected, accepted)


@pytest.mark.parametrize(
    ("ban", "rejected", "accepted"),
    [
        ("!", ["Wow!", "Wow !"], ["Wow."]),
        (".", ["Wow.", "Wow..."], ["3.5"]),
        ("€", ["€70", "70€"], ["$70"]),
        ("c", ["20 C"], ["20℃"]),
        (" ", [], ["A dog."]),
    ],
)
def test_punctuation_and_symbol_bans(ban, rejected, accepted):
    assert_bans(Tokenizer.fit("en", ["A b."]), ban, rejected, accepted)


HAN_TEXTS = st.text("甲乙丙", min_size=1, max_size=4)


@given(st.lists(HAN_TEXTS, min_size=1, max_size=5, unique=True), st.lists(HAN_TEXTS, max_size=4))
def test_unspaced_ban_equals_substring_search(words, ban):
    tokens = [*words, "“"]
    transitions = build_ban_automaton(tokens, Tokenizer.fit("zh", []), ban)
    for indices in itertools.product(range(len(tokens)), repeat=3):
        caption = "".join(tokens[index] for index in indices).replace("“", "")
        assert is_accepted(transitions, indices) == all(text not in caption for text in ban)
