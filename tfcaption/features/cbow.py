"""Continuous bag-of-words (CBOW) with negative sampling (Mikolov et al., 2013)."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfcaption.utils.progress import track_progress

WINDOW_SIZE = 5
NUM_NEGATIVES = 5
NOISE_EXPONENT = 0.75
SUBSAMPLING_THRESHOLD = 1e-3
LEARNING_RATE = 0.05
# A small corpus gets more epochs, up to about this many tokens in total.
TARGET_TOKEN_COUNT = 2_000_000
MIN_EPOCHS, MAX_EPOCHS = 5, 50
# A batch's gradients are summed, so SGD diverges if one row recurs too often. The batch size is
# chosen so that the most frequent word is drawn as a negative about this many times in a batch.
MAX_ROW_REPEATS = 32
MAX_BATCH_SIZE = 512
# Words that were not requested serve as context if they are frequent enough.
MIN_COUNT = 5
# These three bound the memory: the embedding tables, the word counter, and the examples.
MAX_CONTEXT_WORDS = 50_000
MAX_COUNTED_WORDS = 1_000_000
CHUNK_TOKEN_COUNT = 100_000
NO_WORD = -1


class CBOW(keras.Model):
    """Predicts a word from the mean of its context's vectors.

    With `h` the mean of the context's input vectors and `u` the output vectors, the loss is
    `-log σ(u_target · h) - Σ log σ(-u_negative · h)`. Negatives equal to the target are ignored.

    Args:
        vocabulary_size: The number of words.
        dimension: The size of a vector.
        seed: The seed of the input vectors' initializer.

    Call arguments:
        inputs: `(contexts, candidates)`. `contexts`, shape `(batch_size, width)`, holds at least
            one word id in each row and is padded with `NO_WORD`. `candidates`, shape
            `(batch_size, 1 + num_negatives)`, holds the target's id and then the negatives'.

    Returns:
        The loss of each example, shape `(batch_size,)`.
    """

    def __init__(self, vocabulary_size: int, dimension: int, seed: int = 0) -> None:
        super().__init__(name="cbow", dtype="float32")
        shape = vocabulary_size, dimension
        initializer = keras.initializers.RandomUniform(-1 / dimension, 1 / dimension, seed=seed)
        self.input_vectors = self.add_weight(shape, initializer, name="input_vectors")
        self.output_vectors = self.add_weight(shape, "zeros", name="output_vectors")
        self.built = True

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        contexts, candidates = inputs
        positions = tf.where(contexts != NO_WORD)
        # `tf.gather` on the variable reads only the given rows; `Embedding` copies the table.
        context_vectors = tf.gather(self.input_vectors.value, tf.gather_nd(contexts, positions))
        hidden = tf.math.segment_mean(context_vectors, positions[:, 0])
        logits = tf.linalg.matvec(tf.gather(self.output_vectors.value, candidates), hidden)
        is_negative = tf.cast(candidates[:, 1:] != candidates[:, :1], logits.dtype)
        negative_losses = tf.nn.softplus(logits[:, 1:]) * is_negative
        return tf.nn.softplus(-logits[:, 0]) + tf.reduce_sum(negative_losses, axis=1)

    def apply_sgd_step(self, inputs: tuple[tf.Tensor, tf.Tensor], learning_rate: tf.Tensor) -> None:
        """Take one SGD step on the batch's summed loss, updating only the rows that it uses."""
        tables = [self.input_vectors.value, self.output_vectors.value]
        with tf.GradientTape() as tape:
            loss = learning_rate * tf.reduce_sum(self(inputs))
        for table, gradient in zip(tables, tape.gradient(loss, tables), strict=True):
            # Keras's SGD scatters repeated rows from several threads, in no fixed order.
            rows, segment_ids = tf.unique(gradient.indices)
            update = tf.math.unsorted_segment_sum(gradient.values, segment_ids, tf.size(rows))
            table.scatter_sub(tf.IndexedSlices(update, rows))


