import unicodedata

import pytest
from hypothesis import given, settings
from text.strategies import REVERSIBLE_TOKENIZERS, TEXTS

from tfcaption.text import Tokenizer, Vocabulary, detect_language

CAPTIONS = [
    ("en", "The iPhone 15 costs €70 (was $99.50), weighs 3.5 kg and works at -20℃."),
    ("en", "Tom's sign says \"DON’T WALK\"... e.g. at 5 p.m. on St. John's Rd. 🐕‍🦺"),
    ("fr", "L'été, un T-shirt « bleu » coûte 70 € ; c’est cher !"),
    ("zh", "iPhone 15 Pro 手机壳，ＸＬ码，耐寒-20℃（新款）！"),
    ("zh", "iPhone 15 Pro 手机壳"),
    ("ja", "犬が芝生の上を走っています。ｶﾞﾗｽのコップ、500円"),
    ("th", "สุนัขสีดำวิ่งบนหญ้า และเด็กๆ เล่น"),
    ("hi", "तालाब के किनारे बगुला खड़ा है। कीमत ₹500।"),
    ("ar", "كَلْبٌ يركض، على العشب؟ ١٢٣"),
    ("fa", "سگ می\u200cدود."),
    ("tr", "İki köpek. Irmak kıyısında."),
    ("ko", "T셔츠를 입은 개가 달린다."),
]


def round_trip(tokenizer, text):
    return tokenizer.detokenize(tokenizer.tokenize(text))


@settings(max_examples=600)
@given(REVERSIBLE_TOKENIZERS, TEXTS)
def test_round_trip_equals_normalized_text(tokenizer, text):
    tokens = tokenizer.tokenize(text)
    assert tokenizer.detokenize(tokens) == tokenizer.normalize_text(text)
    assert all(token.split() == [token] for token in tokens)


@settings(max_examples=200)
@given(REVERSIBLE_TOKENIZERS, TEXTS)
def test_round_trip_keeps_every_visible_character(tokenizer, text):
    def list_visible_characters(text):
        characters = unicodedata.normalize("NFD", text)
        return sorted(c for c in characters if unicodedata.category(c)[0] in "LMNPS")

    assert list_visible_characters(round_trip(tokenizer, text)) == list_visible_characters(text)


@pytest.mark.parametrize(("language", "text"), CAPTIONS)
def test_caption_round_trips_exactly(language, text):
    for code in language, detect_language([text]):
        assert round_trip(Tokenizer.fit(code, [text]), text) == text


def test_normalization_composes_accents_and_collapses_spaces():
    tokenizer = Tokenizer.fit("fr", [])
    assert round_trip(tokenizer, "\ufeff e\u0301te\u0301\u00a0\r\n cha\u00adud\x00 ") == "été chaud"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        (
            "en",
            "A dog's ball isn't red, Tom. It is $5!",
            "a dog 's ball is n't red , Tom . it is $ 5 !",
        ),
        ("fr", "L'homme court sur l'herbe.", "l' homme court sur l' herbe ."),
        ("zh", "一只狗在跑，很快。", "一只 狗 在 跑 ， 很快 。"),
        ("tr", "İki köpek. Irmak.", "iki köpek . ırmak ."),
        ("th", "สุนัขวิ่งบนหญ้า มาก", "สุนัข วิ่ง บน หญ้า ␣ มาก"),
    ],
)
def test_ordinary_sentence_has_no_markers(language, text, expected):
    assert Tokenizer.fit(language, [text]).tokenize(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dog", "dog"),
        ("T-shirt", "t-shirt"),
        ("Paris", "Paris"),
        ("iPhone", "iPhone"),
        ("USB", "USB"),
        ("dog", "▽dog"),
    ],
)
def test_initial_capital_is_implied_except_for_proper_nouns(text, expected):
    tokenizer = Tokenizer.fit("en", ["A dog in Paris.", "Dog with a Dog toy and a dog."])
    assert tokenizer.tokenize(text) == [expected]
    assert tokenizer.detokenize([expected]) == text


def test_lower_case_corpus_stays_lower_case():
    tokenizer = Tokenizer.fit("en", ["a dog", "a cat", "A bird"])
    assert tokenizer.tokenize("a dog") == ["a", "dog"]
    assert tokenizer.detokenize(["dog"]) == "dog"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "A dog 's ball is n't red , is it ?", "A dog's ball isn't red, is it?"),
        ("en", "A sign says \" Mark ' Mom ' Finley \" .", "A sign says \"Mark 'Mom' Finley\"."),
        ("en", "Two boys ' teams ( # 2 ) pay $ 5 .", "Two boys' teams (#2) pay $5."),
        ("zh", "一只 狗 在 草地 上 ， 咬 着 iPhone 15 。", "一只狗在草地上，咬着iPhone 15。"),
        ("ja", "池 の そば に サギ が 立っ て いる", "池のそばにサギが立っている"),
        ("hi", "कुत्ता दौड़ रहा है ।", "कुत्ता दौड़ रहा है।"),
    ],
)
def test_tokenized_corpus_gives_normal_sentences(language, text, expected):
    assert round_trip(Tokenizer.fit(language, [text]), text) == expected


def test_minority_spacing_is_kept():
    texts = ["A dog.", "A cat.", "A bird ."]
    tokenizer = Tokenizer.fit("en", texts)
    assert [round_trip(tokenizer, text) for text in texts] == texts


def test_display_and_folded_words_have_no_markers():
    tokenizer = Tokenizer.fit("en", ["A dog."])
    tokens = tokenizer.tokenize('A "Dog’s" €5. so')
    assert tokenizer.get_words(tokens) == ["A", '"', "Dog", "’s", '"', "€", "5", ".", "so"]
    assert list(map(tokenizer.fold_token, tokens)) == ["a", "", "dog", "'s", "", "", "5", "", "so"]


def test_flickr8k_vocabulary_and_length_barely_grow(real_data):
    lines = (real_data / "flickr8k" / "Flickr8k.token.txt").read_text("utf-8").splitlines()
    texts = [line.split("\t")[1] for line in lines[:10_000]]
    reversible, normalized = (
        list(map(Tokenizer.fit("en", texts, scheme=scheme).tokenize, texts))
        for scheme in ("reversible", "normalized")
    )
    assert len(Vocabulary.build(reversible, 5)) < 1.05 * len(Vocabulary.build(normalized, 5))
    assert sum(map(len, reversible)) < sum(map(len, normalized)) + 1.1 * len(texts)
