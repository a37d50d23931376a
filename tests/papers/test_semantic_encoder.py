from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from papers.in_memory import create_corpus, fit_encoder

from tfcaption import recipe
from tfcaption.errors import InputError
from tfcaption.features.ridge import RIDGE_PENALTY, fit_ridge
from tfcaption.papers.semantic import AttributeEncoder

# Three kinds of four images each. The first image alone shows a zebra.
KINDS = [("dog", "grass"), ("boat", "lake"), ("man", "street")]
CAPTIONS = [[f"a {subject} on the {scene}", f"the {subject}"] for subject, scene in KINDS * 4]
CAPTIONS[0] = ["a zebra", "the zebra is here"]
NOISE = np.random.default_rng(0).normal(0, 0.1, (12, 6))
VECTORS = np.float16(np.tile(np.eye(3, 6), (4, 1)) + NOISE)
CORPUS = create_corpus(CAPTIONS)
every_source = pytest.mark.parametrize("source", ["retrieved", "predicted", "both"])


def create_encoder(source, count=2):
    settings = recipe("semantic", attributes=source, attribute_count=count, neighbours=3)
    return AttributeEncoder(settings, None)


def fit_attributes(source, corpus=CORPUS, vectors=VECTORS, count=2):
    """Return the encoder, and the attributes that it gives the training images."""
    encoder = create_encoder(source, count)
    training_inputs = fit_encoder(encoder, corpus, vectors)
    ids = training_inputs(np.arange(len(vectors)), None, None)["attributes"]
    return encoder, [tuple(corpus.vocabulary.decode(row)) for row in ids]


def predict_attributes(encoder, vectors, corpus=CORPUS):
    ids = encoder({"pooled": tf.constant(vectors)})["attributes"]
    return [tuple(corpus.vocabulary.decode(row)) for row in ids.numpy()]


@pytest.mark.parametrize("shape", [(20, 6), (8, 30)], ids=["many images", "few images"])
def test_leave_one_out_predictions_equal_refitting(shape):
    generator = np.random.default_rng(0)
    vectors, targets = generator.normal(1, 3, shape), generator.random((shape[0], 4))
    x = np.c_[vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.ones(len(vectors))]

    def solve_ridge(x, y):
        return np.linalg.solve(x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1]), x.T @ y)

    weights, left_out = fit_ridge(vectors, np.float32(targets))
    refits = [
        row @ solve_ridge(np.delete(x, i, 0), np.delete(targets, i, 0)) for i, row in enumerate(x)
    ]
    np.testing.assert_allclose(weights, solve_ridge(x, targets), atol=1e-5)
    np.testing.assert_allclose(left_out, refits, atol=1e-5)


@every_source
def test_training_attributes_equal_held_out_predictions(source):
    _, training_attributes = fit_attributes(source)
    assert training_attributes[0] == ("dog", "grass")
    for row in (0, 1, 5):
        rest = create_corpus(CAPTIONS[:row] + CAPTIONS[row + 1 :])
        encoder, _ = fit_attributes(source, rest, np.delete(VECTORS, row, 0))
        assert predict_attributes(encoder, VECTORS[[row]], rest) == [training_attributes[row]]


@every_source
def test_restored_encoder_predicts_attributes(source):
    encoder = create_encoder(source)
    encoder.load_state(fit_attributes(source)[0].state)
    assert predict_attributes(encoder, np.eye(3, 6, dtype=np.float16)[1:]) == KINDS[1:]


def test_only_oracle_reads_own_references():
    encoder, training_attributes = fit_attributes("oracle")
    assert encoder.uses_oracle
    assert training_attributes[0][0] == "zebra"
    assert predict_attributes(encoder, VECTORS) == predict_attributes(
        fit_attributes("both")[0], VECTORS
    )
    oracle_inputs = encoder.read_oracle_inputs(
        replace(CORPUS, tokens=[[["lake", "unicorn"], ["boat", "lake"]]])
    )
    assert CORPUS.vocabulary.decode(oracle_inputs["attributes"][0]) == ["lake", "boat"]


def test_attributes_are_content_words():
    assert set(fit_attributes("both", count=100)[1][0]) == {"zebra", *np.ravel(KINDS)}
    with pytest.raises(InputError, match="no content words"):
        fit_attributes("both", create_corpus([["it is here"]]), VECTORS[:1])


@every_source
def test_single_training_image_is_accepted(source):
    assert fit_attributes(source, create_corpus([["a dog"]]), VECTORS[:1])[1] == [("dog",)]
