from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from papers.in_memory import create_corpus, fit_encoder

from tfcaption import recipe
from tfcaption.papers import keyword
from tfcaption.papers.keyword import KeywordEncoder, fit_whitening, whiten_vectors
from tfcaption.text import PAD, RESERVED

CAPTIONS = [
    ["a brown dog runs on grass", "the dog is on the grass"],
    ["a boat", "it is here"],
    ["a man rides a red bike down a steep hill"],
    ["a dog in a red boat"],
]
CORPUS = create_corpus(CAPTIONS, keywords={3: ("Red", "unicorn", "bike")})
VECTORS = np.eye(4, dtype=np.float16)


@pytest.fixture(autouse=True)
def use_random_word_vectors(monkeypatch):
    def create_vectors(settings, dimension, corpus):
        shape = (len(corpus.vocabulary.words), dimension)
        return np.random.default_rng(settings.seed).normal(size=shape)

    monkeypatch.setattr(keyword, "create_vocabulary_vectors", create_vectors)


def create_encoder(**settings):
    defaults = {"keyword_units": 6, "neighbours": 3, "retrieval": "pooled", "borrowed_rate": 0}
    return KeywordEncoder(recipe("keyword", **defaults | {"emphasis": 1} | settings), None)


def fit_keywords(**settings):
    encoder = create_encoder(**settings)
    return encoder, fit_encoder(encoder, CORPUS, VECTORS)


def draw_keywords(caption, count=4000, seed=0):
    actual = fit_keywords()[1](
        np.zeros(count, int), np.full((count, 1), caption), np.random.default_rng(seed)
    )
    return [frozenset(CORPUS.vocabulary.decode(ids)) for ids in actual["training_keywords"][:, 0]]


def call_encoder(encoder, pooled=(1, 0, 0, 0), **features):
    return encoder(
        {"pooled": tf.constant([pooled], "float16"), "grid": tf.ones((1, 2, 2, 4))} | features
    )


def test_training_draws_keyword_subsets_uniformly():
    actual = draw_keywords(0)
    sizes, words = Counter(map(len, actual)), Counter(word for x in actual for word in x)
    assert sizes == pytest.approx(dict.fromkeys([1, 2, 3, 4], 1000), rel=0.1)
    assert words == pytest.approx(dict.fromkeys(["brown", "dog", "runs", "grass"], 2500), rel=0.05)


def test_keyword_count_is_bounded():
    assert set(draw_keywords(2, 20)) == {frozenset(["boat"])}
    assert set(draw_keywords(3, 20)) == {frozenset()}
    assert len(frozenset.union(*draw_keywords(4, 100))) == 4


def test_generator_determines_draws():
    assert draw_keywords(0, 20) == draw_keywords(0, 20) != draw_keywords(0, 20, seed=1)


def test_supplied_keywords_override_extracted_ones():
    assert frozenset.union(*draw_keywords(5, 50)) == {"red", "bike"}


def test_neighbour_keywords_replace_only_extracted_ones():
    _, training_inputs = fit_keywords(borrowed_rate=0.3)
    images, captions = np.repeat([1, 3], 2000), np.repeat([[2], [5]], 2000, axis=0)
    actual = training_inputs(images, captions, np.random.default_rng(0))["training_keywords"][:, 0]
    words = [set(CORPUS.vocabulary.decode(ids)) for ids in actual]
    assert np.mean([x != {"boat"} for x in words[:2000]]) == pytest.approx(0.3, abs=0.03)
    assert set.union(*words[2000:]) == {"red", "bike"}


def test_each_neighbour_supplies_one_variant():
    encoder, _ = fit_keywords()
    inputs = call_encoder(encoder, (2, 1, 0, 3))
    assert inputs["neighbours"].numpy().tolist() == [[3, 0, 1]]
    borrowed = [set(CORPUS.vocabulary.decode(ids)) for ids in inputs["keywords"][0]]
    assert borrowed == [{"red", "bike"}, {"dog", "grass"}, {"boat"}]


@pytest.mark.parametrize(("retrieval", "low", "high"), [("pooled", 0, 0.8), ("predicted", 0.95, 1)])
def test_predicted_retrieval_ignores_irrelevant_dimensions(retrieval, low, high):
    vectors = np.random.default_rng(0).normal(size=(500, 16)) * ([0] + [1] * 15)
    vectors[:, 0] = np.resize([0.4, -0.4], 500)
    corpus = create_corpus([["a dog"], ["a boat"]] * 200)
    encoder = create_encoder(retrieval=retrieval)
    fit_encoder(encoder, corpus, np.float16(vectors[:400]))
    actual = encoder(
        {"pooled": tf.constant(vectors[400:], "float16"), "grid": tf.ones((100, 1, 1, 4))}
    )
    assert low <= np.mean(actual["neighbours"] % 2 == np.arange(100)[:, None] % 2) <= high


def test_condition_is_sum_of_keyword_vectors():
    keywords = tf.constant([[[5, PAD, PAD], [PAD, 7, PAD], [7, PAD, 5], [PAD, PAD, PAD]]])
    one, other, both, none = call_encoder(fit_keywords()[0], keywords=keywords)["condition"][
        0
    ].numpy()
    np.testing.assert_allclose(both, one + other, atol=1e-6)
    assert one.any()
    assert not none.any()


def test_emphasis_applies_only_to_user_keywords():
    encoder, _ = fit_keywords()
    keywords = tf.constant([[[5, 7]]])
    cases = {"keywords": keywords}, {"training_keywords": keywords}, {}
    before = [call_encoder(encoder, **x)["condition"] for x in cases]
    encoder, _ = fit_keywords(emphasis=2)
    for case, plain, factor in zip(cases, before, (2, 1, 1), strict=True):
        np.testing.assert_allclose(call_encoder(encoder, **case)["condition"], factor * plain)


def test_oracle_returns_own_keywords():
    keywords = fit_keywords()[0].read_oracle_inputs(CORPUS)["keywords"]
    assert keywords.shape == (4, 1, 4)
    assert set(CORPUS.vocabulary.decode(keywords[0, 0])) == {"dog", "grass"}


def test_refitting_preserves_earlier_vectors():
    earlier, _ = fit_keywords()
    encoder = create_encoder(seed=1)
    encoder.state = earlier.state
    corpus = create_corpus([["a new zebra"]] * 4)
    vocabulary = CORPUS.vocabulary.extend(corpus.vocabulary)
    fit_encoder(encoder, replace(corpus, vocabulary=vocabulary), VECTORS)
    np.testing.assert_allclose(encoder.vectors[:-2], earlier.vectors, atol=1e-6)
    assert encoder.vectors.numpy()[RESERVED:].any(1).all()


def test_whitening_decorrelates_and_preserves_zero_vectors():
    vectors = 5 + np.random.default_rng(0).normal(size=(200, 16))
    vectors[0] = 0
    whitened = whiten_vectors(vectors, fit_whitening(vectors))
    assert not whitened[0].any()
    np.testing.assert_allclose(np.sqrt(np.mean(whitened[1:] ** 2, 1)), 0.5, rtol=1e-5)
    assert np.abs(whitened @ whitened.T / 4).mean() < 0.3
