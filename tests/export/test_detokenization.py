import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from text.strategies import TEXTS, TOKENIZERS

from tfcaption.export.detokenization import detokenize_ids, lookup_words
from tfcaption.text import END, PAD, TokenIndex, Tokenizer, Vocabulary


def decode_strings(tensor):
    return [value.decode() for value in tensor.numpy()]


@settings(max_examples=150)
@given(TOKENIZERS, TEXTS, st.randoms())
def test_detokenize_ids_matches_tokenizer(tokenizer, text, random):
    tokens = tokenizer.tokenize(text)
    vocabulary = Vocabulary.build([tokens, ["dog"]], 1)
    # The shuffled row stands for a model that combines tokens in a new order.
    captions = [tokens, random.sample(tokens, len(tokens) // 2), []]
    token_ids = np.full((len(captions), len(tokens) + 1), PAD, np.int32)
    for row, caption in zip(token_ids, captions, strict=True):
        row[: len(caption) + 1] = [*vocabulary.encode(caption), END]

    texts, words = detokenize_ids(tf.constant(token_ids), vocabulary, tokenizer)

    assert decode_strings(texts) == list(map(tokenizer.detokenize, captions))
    for row, caption in zip(words, captions, strict=True):
        assert list(filter(None, decode_strings(row))) == tokenizer.get_words(caption)


@pytest.mark.parametrize(
    ("language", "tokens", "words"),
    [
        ("en", "Frisbee frisbee été 's", ["FRISBEE", "ÉTÉ", "e\u0301te\u0301", "’S", "ete", "狗"]),
        ("en", "Straße собака οδός 개", ["STRASSE", "СОБАКА", "ΟΔΌΣ", "개", "собак"]),
        ("en", "ＸＬ ▷Pro 手机", ["xl", "ＰＲＯ", "手机", "▷Pro"]),
        ("tr", "ırmak İzmir", ["IRMAK", "İZMİR", "izmir", "irmak"]),
    ],
)
def test_lookup_words_matches_token_index(language, tokens, words):
    vocabulary, tokenizer = Vocabulary(tokens.split()), Tokenizer.fit(language, [])
    index = TokenIndex(vocabulary, tokenizer)
    expected_ids = [index.find(tokenizer.fold_text(word)) for word in words]
    assert all(expected_ids[:2]) and expected_ids[-1] is None

    token_ids, is_known = lookup_words(tf.constant([words]), vocabulary, tokenizer)

    assert token_ids.numpy().tolist() == [[token_id or PAD for token_id in expected_ids]]
    assert is_known.numpy().tolist() == [[token_id is not None for token_id in expected_ids]]


def test_graph_accepts_dynamic_shapes_padding_and_invalid_bytes():
    vocabulary, tokenizer = Vocabulary(["dog", "."]), Tokenizer.fit("en", ["A dog."])

    @tf.function(input_signature=[tf.TensorSpec((None, None), tf.string)], autograph=False)
    def look_up_and_detokenize(words):
        token_ids, is_known = lookup_words(words, vocabulary, tokenizer)
        return detokenize_ids(token_ids, vocabulary, tokenizer)[0], is_known

    captions, is_known = look_up_and_detokenize([[b" DOG", b".", b""], [b"\xff", b"", b""]])
    assert decode_strings(captions) == ["Dog.", ""]
    assert is_known.numpy().tolist() == [[True, True, True], [False, True, True]]
    assert decode_strings(look_up_and_detokenize([[""]])[0]) == [""]
    assert decode_strings(look_up_and_detokenize(tf.zeros((1, 0), tf.string))[0]) == [""]
