import pytest

from tfcaption.errors import InputError
from tfcaption.text import detect_language, is_detected_as, is_same_language, normalize_language


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a dog", "a sign that says 停", "a cat"], "en"),
        (["a dog", "一只狗"], "en"),
        (["a 5 μm filter"], "en"),
        (["Một con chó đang chạy"], "en"),
        ([], "en"),
        (["iPhone 15 Pro Max 壳", "一只狗", "", " ", "XL"], "zh"),
        (["奈雪の茶", "一只狗", "一只猫", "草地"], "zh"),
        (["池のそばに灰色のサギが立っている", "東京駅"], "ja"),
        (["तालाब के किनारे बगुला खड़ा है"], "hi"),
        (["ป่า"], "th"),
        (["iPhone 15 Pro Max เคส"], "th"),
        (["كلب يركض"], "ar"),
        (["개가 달린다"], "ko"),
        (["Собака бежит"], "ru"),
        (["நாய் ஓடுகிறது"], "ta"),
        (["ᏣᎳᎩ"], "und"),
    ],
)
def test_detect_language_uses_majority_script(texts, expected):
    assert detect_language(iter(texts)) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [("EN", "en"), ("pt_br", "pt-BR"), ("zh-hant-tw", "zh-Hant-TW"), ("jpn", "ja"), ("und", "und")],
)
def test_normalize_language_returns_canonical_code(code, expected):
    assert normalize_language(code) == expected


@pytest.mark.parametrize("code", ["", "english", "jp", "cn", "en-", "中文", "en US", None])
def test_invalid_language_raises(code):
    with pytest.raises(InputError, match="BCP 47") as error:
        normalize_language(code)
    assert error.value.parameter == "language"


def test_is_same_language_ignores_region_and_script():
    assert is_same_language("zh-Hant-TW", "zh")
    assert not is_same_language("ja", "zh")


def test_is_detected_as_compares_scripts():
    assert all(
        map(is_detected_as, ["fr", "uk", "mr", "yue"], ["en", "ru", "hi", "zh"], strict=True)
    )
    assert not any(map(is_detected_as, ["ja", "en", "hi"], ["zh", "zh", "en"], strict=True))