def train_cbow(
    sentences: Iterable[Sequence[str]], words: Collection[str], dimension: int, seed: int = 0
) -> dict[str, np.ndarray]:
    """Train CBOW on the CPU and return the vector of each of `words` that the corpus contains.

    The result depends only on the arguments. No global random state is read or changed.

    Args:
        sentences: The tokenized corpus. It is iterated once to count words and once per epoch.
        words: The words whose vectors are needed, however rare they are.
        dimension: The size of a vector.
        seed: The seed of the initialization and the sampling.
    """
    word_counts = count_words(sentences, set(words))
    word_ids = {word: index for index, word in enumerate(word_counts)}
    if word_ids.keys().isdisjoint(words):
        return {}
    counts = np.array(list(word_counts.values()), np.float64)
    epochs = int(np.clip(TARGET_TOKEN_COUNT // counts.sum(), MIN_EPOCHS, MAX_EPOCHS))
    total_tokens = int(epochs * counts.sum())
    sampler = ExampleSampler(counts, seed)
    repeats_per_example = NUM_NEGATIVES * sampler.noise_probabilities.max()
    batch_size = min(int(MAX_ROW_REPEATS / repeats_per_example), MAX_BATCH_SIZE)

    with tf.device("CPU"), track_progress("Word vectors", total_tokens) as advance:
        model = CBOW(len(word_ids), dimension, seed)
        id_matrix = tf.TensorSpec((None, None), tf.int32)

        @tf.function(input_signature=[id_matrix, id_matrix, tf.TensorSpec((None,), tf.float32)])
        def train_chunk(contexts: tf.Tensor, candidates: tf.Tensor, rates: tf.Tensor) -> None:
            for start in tf.range(0, tf.size(rates), batch_size):
                batch = slice(start, start + batch_size)
                model.apply_sgd_step((contexts[batch], candidates[batch]), rates[start])

        seen_tokens = 0
        repeated = (sentence for _ in range(epochs) for sentence in sentences)
        for token_ids, sentence_ids in encode_chunks(repeated, word_ids):
            contexts, candidates = sampler.sample_examples(token_ids, sentence_ids)
            progress = np.linspace(seen_tokens, seen_tokens + len(token_ids), len(contexts))
            rates = LEARNING_RATE * (1 - progress / total_tokens)
            train_chunk(contexts, candidates, rates.astype(np.float32))
            seen_tokens += len(token_ids)
            advance(len(token_ids))
    vectors = model.input_vectors.numpy()
    return {word: vectors[word_ids[word]] for word in words if word in word_ids}


def count_words(sentences: Iterable[Sequence[str]], required: set[str]) -> dict[str, int]:
    """Return the counts of the `required` words that occur, and of the most frequent others."""
    required_counts: Counter[str] = Counter()
    other_counts: Counter[str] = Counter()
    for sentence in sentences:
        for word in sentence:
            (required_counts if word in required else other_counts)[word] += 1
        if len(other_counts) > MAX_COUNTED_WORDS:
            other_counts = Counter(dict(other_counts.most_common(MAX_COUNTED_WORDS // 2)))
    frequent = other_counts.most_common(MAX_CONTEXT_WORDS)
    return dict(required_counts) | {word: count for word, count in frequent if count >= MIN_COUNT}


def encode_chunks(
    sentences: Iterable[Sequence[str]], word_ids: dict[str, int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield `(token_ids, sentence_ids)` of whole sentences, without the unknown words."""
    token_ids: list[int] = []
    sentence_ids: list[int] = []
    for sentence_id, sentence in enumerate(sentences):
        encoded = [word_ids[word] for word in sentence if word in word_ids]
        token_ids += encoded
        sentence_ids += [sentence_id] * len(encoded)
        if len(token_ids) >= CHUNK_TOKEN_COUNT:
            yield np.array(token_ids, np.int32), np.array(sentence_ids)
            token_ids, sentence_ids = [], []
    if token_ids:
        yield np.array(token_ids, np.int32), np.array(sentence_ids)


class ExampleSampler:
    """Draws CBOW examples with word2vec's subsampling, random window size and noise distribution.

    Args:
        counts: The corpus count of each word id, shape `(vocabulary_size,)`.
        seed: The seed of the sampler's own random generator.
    """

    def __init__(self, counts: np.ndarray, seed: int) -> None:
        ratios = SUBSAMPLING_THRESHOLD * counts.sum() / counts
        self.keep_probabilities = np.minimum(np.sqrt(ratios) + ratios, 1)
        self.noise_probabilities = counts**NOISE_EXPONENT / np.sum(counts**NOISE_EXPONENT)
        self._rng = np.random.default_rng(seed)

    def sample_examples(
        self, token_ids: np.ndarray, sentence_ids: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return shuffled `(contexts, candidates)` for `CBOW`. No context crosses a sentence."""
        is_kept = self._rng.random(len(token_ids)) < self.keep_probabilities[token_ids]
        token_ids, sentence_ids = token_ids[is_kept], sentence_ids[is_kept]
        centers = self._rng.permutation(len(token_ids))[:, None]
        offsets = np.r_[-WINDOW_SIZE:0, 1 : WINDOW_SIZE + 1]
        positions = np.clip(centers + offsets, 0, len(token_ids) - 1)
        is_context = (
            (positions == centers + offsets)
            & (sentence_ids[positions] == sentence_ids[centers])
            & (np.abs(offsets) <= self._rng.integers(1, WINDOW_SIZE + 1, centers.shape))
        )
        has_context = is_context.any(axis=1)
        contexts = np.where(is_context, token_ids[positions], NO_WORD)[has_context]
        negatives = self._rng.choice(
            len(self.noise_probabilities),
            (len(contexts), NUM_NEGATIVES),
            p=self.noise_probabilities,
        )
        candidates = np.hstack([token_ids[centers[has_context]], negatives])
        return contexts, candidates.astype(np.int32)
