import pickle
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfcaption.text import Tokenizer, chinese

CHINESE = Tokenizer("zh")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("iPhone 15 Pro 手机壳", "iPhone 15 Pro手机壳"),
        ("ＸＬ码\u3000Ｔ恤", "XL码T恤"),
        ("一只 狗\u200b 在 跑。", "一只狗在跑"),
        ("，真皮座椅,,舒适、耐用，。", "真皮座椅，舒适，耐用"),
        ("“新款”（红色）！", "新款红色"),
        ("USB-C 接口，5.5 英寸，省 50%", "USB-C接口，5.5英寸，省50%"),
        ("Nescafé Gold 1,000 克", "Nescafé Gold 1,000克"),
        ("售价100，200件起", "售价100，200件起"),
    ],
)
def test_normalized_scheme_normalizes_width_and_spaces(text, expected):
    assert CHINESE.detokenize(CHINESE.tokenize(text)) == expected


def test_scoring_excludes_commas():
    assert CHINESE.tokenize("草地，NBA球员。") == ["草地", "，", "NBA", "球员"]
    assert CHINESE.tokenize_for_scoring("草地，NBA球员。") == ["草地", "nba", "球员"]
    assert CHINESE.tokenize_for_scoring("草地，NBA球员。", "char") == [
        "草",
        "地",
        "nba",
        "球",
        "员",
    ]


@given(
    st.lists(st.sampled_from([*"一只小狗在草地上跑，。", "T恤", "3个"])),
    st.sampled_from(["word", "char"]),
)
def test_scoring_ignores_presegmentation(pieces, unit):
    spaced, plain = (
        CHINESE.tokenize_for_scoring(separator.join(pieces), unit) for separator in (" ", "")
    )
    assert spaced == plain


def test_user_dictionary_is_local_to_tokenizer():
    tokenizer = Tokenizer("zh", ["手机壳 100000 n", "ＸＬ码", "草地 0", "杭研 0"])
    assert tokenizer.tokenize("手机壳，XL码，草地") == ["手机壳", "，", "XL码", "，", "草", "地"]
    assert CHINESE.tokenize("手机壳，草地，网易杭研大厦") == [
        "手机",
        "壳",
        "，",
        "草地",
        "，",
        "网易",
        "杭研",
        "大厦",
    ]
    assert tokenizer.signature.startswith(f"{CHINESE.signature}+dict-")
    assert pickle.loads(pickle.dumps(tokenizer)) == tokenizer
    assert not chinese.import_jieba().dt.initialized


def test_dictionary_cache_recovers_from_corruption(tmp_path, monkeypatch, capfd):
    load = chinese._load_main_dictionary.__wrapped__
    monkeypatch.setattr(
        chinese.import_jieba().Tokenizer, "gen_pfdict", lambda f: f.close() or ({"狗": 7}, 7)
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    assert load() == load() == ({"狗": 7}, 7)
    [cache_path] = (path for path in tmp_path.rglob("*") if path.is_file())
    assert cache_path.is_relative_to(tmp_path / "cache")

    content = cache_path.read_bytes()
    for corrupt_content in b"", content[:-3], content.replace(b"\x07", b"\x08"):
        cache_path.write_bytes(corrupt_content)
        assert load() == ({"狗": 7}, 7)
        assert cache_path.read_bytes() != corrupt_content

    monkeypatch.setenv("TFCAPTION_CACHE", str(cache_path))  # A file, so it is not writable.
    assert load() == ({"狗": 7}, 7)
    assert capfd.readouterr() == ("", "")


def test_user_dictionary_matches_full_width_text_reversibly():
    tokenizer = Tokenizer.fit("zh-Hans", ["手机壳"]).with_dictionary(["XL码"])
    assert tokenizer.tokenize("ＸＬ码，T恤。") == ["ＸＬ码", "，", "T恤", "。"]
