"""Nukrai et al. 2022, *Text-Only Training for Image Captioning using Noise-Injected CLIP*.

The projection is that of Li et al. 2023, *DeCap*.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.linalg
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.clustering import compute_centroids, normalize_rows
from tfcaption.features.extraction import Features
from tfcaption.features.retrieval import read_pooled_vectors
from tfcaption.features.sentences import check_text_tower, encode_sentences
from tfcaption.layers import Linear, Noise
from tfcaption.layers.linear import multiply_matrix
from tfcaption.models.agreement import compute_agreement, compute_term_targets
from tfcaption.models.confidence import compute_familiarity, fit_calibration, fit_familiarity
from tfcaption.models.corpus import Corpus
from tfcaption.models.decoder import Tensors, repeat_for_sequences
from tfcaption.models.encoder import Encoder, TrainingInputs
from tfcaption.papers.paper import Paper
from tfcaption.papers.recurrent_decoder import RecurrentDecoder
from tfcaption.recipes.capdec import CapdecRecipe
from tfcaption.text.sentence_files import read_sentences
from tfcaption.utils.arrays import Arrays

PROJECTION_TEMPERATURE = 0.03
MAX_TERMS = 1536  # The commonest tokens, whose weights in the references are predicted.
RIDGE_NOISE = 1.0  # The regression's penalty equals input noise of this length.
# The state that defines the decoder's input space. A run inherits it from its `init`.
SPACE_TABLES = ("image_mean", "text_mean", "memory")


@keras.saving.register_keras_serializable("tfcaption")
class CapdecDecoder(RecurrentDecoder):
    """An LSTM that receives one vector `x` at every step, with tied token embeddings `E`.

    v = gelu(P x)        h' = LSTM(h, E[token], gate_bias=G v)        logits = 2 E (O h' + S v) / √d
    """

    def __init__(self, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.vector_projection = Linear(self.units)
        self.gate_projection = Linear(4 * self.units, use_bias=False)
        self.skip_projection = Linear(self.embedding)
        self.output_projection = Linear(self.embedding, use_bias=False)
        self.add_cell()

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        v = keras.ops.gelu(self.vector_projection(inputs["pooled"]), approximate=True)
        return {"gates": self.gate_projection(v), "skip": self.skip_projection(v)}

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        return self.cell.zero_state(repeat_for_sequences(memory["skip"], condition))

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        return self.cell.project(self.lookup(token_ids, noise))

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        gates, skip = (repeat_for_sequences(memory[x], state["h"]) for x in ("gates", "skip"))
        state = self.cell(state, projected=embedded, gate_bias=gates)
        return state, (state["h"], skip), {}

    def logits(self, outputs: Any, noise: Noise) -> tf.Tensor:
        h, skip = outputs
        x = self.output_projection(noise.dropout(h, self.output_dropout)) + skip
        embeddings = self.token_embedding.embeddings.value
        dtype = self.output_projection.compute_dtype
        scores = multiply_matrix(x * (2 / self.embedding**0.5), embeddings, dtype, transpose=True)
        return scores + self.output_bias.value


class JointSpaceEncoder(Encoder):
    """Maps images and sentences to unit vectors of one space, and adds noise in training.

    It also predicts the references' words from an image's vector, by ridge regression. That gives
    the agreement by which a beam is re-ranked, and from which a caption's confidence is estimated.
    """

    def __init__(self, recipe: CapdecRecipe, backbone: Backbone) -> None:
        super().__init__(backbone, spatial=False)
        if recipe.sentences:
            check_text_tower(backbone)
        self.recipe = recipe

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        if corpus.sentences and self.is_finetuned:
            raise InputError(
                "`sentences` requires an `init` whose backbone is not fine-tuned.", parameter="init"
            )
        recipe, pooled = self.recipe, read_pooled_vectors(features)
        texts = np.zeros((0, self.backbone.channels), np.float32)
        if corpus.sentences:
            texts = normalize_rows(encode_sentences(self.backbone, corpus.sentences))
        state = {name: self.state[name] for name in SPACE_TABLES if name in self.state}
        state.setdefault("image_mean", normalize_rows(pooled).mean(0))
        if corpus.sentences:
            texts = normalize_rows(texts - state.setdefault("text_mean", texts.mean(0)))
            if "memory" not in state:
                state["memory"] = compute_centroids(texts, recipe.memory_size)
        tables = {name: tf.constant(np.float32(x)) for name, x in state.items()}
        vectors = np.concatenate([self.embed_images(pooled, tables), texts])
        state |= _fit_term_regression(corpus, vectors) | fit_familiarity(self.backbone, pooled)
        state["calibration"] = self.state.get("calibration", np.zeros(2, np.float32))

        def draw_inputs(rows: np.ndarray, _: np.ndarray, generator: np.random.Generator) -> Arrays:
            lengths = np.where(rows < len(pooled), recipe.image_noise, recipe.noise)
            noise = generator.standard_normal(vectors[rows].shape) / vectors.shape[1] ** 0.5
            return {"vector": vectors[rows], "noise": np.float32(lengths[:, None] * noise)}

        return state, draw_inputs

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.tables = {name: self.add_table(name, values) for name, values in state.items()}

    def embed_images(self, pooled: tf.Tensor, tables: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Return centered unit vectors, moved towards the similar sentences of the memory."""
        x = tf.nn.l2_normalize(tf.cast(pooled, tf.float32), -1)
        x = tf.nn.l2_normalize(x - tables["image_mean"], -1)
        if "memory" not in tables or not self.recipe.projection:
            return x
        cosines = tf.matmul(x, tables["memory"], transpose_b=True)
        projected = tf.nn.softmax(cosines / PROJECTION_TEMPERATURE) @ tables["memory"]
        return tf.nn.l2_normalize(
            x + self.recipe.projection * tf.nn.l2_normalize(projected, -1), -1
        )

    def call(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        """The noisy vector is not normalized again: a clean one would then look too strong."""
        if "vector" in features and not self.is_finetuned:
            x = features["vector"]
        else:
            pooled = self.apply_finetuned_layers(features)["pooled"]
            x = self.embed_images(pooled, self._read_tables())
        scale = (self.backbone.channels / (1 + self.recipe.noise**2)) ** 0.5  # To unit variance.
        return {"pooled": scale * (x + features.get("noise", 0.0))}

    def rerank(self, features: Mapping[str, tf.Tensor], token_ids: tf.Tensor) -> tf.Tensor:
        return self.recipe.rerank * self._compute_agreement(features["pooled"], token_ids)

    def estimate_confidence(
        self, features: Mapping[str, tf.Tensor], token_ids: tf.Tensor
    ) -> tf.Tensor:
        tables, pooled = self._read_tables(), features["pooled"]
        slope, bias = tf.unstack(tables["calibration"])
        gate = compute_familiarity(pooled, tables["prototypes"], tables["probes"])
        return gate[:, None] * tf.sigmoid(slope * self._compute_agreement(pooled, token_ids) + bias)

    def calibrate_confidence(
        self, features: Features, token_ids: np.ndarray, cider: np.ndarray
    ) -> None:
        agreement = self._compute_agreement(read_pooled_vectors(features), token_ids[:, None])
        calibration = fit_calibration(np.asarray(agreement, float)[:, 0], cider)
        self.state = {**self.state, "calibration": calibration}
        self.tables["calibration"].assign(calibration)

    def _compute_agreement(self, pooled: tf.Tensor, token_ids: tf.Tensor) -> tf.Tensor:
        tables = self._read_tables()
        predicted = self.embed_images(pooled, tables) @ tables["weights"] + tables["mean_target"]
        return compute_agreement(predicted, tables, token_ids)

    def _read_tables(self) -> Tensors:
        return {name: tf.convert_to_tensor(table.value) for name, table in self.tables.items()}


def _fit_term_regression(corpus: Corpus, vectors: np.ndarray) -> Arrays:
    """Regress the TF-IDF vectors of each row of `corpus.tokens` on that row of `vectors`."""
    state, targets = compute_term_targets(corpus, MAX_TERMS)
    if not all(corpus.tokens):
        rows = np.flatnonzero(list(map(bool, corpus.tokens)))
        vectors, targets = vectors[rows], targets[rows]
    count, channels = vectors.shape
    mean_vector, mean_target = vectors.mean(0), targets.mean(0)
    covariance = np.float64(vectors.T @ vectors) / count - np.outer(mean_vector, mean_vector)
    covariance[np.diag_indices(channels)] += RIDGE_NOISE**2 / channels
    cross = (targets.T @ vectors).T / count - np.outer(mean_vector, mean_target)
    weights = scipy.linalg.solve(covariance, cross, assume_a="pos").astype(np.float32)
    intercept = (mean_target - mean_vector @ weights).astype(np.float32)
    return state | {"weights": weights, "mean_target": intercept}


def _list_sentences(recipe: CapdecRecipe) -> list[str]:
    recipe.check_training_settings()
    return read_sentences(Path(recipe.sentences).expanduser()) if recipe.sentences else []


PAPER = Paper(
    CapdecDecoder,
    JointSpaceEncoder,
    list_sentences=_list_sentences,
    uses_captions=lambda recipe: recipe.pairs,
)
