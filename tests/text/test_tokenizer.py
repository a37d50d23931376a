import json
import pickle

import pytest

from tfcaption.errors import InputError
from tfcaption.text import SCHEMES, Tokenizer


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("hi", "तालाब के किनारे बगुला खड़ा है।", "तालाब के किनारे बगुला खड़ा है"),
        ("th", "สุนัขวิ่งบนหญ้า", "สุนัข วิ่ง บน หญ้า"),
        ("ja", "男性がテーブルでパンを。", "男性 が テーブル で パン を"),
        ("ar", "كَلْب يركض، بسرعة", "كَلْب يركض بسرعة"),
        ("tr", "İKİ IRMAK", "iki ırmak"),
        ("de", "Die STRASSE, die Straße", "die strasse die strasse"),
        ("fr", "L’été\u2028à l'ombre !", "l' été à l' ombre"),
        ("en-GB", "It's €5 (net)", "it 's $ 5 -lrb- net -rrb-"),
    ],
)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_tokenize_for_scoring(language, text, expected, scheme):
    tokenizer = Tokenizer.fit(language, [text], scheme=scheme)
    assert tokenizer.tokenize_for_scoring(text) == expected.split()


@pytest.mark.parametrize(
    ("language", "candidate", "reference"),
    [
        ("hi", "ताला की कीमत बताओ", "तालाब के किनारे बगुला खड़ा है"),
        ("hi", "पीली पत्ती दीवार पर", "पहाड़ी के ऊपर दो पतंगें उड़ती हैं"),
        ("th", "ปู่", "ป่า"),
        ("th", "เสื้อ", "เสือ"),
    ],
)
def test_combining_marks_do_not_split_words(language, candidate, reference):
    tokenize = Tokenizer(language).tokenize_for_scoring
    assert tokenize(candidate) == candidate.split()
    assert not set(tokenize(candidate)) & set(tokenize(reference))


def test_character_unit_keeps_combining_marks():
    assert Tokenizer("th").tokenize_for_scoring("ปู่ป่า", "char") == ["ปู่", "ป่", "า"]


def test_signature_names_segmenter():
    signatures = [Tokenizer(code).signature for code in ("en-US", "zh-Hant", "ja")]
    assert [signature.split("-")[0] for signature in signatures] == ["ptb", "jieba", "icu"]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [("fr", "L'été, à Paris.", "l'été à paris"), ("ja", "犬が走る。", "犬が走る")],
)
def test_normalized_scheme_in_other_languages(language, text, expected):
    tokenizer = Tokenizer.fit(language, [text], scheme="normalized")
    assert tokenizer.detokenize(tokenizer.tokenize(text)) == expected


@pytest.mark.parametrize("scheme", SCHEMES)
def test_config_round_trip(scheme):
    tokenizer = Tokenizer.fit("zh", ["A dog in Paris ."], ["手机壳"], scheme)
    restored = Tokenizer.from_config(json.loads(json.dumps(tokenizer.to_config())))
    assert {restored, pickle.loads(pickle.dumps(tokenizer))} == {tokenizer}


def test_config_without_conventions_is_normalized_tokenizer():
    config = {"language": "en", "dictionary": [], "scheme": "normalized"}
    assert Tokenizer.from_config(config) == Tokenizer("en")


def test_with_dictionary_appends_new_lines():
    assert Tokenizer("zh", ["甲", "乙"]).with_dictionary(["乙", "丙"]).dictionary == tuple("甲乙丙")


@pytest.mark.parametrize(
    ("function", "parameter"),
    [
        (lambda: Tokenizer("french"), "language"),
        (lambda: Tokenizer("en", ("手机壳",)), "dictionary"),
        (lambda: Tokenizer.fit("en", [], scheme="bpe"), "tokenizer"),
        (lambda: Tokenizer("en").tokenize_for_scoring("dog", "letter"), "unit"),
    ],
)
def test_invalid_argument_names_parameter(function, parameter):
    with pytest.raises(InputError, match=f"`{parameter}`") as error:
        function()
    assert error.value.parameter == parameter
