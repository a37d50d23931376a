"""Shi 2020, *Image Description Generation in Chinese Based on Keywords Guidance*."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfcaption.features.backbones import Backbone
from tfcaption.features.extraction import Features
from tfcaption.features.retrieval import NeighbourIndex, read_pooled_vectors
from tfcaption.features.ridge import fit_ridge, predict_ridge
from tfcaption.layers import Linear, Noise
from tfcaption.models.corpus import Corpus
from tfcaption.models.decoder import Tensors
from tfcaption.models.encoder import Encoder, TrainingInputs, WordDecoder
from tfcaption.papers.attention_decoder import AttentionDecoder
from tfcaption.papers.paper import Paper, create_vocabulary_vectors
from tfcaption.plots.explanation import Neighbour
from tfcaption.recipes.keyword import KeywordRecipe
from tfcaption.text import PAD, RESERVED, KeywordExtractor
from tfcaption.utils.arrays import Arrays, pad_sequences


@keras.saving.register_keras_serializable("tfcaption")
class KeywordDecoder(AttentionDecoder):
    """Attends to regions that are each concatenated with the keywords' vector T (eqs. 6–8).

        α = softmax(f_att([I, T]_i, h[t−1]))        z = Σ_i α_i [I, T]_i

    The concatenation is never formed. T's part of the score is the same for every region, so it is
    added to the query; and α sums to 1, so z is `[Σ_i α_i I_i, T]`. `start` computes both parts.
    """

    def __init__(self, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.add_cell()
        self.keyword_key = Linear(self.attention_units, use_bias=False)
        self.keyword_gates = Linear(4 * self.units, use_bias=False)

    def start(self, memory: Tensors, condition: tf.Tensor) -> Tensors:
        biases = {"query": self.keyword_key(condition), "gates": self.keyword_gates(condition)}
        return super().start(memory, condition) | biases

    def step(
        self, memory: Tensors, state: Tensors, embedded: Any, noise: Noise
    ) -> tuple[Tensors, Any, Tensors]:
        context, alpha = self.attend_to_regions(memory, state["h"], query_bias=state["query"])
        updated = self.cell(state, projected=embedded, context=context, gate_bias=state["gates"])
        return state | updated, updated["h"], {"attention": alpha}


class KeywordEncoder(Encoder):
    """Gives the regions, padded `keywords` ids `(batch_size, num_variants, n)`, and the sum T of
    their frozen vectors as the `condition`, `(batch_size, num_variants, keyword_units)`.

    It uses a caller's `keywords` among the features, or the `training_keywords`. Otherwise each of
    the nearest training images supplies its own, as one variant. `docs/papers/keyword.md` explains
    the recipe's settings.
    """

    accepted_inputs = frozenset({"keywords"})

    def __init__(self, recipe: KeywordRecipe, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.recipe = recipe
        self.num_variants = recipe.neighbours

    def fit(self, corpus: Corpus, features: Features) -> tuple[Arrays, TrainingInputs]:
        recipe = self.recipe
        by_caption, by_image = self._extract_keywords(corpus)
        state = self._fit_vectors(corpus) | {
            "index": read_pooled_vectors(features),
            "keywords": by_image,
            "names": np.array([example.image.name for example in corpus.examples]),
        }
        if recipe.retrieval == "predicted":
            table = _create_vector_table(state)
            targets = tf.nn.l2_normalize(sum(table[column] for column in by_image.T), -1).numpy()
            state["metric"] = fit_ridge(state["index"], targets)[0]
            state["index"] = np.float16(predict_ridge(state["index"], state["metric"]))  # type: ignore[assignment]
        rates = np.array([0 if x.keywords else recipe.borrowed_rate for x in corpus.examples])
        nearest: np.ndarray = np.zeros((0, 0), int)
        if rates.any():
            nearest = NeighbourIndex(state["index"]).search_others(features.keys, recipe.neighbours)

        def sample_keywords(
            images: np.ndarray, captions: np.ndarray, generator: np.random.Generator
        ) -> Arrays:
            """Keep from one to all of a caption's keywords, or the decoder learns only to copy."""
            keywords = by_caption[captions]
            draws = np.where(keywords == PAD, 2, generator.random(keywords.shape))
            counts = generator.integers(1, np.maximum((keywords != PAD).sum(-1), 1), endpoint=True)
            keywords = np.where(draws.argsort(-1).argsort(-1) < counts[..., None], keywords, PAD)
            if nearest.size:
                ranks = generator.integers(nearest.shape[1], size=captions.shape)
                is_borrowed = generator.random(captions.shape) < rates[images, None]
                keywords[is_borrowed] = by_image[nearest[images[:, None], ranks]][is_borrowed]
            return {"training_keywords": keywords}

        return state, sample_keywords

    def _fit_vectors(self, corpus: Corpus) -> Arrays:
        """Earlier vectors are kept, since an earlier run's decoder has learned to read them."""
        earlier = self.state.get("vectors", np.zeros((0, self.recipe.keyword_units), np.float16))
        vectors = earlier
        if len(earlier) < len(corpus.vocabulary.words):
            new = create_vocabulary_vectors(self.recipe, earlier.shape[1], corpus)[len(earlier) :]
            vectors = np.concatenate([earlier, new.astype(np.float16)])
        whitening = self.state["whitening"] if len(earlier) else fit_whitening(vectors)
        return {"vectors": vectors, "whitening": whitening}

    def _extract_keywords(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
        """Return each caption's keyword ids, and each image's: those that its captions share."""
        ids, tokenizer, count = corpus.word_ids, corpus.tokenizer, self.recipe.max_keywords
        known = [[word for word in caption if word in ids] for caption in corpus.folded_captions]
        extractor = KeywordExtractor(known, tokenizer.language)
        by_caption, by_image = [], []
        for example, captions in zip(corpus.examples, corpus.folded_words, strict=True):
            tokens = [token for text in example.keywords for token in tokenizer.tokenize(text)]
            if given := [x for x in dict.fromkeys(map(tokenizer.fold_token, tokens)) if x in ids]:
                by_caption += [given] * len(captions)
                by_image.append(given)
                continue
            extracted = [extractor.extract(caption, count) for caption in captions]
            counts = Counter(word for words in extracted for word in words).most_common()
            by_caption += extracted
            by_image.append([word for word, n in counts if n >= min(2, counts[0][1])])

        def encode_sets(sets: Sequence[Sequence[str]]) -> np.ndarray:
            return pad_sequences([[ids[word] for word in words[:count]] for words in sets], count)

        return encode_sets(by_caption), encode_sets(by_image)

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.vectors = self.add_table("vectors", _create_vector_table(state))
        self.metric = self.add_table("metric", state["metric"]) if "metric" in state else None
        self.keywords = self.add_table("keywords", state["keywords"])
        self.index = NeighbourIndex(state["index"])

    def call(self, features: Mapping[str, tf.Tensor]) -> Tensors:
        outputs, scale = super().call(features), 1.0
        if "training_keywords" in features:
            keywords = features["training_keywords"]
        elif "keywords" in features:
            keywords, scale = features["keywords"], self.recipe.emphasis
        else:
            queries = tf.cast(features["pooled"], tf.float32)
            if self.metric is not None:
                queries = predict_ridge(queries, self.metric.value)
            similarities, nearest = self.index.search(queries, self.num_variants)
            outputs |= {"similarities": similarities, "neighbours": nearest}
            keywords = tf.cast(tf.gather(self.keywords.value, nearest), tf.int32)
        total = tf.reduce_sum(tf.gather(self.vectors.value, keywords), 2)
        return outputs | {"keywords": keywords, "condition": scale * total}

    def read_oracle_inputs(self, corpus: Corpus) -> Arrays:
        return {"keywords": self._extract_keywords(corpus)[1][:, None]}

    def explain_outputs(self, outputs: Arrays, decode_words: WordDecoder) -> dict[str, Any]:
        pairs = zip(outputs.get("neighbours", ()), outputs.get("similarities", ()), strict=True)
        names, keywords = self.state["names"], self.state["keywords"]
        neighbours = tuple(
            Neighbour(str(names[index]), float(similarity), decode_words(keywords[index]))
            for index, similarity in pairs
        )
        return super().explain_outputs(outputs, decode_words) | {"neighbours": neighbours}


def _create_vector_table(state: Arrays) -> np.ndarray:
    """Return a vector for each token id."""
    return np.pad(whiten_vectors(state["vectors"], state["whitening"]), [(RESERVED, 0), (0, 0)])


def fit_whitening(vectors: np.ndarray) -> np.ndarray:
    """Return an affine map `(dimension + 1, dimension)` that makes the directions isotropic.

    CBOW vectors from a small corpus lie in a narrow cone, where a decoder is slow to tell related
    words apart.
    """
    directions = np.float64(tf.nn.l2_normalize(np.float32(vectors), -1))
    mean = directions.mean(0)
    variances, axes = np.linalg.eigh((directions - mean).T @ (directions - mean) / len(vectors))
    matrix = axes / np.sqrt(np.maximum(variances, 0) + 1e-3 * variances.mean() + 1e-12)
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def whiten_vectors(vectors: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Return the whitened vectors, with components of about 0.5. A zero vector stays zero."""
    whitened = tf.nn.l2_normalize(np.float32(vectors), -1) @ whitening[:-1] + whitening[-1]
    scale = 0.5 * vectors.shape[1] ** 0.5 * vectors.any(1, keepdims=True)
    return (tf.nn.l2_normalize(whitened, -1).numpy() * scale).astype(np.float32)


PAPER = Paper(
    KeywordDecoder,
    KeywordEncoder,
    list_extra_texts=lambda examples: [text for x in examples for text in x.keywords],
)
