import pytest

from tfcaption.text import KeywordExtractor, Tokenizer, is_content_word


def fit_extractor(language, *texts):
    tokenizer = Tokenizer.fit(language, texts)
    captions = [list(map(tokenizer.fold_token, tokenizer.tokenize(text))) for text in texts]
    return KeywordExtractor(captions, language)


@pytest.mark.parametrize(
    ("language", "content_words", "other_words"),
    [
        ("en", "dog red runs t-shirt ox two", "a the is 's of with 3 & 10:30"),
        (
            "zh",
            "狗 草地 跑 发动机 t恤 三轮车 大 头 台 一字马",
            "一个 两只 三名 这些 一群 在 的 ， 3 15",
        ),
        ("fr-CA", "personne chien rouge", "le l' d' une à sur"),
        ("de", "mann grosse hund", "der eine über"),
        ("ru", "женщина белый стол", "на и с"),
        ("hi", "घर कुत्ता", "एक है में"),
        ("ja", "犬 芝生 カイト", "の が って ます"),
        ("th", "สุนัข หญ้า", "และ ที่"),
        ("mn", "нохой", "3 ."),
    ],
)
def test_is_content_word(language, content_words, other_words):
    words = f"{content_words} {other_words}".split()
    assert [word for word in words if is_content_word(word, language)] == content_words.split()


def test_chinese_keeps_single_characters_and_drops_quantifiers():
    extractor = fit_extractor("zh", "一只狗在草地上", "一只狗在街道上", "两只狗在草地上")
    assert extractor.ranked == ["狗", "草地", "街道"]


def test_extract_returns_highest_ranked_words():
    extractor = fit_extractor(
        "en", "A dog on grass", "A dog in snow", "A cat on a sofa", "A red bus"
    )
    assert extractor.ranked == ["dog", "bus", "cat", "grass", "red", "snow", "sofa"]
    assert extractor.extract(["a", "sofa", "dog", "cat", "dog", "new"], 2) == ["dog", "cat"]
    assert extractor.extract(["a", "new"]) == []


def test_extractor_accepts_one_caption_or_none():
    assert fit_extractor("en", "a dog").ranked == ["dog"]
    assert fit_extractor("en").ranked == []


def test_french_keywords_exclude_elided_articles():
    extractor = fit_extractor("fr", "L'homme court sur l'herbe.", "Un homme dort.")
    assert set(extractor.ranked) == {"homme", "court", "herbe", "dort"}
