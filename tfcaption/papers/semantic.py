"""You et al. 2016, *Image Captioning with Semantic Attention*."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.extraction import Features
from tfcaption.features.retrieval import NeighbourIndex, read_pooled_vectors
from tfcaption.features.ridge import fit_ridge, predict_ridge
from tfcaption.layers import LSTM, Linear, Noise, Projection, SemanticAttention
from tfcaption.layers.linear import multiply_matrix
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.corpus import Corpus
from tfcaption.models.decoder import Tensors, repeat_for_sequences
from tfcaption.models.encoder import Encoder, TrainingInputs, WordDecoder
from tfcaption.papers.paper import Paper, create_vocabulary_vectors
from tfcaption.papers.recurrent_decoder import RecurrentDecoder
from tfcaption.recipes.semantic import SemanticRecipe
from tfcaption.text import RESERVED, is_content_word
from tfcaption.utils.arrays import Arrays

MAX_ATTRIBUTES = 1000  # The commonest content words, as in the paper.
ATTRIBUTES_PER_IMAGE = 16  # Stored for each training image.
BLOCK_SIZE = 512
EPSILON = 1e-8  # Keeps the gradient of a square root finite at zero.


@keras.saving.register_keras_serializable("tfcaption")
class SemanticDecoder(RecurrentDecoder):
    """Attends to the image's attribute words A, before the LSTM and after it.

        x[0] = W v                    x[t] = W (E y[t−1] + diag(w) Σ_i α_i E A_i)
        p ∝ exp(Eᵀ W (h[t] + diag(w) Σ_i β_i tanh(E A_i)))

    `inputs["attributes"]` holds token ids, shape `(batch_size, num_attributes)`.

    Args:
        input_attention: Whether to use α.
        output_attention: Whether to use β.
        regulariser: The weight of `g(α) + g(β)`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        input_attention: bool = True,
        output_attention: bool = True,
        regulariser: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.regulariser = regulariser
        self.image_projection = Projection(self.embedding, activate=False)
        self.add_cell()
        self.input_attention_layer = SemanticAttention(self.embedding) if input_attention else None
        self.output_attention_layer = SemanticAttention(self.units) if output_attention else None
        self.value_projection = Linear(self.units, use_bias=False)
        self.embedding_projection = Linear(self.embedding)

    def create_cell(self) -> keras.Layer:
        return LSTM(self.units, self.embedding)

    def _project_bias(self, like: tf.Tensor) -> Any:
        """The whole input depends on the attention, so only the bias is known before the loop."""
        return self.cell.project(ops.zeros_like(like[..., :1]))

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        x = self.image_projection(noise.dropout(inputs["pooled"], self.dropout))
        state = self.cell(self.cell.zero_state(x), projected=self._project_bias(x), context=x)
        memory, values = {"state": state}, self.lookup(inputs["attributes"], noise)
        if self.input_attention_layer is not None:
            memory["input"] = values, self.input_attention_layer.compute_keys(values)
        if self.output_attention_layer is not None:
            values = ops.tanh(values)
            if self.embedding != self.units:
                values = self.value_projection(values)
            memory["output"] = values, self.output_attention_layer.compute_keys(values)
        return memory

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        return {name: repeat_for_sequences(x, condition) for name, x in memory["state"].items()}

    def embed(self, token_ids: tf.Tensor, noise: Noise) -> Any:
        embeddings = self.lookup(token_ids, noise)
        return embeddings, self._project_bias(embeddings)

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        x, bias = embedded
        attention = {}
        if self.input_attention_layer is not None:
            name = "attention" if self.output_attention_layer is None else "input_attention"
            x, attention[name] = self.input_attention_layer(x, *memory["input"])
        state = self.cell(state, projected=bias, context=x)
        output = state["h"]
        if self.output_attention_layer is not None:
            output, attention["attention"] = self.output_attention_layer(output, *memory["output"])
        return state, output, attention

    def logits(self, outputs: Any, noise: Noise) -> tf.Tensor:
        x = self.embedding_projection(noise.dropout(outputs, self.output_dropout))
        table, dtype = (
            self.token_embedding.embeddings.value,
            self.embedding_projection.compute_dtype,
        )
        return multiply_matrix(x, table, dtype, transpose=True) + self.output_bias.value

    def extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        penalties = (compute_attention_penalty(weights, mask) for weights in attention.values())
        return self.regulariser * sum(penalties, ops.zeros_like(log_likelihood))


