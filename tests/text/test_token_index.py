import pytest

from tfcaption.text import UNKNOWN, TokenIndex, Tokenizer, UnknownWordError, Vocabulary


def create_index(language, tokens):
    return TokenIndex(Vocabulary(tokens.split()), Tokenizer.fit(language, ["A b."]))


def test_find_returns_most_frequent_variant():
    index = create_index("en", "Frisbee . frisbee ▽frisbee")
    assert index.folded_words == ("frisbee", "", "frisbee", "frisbee")
    assert [index.find(word) for word in ("frisbee", "dog", "")] == [4, None, None]


@pytest.mark.parametrize(
    ("language", "tokens", "texts", "expected"),
    [
        ("en", "dog red end ,", ["Red, dog", "DOG", "end"], "red dog end"),
        ("en", "$ 's dog", ["$", "dog’s"], "$ dog 's"),
        ("zh", "第 一名 第一名 iPhone ＸＬ", ["iphone", "第一名", "xl"], "iPhone 第一名 ＸＬ"),
        ("tr", "irmak ırmak İzmir", ["IRMAK", "izmir"], "ırmak İzmir"),
        ("de", "Straße", ["STRASSE"], "Straße"),
    ],
)
def test_encode_words_ignores_case_and_duplicates(language, tokens, texts, expected):
    index = create_index(language, tokens)
    assert index.vocabulary.decode(index.encode_words(texts)) == expected.split()


def test_encode_tokens_replaces_rare_variants():
    index = create_index("en", 'dog Dog ◀"')
    assert index.encode_tokens(["Dog", "DOG", "▽dog", '▶"', "cat"]) == [5, 4, 4, 6, UNKNOWN]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("Dgo", "nearest known words: dog"),
        ("pariss", "nearest known words: Paris"),
        ("小狗", "nearest known words: 狗"),
        ("草坪", "nearest known words: 草地"),
        ("发动机", "most frequent known words: dog, Paris, 狗"),
        ("!", "most frequent"),
    ],
)
def test_unknown_word_error_has_suggestions(word, message):
    with pytest.raises(UnknownWordError, match=f"'{word}'.*{message}"):
        create_index("zh", ". dog ▽dog Paris 狗 草地").encode_words(["dog", word])
