import gzip

import numpy as np
import pytest

from tfcaption.errors import InputError
from tfcaption.features import word_vectors
from tfcaption.text import Tokenizer

WORDS = ["dog", "狗", "absent"]
EXPECTED = [[1, 2, 3], [-0.5, 0.25, 10], [0, 0, 0]]
GLOVE = "the 0 0 1\nDog 9 9 9\ndog 1 2 3\nDOG 8 8 8\ndog at home 7 7 7\n狗 -0.5 .25 1e1 \n\n"


def create_vectors(words=WORDS, dimension=3, captions=(), language="en", **source):
    tokenizer = Tokenizer(language)
    return word_vectors.create_word_vectors(
        words, dimension, captions=captions, tokenizer=tokenizer, **source
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("windows.txt", GLOVE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("word2vec.vec", f"6 3\n{GLOVE}".encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode(), mtime=0)),
        ("capitals.txt", "Dog 1 2 3\n狗 -0.5 0.25 10".encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_file_loads_and_logs_coverage(tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content)
    matrix = create_vectors(file=tmp_path / name)
    assert (matrix.dtype, matrix.tolist()) == (np.float32, EXPECTED)
    assert "cover 2 of 3 words. Left at zero: absent" in capsys.readouterr().err


@pytest.mark.parametrize("separator", [b"\n", b""], ids=["newline", "no_newline"])
@pytest.mark.parametrize("name", ["vectors.bin", "vectors.bin.gz"])
def test_binary_file_loads(tmp_path, name, separator):
    content = b"2 3\n" + b"".join(
        f"{word} ".encode() + np.array(vector, "<f4").tobytes() + separator
        for word, vector in zip(WORDS[:2], EXPECTED[:2], strict=True)
    )
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert create_vectors(file=tmp_path / name).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("language", "spelling", "word"), [("de", "Straße", "strasse"), ("tr", "İstanbul", "istanbul")]
)
def test_file_words_are_folded_by_language(tmp_path, language, spelling, word):
    (tmp_path / "vectors.txt").write_text(f"{spelling} 1 2 3", "utf-8")
    matrix = create_vectors([word], language=language, file=tmp_path / "vectors.txt")
    assert matrix.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("wide.txt", b"dog 1 2 3 4 5\n", "size 5.*size 3"),
        ("wide.bin", b"1 300\n", "size 300.*size 3"),
        ("short.txt", b"the 1 2 3\ndog 1 2", "'dog' is not 3 finite"),
        ("nan.txt", b"the 1 2 3\ndog 1 nan 3", "'dog' is not 3 finite"),
        ("short.bin", b"2 3\ndog " + bytes(12) + b"\nca", "truncated: it has 1 of 2"),
        ("pickled.model", b"\x80\x04\x95 a.Pickle", "not a file of word vectors"),
        ("empty.txt", b"", "not a file of word vectors"),
        ("french.txt", b"chien 1 2 3", "none of the 3 words"),
        ("plain.gz", b"dog 1 2 3", "Cannot read"),
    ],
)
def test_invalid_file_raises_with_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        create_vectors(file=tmp_path / name)


def test_tiny_or_empty_corpus():
    assert create_vectors(captions=[["dog"]]).any(axis=1).tolist() == [True, False, False]
    assert not create_vectors(captions=[]).any()


@pytest.fixture
def trained_sentences(monkeypatch):
    """Record the sentences of two passes over the corpus, in place of training."""
    recorded = []

    def record_sentences(sentences, words, dimension, seed):
        recorded.extend([list(sentences), list(sentences)])
        return {"dog": np.ones(dimension)}

    monkeypatch.setattr(word_vectors, "train_cbow", record_sentences)
    return recorded


def test_corpus_is_folded_and_replaces_captions(tmp_path, trained_sentences):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("A Dog, running.\n\nThe BALL\n", "utf-8-sig")
    create_vectors(captions=[["absent"]], corpus=corpus)
    assert trained_sentences == [[["a", "dog", "running"], [], ["the", "ball"]]] * 2


def test_single_line_corpus_is_read_in_pieces(tmp_path, trained_sentences, monkeypatch):
    monkeypatch.setattr(word_vectors, "MAX_LINE_LENGTH", 8)
    (tmp_path / "corpus.txt").write_text("dog " * 6)
    create_vectors(corpus=tmp_path / "corpus.txt")
    assert trained_sentences[0] == [["dog", "dog"]] * 3


def test_invalid_corpus_raises(tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("一只狗", "gbk")
    with pytest.raises(InputError, match=r"(?i)not utf-8 text"):
        create_vectors(corpus=corpus)
    with pytest.raises(InputError, match="only one"):
        create_vectors(corpus=corpus, file=corpus)
