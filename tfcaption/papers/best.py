"""Our own model, which uses whatever helps on validation."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import scipy.linalg
import tensorflow as tf

from tfcaption.features.backbones import Backbone
from tfcaption.features.extraction import Features
from tfcaption.features.retrieval import read_pooled_vectors
from tfcaption.layers import Noise, Projection
from tfcaption.models.agreement import compute_agreement, compute_term_targets
from tfcaption.models.corpus import Corpus
from tfcaption.models.decoder import Tensors
from tfcaption.models.encoder import Encoder, TrainingInputs
from tfcaption.papers.paper import Paper
from tfcaption.papers.soft import SoftDecoder
from tfcaption.recipes.best import BestRecipe
from tfcaption.utils.arrays import Arrays

MAX_IMAGES = 8192  # The fit is cubic in their number, so a larger set is subsampled evenly.
MAX_TOKENS = 1024  # The commonest ones are predicted.
KERNEL_SCALE = 2.5
RIDGE_PENALTY = 0.7


@keras.saving.register_keras_serializable("tfcaption")
class BestDecoder(SoftDecoder):
    """`SoftDecoder`, with the pooled vector as the initial state's input and in every context."""

    def __init__(self, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.pooled_projection = Projection(self.feature_units)

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        pooled = noise.dropout(self.pooled_projection(inputs["pooled"]), self.dropout)
        return super().prepare(inputs, noise) | {"mean": pooled}

    def compute_context(
        self, memory: Tensors, h: tf.Tensor, noise: Noise
    ) -> tuple[tf.Tensor, Tensors]:
        context, attention = super().compute_context(memory, h, noise)
        return context + 0.5 * memory["mean"][:, None], attention


class RerankingEncoder(Encoder):
    """The plain encoder, with a bonus for captions that are likely to agree with the references.

    The bonus is the agreement of `models.agreement`. Kernel ridge regression predicts the mean of
    an image's references from its pooled vector, with `k(a, b) = exp(s (cos(a − μ, b − μ) − 1))`.
    """

    def __init__(self, backbone: Backbone, weight: float) -> None:
        super().__init__(backbone)
        self.weight = weight

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        tables, sparse_targets = compute_term_targets(corpus, MAX_TOKENS)
        count = len(corpus.tokens)
        indices = np.linspace(0, count - 1, min(count, MAX_IMAGES)).round().astype(int)
        targets = sparse_targets[indices].toarray()
        vectors = read_pooled_vectors(features.select_images(indices.tolist()))
        center, mean_target = vectors.mean(0, np.float32), targets.mean(0)
        directions = _normalize_vectors(vectors, center).numpy()
        gram = _compute_kernel(directions, directions).numpy()
        gram[np.diag_indices_from(gram)] += RIDGE_PENALTY
        weights = scipy.linalg.solve(gram, targets - mean_target, assume_a="pos", overwrite_a=True)
        state = tables | {
            "mean_target": mean_target,
            "center": center,
            "index": directions.astype(np.float16),
            "weights": weights.astype(np.float16),
        }
        return state, super().fit(corpus, features)[1]

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.tables = {name: self.add_table(name, values) for name, values in state.items()}

    def rerank(self, features: Mapping[str, tf.Tensor], token_ids: tf.Tensor) -> tf.Tensor:
        tables = {name: table.value for name, table in self.tables.items()}
        directions = _normalize_vectors(features["pooled"], tables["center"])
        expected = _compute_kernel(directions, tables["index"]) @ tables["weights"]
        return self.weight * compute_agreement(expected + tables["mean_target"], tables, token_ids)


def _normalize_vectors(vectors: tf.Tensor, center: tf.Tensor) -> tf.Tensor:
    return tf.nn.l2_normalize(tf.cast(vectors, tf.float32) - center, -1)


def _compute_kernel(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.exp(KERNEL_SCALE * (tf.matmul(a, b, transpose_b=True) - 1))


def _create_encoder(recipe: BestRecipe, backbone: Backbone) -> Encoder:
    return RerankingEncoder(backbone, recipe.rerank) if recipe.rerank else Encoder(backbone)


PAPER = Paper(BestDecoder, _create_encoder)
