from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from papers.in_memory import create_corpus, create_features, fit_encoder
from scipy.special import expit, softmax

from tfcaption import recipe
from tfcaption.models.confidence import GATE_TEMPERATURE
from tfcaption.papers import capdec
from tfcaption.utils.arrays import pad_sequences

CHANNELS = 6
TEXTS = ["a dog on the grass", "a boat on the lake", "the man", "a dog", "the lake", "a man"] * 2
GENERATOR = np.random.default_rng(0)
IMAGES, SENTENCES, QUERIES = (np.float16(GENERATOR.normal(1, 1, (n, CHANNELS))) for n in (4, 8, 3))
FULL_CORPUS = create_corpus([[text] for text in TEXTS])
CORPUS = replace(FULL_CORPUS, examples=FULL_CORPUS.examples[:4], sentences=TEXTS[4:])
BACKBONE = SimpleNamespace(channels=CHANNELS, reads_pixels=False, has_text_tower=True)
RECIPE = recipe("capdec", sentences="x", noise=2.0, image_noise=0.5, projection=0.7, rerank=3.0)
CAPTIONS = [text.split() for text in ("a dog on the grass", "the lake lake", "man")]
TOKEN_IDS = pad_sequences(list(map(CORPUS.vocabulary.encode, CAPTIONS)), 6)


@pytest.fixture(autouse=True)
def replace_text_tower(monkeypatch):
    monkeypatch.setattr(capdec, "encode_sentences", lambda backbone, sentences: SENTENCES)


def normalize_rows(x):
    return np.float64(x) / np.linalg.norm(np.float64(x), axis=-1, keepdims=True)


def center_rows(x, population):
    return normalize_rows(normalize_rows(x) - normalize_rows(population).mean(0))


def embed_images(pooled):
    x, memory = center_rows(pooled, IMAGES), center_rows(SENTENCES, SENTENCES)
    projected = softmax(x @ memory.T / capdec.PROJECTION_TEMPERATURE, 1) @ memory
    return normalize_rows(x + 0.7 * normalize_rows(projected))


def compute_expected_agreement(first_row=0):
    words, captions = CORPUS.vocabulary.words, CORPUS.captions[first_row:]
    frequencies = [max(sum(word in x for x in captions), 1) for word in words]
    idf = np.log(len(TEXTS) / np.array(frequencies))

    def compute_tf_idf(caption):
        counts = np.array([caption.count(word) for word in words])
        return np.minimum(counts, 1) * idf / np.linalg.norm(counts * idf)

    x = np.vstack([embed_images(IMAGES), center_rows(SENTENCES, SENTENCES)])[first_row:]
    y, centered = np.array(list(map(compute_tf_idf, captions))), x - x.mean(0)
    penalty = len(x) * capdec.RIDGE_NOISE**2 / CHANNELS * np.eye(CHANNELS)
    weights = np.linalg.solve(centered.T @ centered + penalty, centered.T @ y)
    predicted = (embed_images(QUERIES) - x.mean(0)) @ weights + y.mean(0)
    return predicted @ np.array(list(map(compute_tf_idf, CAPTIONS))).T


def create_encoder(corpus=CORPUS, state=None, images=IMAGES):
    encoder = capdec.JointSpaceEncoder(RECIPE, BACKBONE)
    encoder.state = state or {}
    return encoder, fit_encoder(encoder, corpus, images)


def test_image_vector_is_centered_and_projected():
    actual = create_encoder()[0]({"pooled": QUERIES})["pooled"]
    assert_allclose(actual, embed_images(QUERIES) * np.sqrt(CHANNELS / 5), atol=1e-4)


def test_training_input_adds_noise_of_each_kinds_length_without_normalizing():
    encoder, draw_inputs = create_encoder()
    inputs = draw_inputs(np.repeat([1, 6], 2000), None, np.random.default_rng(0))
    actual = encoder(inputs)["pooled"].numpy().reshape(2, 2000, -1) / np.sqrt(CHANNELS / 5)
    clean = np.array([embed_images(IMAGES)[1], center_rows(SENTENCES, SENTENCES)[2]])
    assert_allclose(actual.mean(1), clean, atol=0.06)
    assert_allclose(np.sqrt(actual.var(1).sum(1)), [0.5, 2], rtol=0.03)


@pytest.mark.parametrize("first_row", [0, 4], ids=["with pairs", "sentences alone"])
def test_bonus_matches_numpy(first_row):
    corpus = replace(CORPUS, tokens=[[]] * first_row + CORPUS.tokens[first_row:])
    actual = create_encoder(corpus)[0].rerank({"pooled": QUERIES}, np.stack([TOKEN_IDS] * 3))
    assert_allclose(actual, 3 * compute_expected_agreement(first_row), atol=1e-4)


def test_confidence_is_calibrated_agreement_times_familiarity():
    encoder, _ = create_encoder()
    encoder.calibrate_confidence(create_features(QUERIES), TOKEN_IDS, np.array([1.0, 0, 1]))
    probes = normalize_rows(QUERIES[:1])
    encoder.tables["probes"].assign(probes)
    nearest = [(normalize_rows(QUERIES) @ x.T).max(1) for x in (normalize_rows(IMAGES), probes)]
    gate = expit((nearest[0] - nearest[1]) / GATE_TEMPERATURE)
    slope, bias = encoder.state["calibration"]
    actual = encoder.estimate_confidence({"pooled": QUERIES}, np.stack([TOKEN_IDS] * 3))
    assert slope > 0 and gate[0] < 0.1 and gate.max() > 0.5
    expected = gate[:, None] * expit(slope * compute_expected_agreement() + bias)
    assert_allclose(actual, expected, atol=1e-3)


def test_input_space_is_inherited_without_sentences():
    parent, _ = create_encoder()
    child, _ = create_encoder(create_corpus([["a"], ["b"], ["c"]]), parent.state, QUERIES)
    assert_allclose(*(x({"pooled": QUERIES})["pooled"] for x in (child, parent)))