def compute_attention_penalty(weights: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Return `g` with p = 2 and q = 0.5, for weights whose first axis is the step.

    The first term makes a caption use every attribute, and the second makes each token use few.
    """
    totals = ops.sum(weights * mask[..., None], axis=0)
    sparsity = ops.square(ops.sum(ops.sqrt(weights + EPSILON), axis=-1))
    return ops.sqrt(ops.sum(totals**2, axis=-1) + EPSILON) + ops.sum(sparsity * mask, axis=0)


class AttributeEncoder(Encoder):
    """Gives `pooled`, and `attributes`: token ids `(batch_size, attribute_count)`, likeliest first.

    Both sources estimate the fraction of an image's captions that have each word, so "both" is
    their sum. "retrieved" averages it over the nearest training images. "predicted" is a ridge
    regression from the pooled vector. A training image gets the attributes that it would get if it
    were left out of the index and the regression, so they are as noisy as a new image's.

    "oracle" trains and validates on the words of an image's own references. A new image has none,
    and gets "both".
    """

    def __init__(self, recipe: SemanticRecipe, backbone: Backbone) -> None:
        super().__init__(backbone, spatial=False)
        self.recipe = recipe
        self.uses_oracle = recipe.attributes == "oracle"

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        counts = Counter(word for caption in corpus.folded_captions for word in set(caption))
        language, source = corpus.tokenizer.language, self.recipe.attributes
        words = [x for x in corpus.word_ids if counts[x] and is_content_word(x, language)]
        if not words:
            raise InputError("The training captions have no content words to use as attributes.")
        words = sorted(words, key=lambda word: -counts[word])[:MAX_ATTRIBUTES]
        state = {"ids": np.array([corpus.word_ids[word] for word in words], np.int32)}
        targets, vectors = _compute_frequencies(corpus, state["ids"]), read_pooled_vectors(features)
        scores = np.zeros_like(targets)
        if source != "retrieved":
            state["classifier"], scores = fit_ridge(vectors, targets)
        if source != "predicted":
            best = tf.math.top_k(targets, min(ATTRIBUTES_PER_IMAGE, len(words)))
            state |= {
                "index": vectors,
                "words": best.indices.numpy(),
                "frequencies": best.values.numpy(),
            }
            nearest = NeighbourIndex(vectors).search_others(features.keys, self.recipe.neighbours)
            for start in range(0, len(nearest), BLOCK_SIZE):
                block = slice(start, start + BLOCK_SIZE)
                scores[block] += _average_frequencies(state, nearest[block])
        attributes = self._select_attributes(state, targets if self.uses_oracle else scores).numpy()
        return state, lambda images, captions, generator: {"attributes": attributes[images]}

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.tables = {k: self.add_table(k, x) for k, x in state.items() if k != "index"}
        self.index = NeighbourIndex(state["index"]) if "index" in state else None

    def call(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        outputs = super().call(features)
        if "attributes" in features:
            return outputs | {"attributes": features["attributes"]}
        tables = {name: table.value for name, table in self.tables.items()}
        vectors, scores = tf.cast(features["pooled"], tf.float32), 0
        if "classifier" in tables:
            scores += predict_ridge(vectors, tables["classifier"])
        if self.index is not None:
            _, nearest = self.index.search(vectors, self.recipe.neighbours)
            scores += _average_frequencies(tables, nearest)
        return outputs | {"attributes": self._select_attributes(tables, scores)}

    def _select_attributes(self, tables: Tensors, scores: tf.Tensor) -> tf.Tensor:
        count = min(self.recipe.attribute_count, tables["ids"].shape[0])
        return tf.cast(tf.gather(tables["ids"], tf.math.top_k(scores, count).indices), tf.int32)

    def read_oracle_inputs(self, corpus: Corpus) -> Arrays:
        frequencies = _compute_frequencies(corpus, self.state["ids"])
        return {"attributes": self._select_attributes(self.state, frequencies).numpy()}

    def explain_outputs(self, outputs: Arrays, decode_words: WordDecoder) -> dict[str, Any]:
        return {"attributes": decode_words(outputs["attributes"])}


def _compute_frequencies(corpus: Corpus, ids: np.ndarray) -> np.ndarray:
    """Return the fraction of each image's captions that have each word: `(images, len(ids))`."""
    words = corpus.token_index.folded_words
    columns = {words[id_ - RESERVED]: column for column, id_ in enumerate(ids)}
    frequencies = np.zeros((len(corpus.tokens), len(ids)), np.float32)
    for row, captions in zip(frequencies, corpus.folded_words, strict=True):
        for caption in captions:
            row[[columns[word] for word in columns.keys() & caption]] += 1 / len(captions)
    return frequencies


def _average_frequencies(tables: Tensors, nearest: tf.Tensor) -> tf.Tensor:
    """Average the stored frequencies over each image's neighbours `(batch_size, n)`."""
    batch_size, size = tf.shape(nearest)[0], tables["ids"].shape[0]
    columns = tf.cast(tf.gather(tables["words"], nearest), tf.int32)
    values = tf.gather(tables["frequencies"], nearest) / max(nearest.shape[1], 1)
    segments = tf.range(batch_size)[:, None, None] * size + columns
    return tf.reshape(tf.math.unsorted_segment_sum(values, segments, batch_size * size), (-1, size))


def _initialize_embeddings(bundle: ModelBundle, corpus: Corpus) -> None:
    recipe: Any = bundle.recipe
    if recipe.cbow_start or recipe.vectors_file or recipe.vectors_corpus:
        embeddings = bundle.decoder.token_embedding.embeddings
        table, vectors = (
            embeddings.numpy(),
            create_vocabulary_vectors(recipe, recipe.embedding, corpus),
        )
        has_vector = vectors.any(1)
        table[RESERVED:][has_vector] = vectors[has_vector] * (
            table.std() / vectors[has_vector].std()
        )
        embeddings.assign(table)


PAPER = Paper(SemanticDecoder, AttributeEncoder, initialize_weights=_initialize_embeddings)
