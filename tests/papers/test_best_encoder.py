import numpy as np
import pytest
import tensorflow as tf
from papers.in_memory import create_corpus, fit_encoder

from tfcaption.papers import best
from tfcaption.papers.best import KERNEL_SCALE, RIDGE_PENALTY, RerankingEncoder
from tfcaption.text import END, PAD

KINDS = [("dog", "grass"), ("boat", "lake"), ("man", "street")]
CORPUS = create_corpus(
    [[f"a {subject} on the {scene}", f"the {subject}"] for subject, scene in KINDS * 4]
)
GENERATOR = np.random.default_rng(0)
VECTORS = np.float16(np.tile(np.eye(3, 6), (4, 1)) + GENERATOR.normal(0, 0.1, (12, 6)))
QUERIES = np.float16(np.eye(3, 6))
TEXTS = ["a dog on the grass", "the boat", "the man on the lake", "dog dog grass", "a", ""]


def fit_reranker(corpus=CORPUS, vectors=VECTORS):
    encoder = RerankingEncoder(None, 2.0)
    fit_encoder(encoder, corpus, vectors)
    return encoder


def compute_bonuses(encoder):
    ids = [[*CORPUS.vocabulary.encode(text.split()), END, *[PAD] * 6][:7] for text in TEXTS]
    return encoder.rerank(
        {"pooled": tf.constant(QUERIES)}, tf.constant([ids] * len(QUERIES))
    ).numpy()


def compute_reference_bonuses(indices):
    words = CORPUS.vocabulary.words
    image_counts = [sum(any(word in x for x in image) for image in CORPUS.tokens) for word in words]
    idf = np.log(len(CORPUS.tokens) / np.array(image_counts))

    def compute_tf_idf(caption):
        counts = np.array([caption.count(word) for word in words])
        return np.minimum(counts, 1) * idf / (np.linalg.norm(counts * idf) or 1)

    def compute_kernel(a, b):
        a, b = (np.float64(x) - np.float64(VECTORS[indices]).mean(0) for x in (a, b))
        cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        return np.exp(KERNEL_SCALE * (cosines - 1))

    targets = np.array(
        [np.mean([compute_tf_idf(x) for x in CORPUS.tokens[index]], 0) for index in indices]
    )
    inverse = np.linalg.inv(
        compute_kernel(VECTORS[indices], VECTORS[indices]) + RIDGE_PENALTY * np.eye(len(indices))
    )
    mean = targets.mean(0)
    expected = compute_kernel(QUERIES, VECTORS[indices]) @ inverse @ (targets - mean) + mean
    return 2 * expected @ np.array([compute_tf_idf(text.split()) for text in TEXTS]).T


@pytest.mark.parametrize(("max_images", "indices"), [(100, list(range(12))), (4, [0, 4, 7, 11])])
def test_bonus_is_expected_cosine_with_references(max_images, indices, monkeypatch):
    monkeypatch.setattr(best, "MAX_IMAGES", max_images)
    np.testing.assert_allclose(
        compute_bonuses(fit_reranker()), compute_reference_bonuses(indices), atol=2e-3
    )


def test_bonus_prefers_matching_caption_and_ignores_repeats():
    actual = compute_bonuses(fit_reranker())
    assert actual[:, :3].argmax(1).tolist() == [0, 1, 2]
    assert actual[0, 3] < actual[0, 0]


def test_rare_token_gets_no_bonus(monkeypatch):
    monkeypatch.setattr(best, "MAX_TOKENS", 3)  # a, on and the, which every image has
    assert not compute_bonuses(fit_reranker()).any()


def test_identical_images_give_finite_bonus():
    assert np.isfinite(compute_bonuses(fit_reranker(vectors=np.ones((12, 6), np.float16)))).all()
