"""A decoder that reads its logits from a table, and reference searches in plain Python."""

import itertools

import numpy as np
import tensorflow as tf
from scipy.special import log_softmax

from tfcaption.decoding.adapters import create_adapter
from tfcaption.decoding.beam_search import run_beam_search
from tfcaption.decoding.constraints import NEGATIVE_INFINITY, DecodingConstraints
from tfcaption.decoding.ensemble import Ensemble
from tfcaption.models.decoder import Decoder
from tfcaption.text import END, PAD, RESERVED, START

A, B, C = range(RESERVED, RESERVED + 3)
VOCABULARY_SIZE = C + 1
EXHAUSTIVE_BEAM = 128  # Exceeds the number of captions of three words in four steps.


class TableDecoder(Decoder):
    """`regions[image, previous, last]` holds the logits, to which a condition is added.

    `previous` is kept in the state, so a search that mixes up its states gets wrong scores.
    The attention is the pair `(previous, last)`.
    """

    def __init__(self, vocabulary_size=VOCABULARY_SIZE):
        super().__init__(vocabulary_size, embedding=1)

    def build(self, input_shape):
        """No weight is used."""

    def prepare(self, inputs, noise):
        return {"table": inputs["regions"]}

    def start(self, memory, condition):
        return {"previous": tf.zeros_like(condition[..., 0], tf.int32), "bias": condition}

    def embed(self, token_ids, noise):
        return token_ids

    def step(self, memory, state, embedded, noise):
        pair = tf.stack([state["previous"], embedded], -1)
        logits = tf.gather_nd(memory["table"], pair, batch_dims=1) + state["bias"]
        return state | {"previous": embedded}, logits, {"attention": tf.cast(pair, tf.float32)}

    def logits(self, outputs, noise):
        return outputs


def create_random_tables(seed, num_images=1, size=VOCABULARY_SIZE):
    logits = np.random.default_rng(seed).normal(0, 1.5, (num_images, size, size, size))
    return np.float32(log_softmax(logits, -1))


def create_table(probabilities, size=VOCABULARY_SIZE):
    """Return one image's table from `{last id: {next id: probability}}`. Other logits are -30."""
    logits = np.full((1, size, size, size), -30, np.float32)
    for last, successors in probabilities.items():
        logits[0, :, last, list(successors)] = np.log(list(successors.values()))[:, None]
    return log_softmax(logits, -1)


def create_ensemble(*tables, **inputs):
    adapters = [create_adapter(TableDecoder(x.shape[-1]), x.shape[-1]) for x in tables]
    return Ensemble(adapters, [{"regions": tf.convert_to_tensor(x)} | inputs for x in tables])


def create_table_adapter():
    return create_adapter(TableDecoder(), VOCABULARY_SIZE)


def search_tables(tables, beam, num_steps=4, constraints=None, **options):
    constraints = constraints or DecodingConstraints.create_default(tables.shape[-1])
    return run_beam_search(create_ensemble(tables), constraints, beam, num_steps, **options)


def list_captions(hypotheses, image=0, variant=0):
    """Return the valid captions, in order, with their scores."""
    pairs = zip(*(np.asarray(x)[image, variant].tolist() for x in hypotheses[:2]), strict=True)
    return [
        (tuple(token_id for token_id in token_ids if token_id != PAD), score)
        for token_ids, score in pairs
        if score > NEGATIVE_INFINITY / 2
    ]


def sum_log_probs(table, token_ids):
    input_ids = [PAD, START, *token_ids]
    return float(table[input_ids[:-2], input_ids[1:-1], list(token_ids)].sum())


def rank_captions(table, captions, length_penalty=0):
    scored = [
        (token_ids, sum_log_probs(table, token_ids) / len(token_ids) ** length_penalty)
        for token_ids in captions
    ]
    return sorted(scored, key=lambda pair: (pair[0][-1] != END, -pair[1]))


def search_exhaustively(table, num_steps=4, length_penalty=0, is_allowed=lambda token_ids: True):
    token_ids = range(RESERVED, len(table))
    finished = [
        (*x, END) for n in range(1, num_steps) for x in itertools.product(token_ids, repeat=n)
    ]
    captions = filter(is_allowed, [*finished, *itertools.product(token_ids, repeat=num_steps)])
    return rank_captions(table, captions, length_penalty)


def run_reference_beam_search(table, beam, num_steps=4, length_penalty=0):
    """The beam narrows by one for each caption that ends. A beam of one is greedy."""
    unfinished, finished = [()], []
    for t in range(num_steps):
        token_ids = [*range(RESERVED, len(table)), *[END] * (t > 0)]
        extended = sorted(
            [(*x, token_id) for x in unfinished for token_id in token_ids],
            key=lambda x: -sum_log_probs(table, x),
        )
        kept = extended[: beam - len(finished)]
        finished += [x for x in kept if x[-1] == END]
        unfinished = [x for x in kept if x[-1] != END]
    return rank_captions(table, finished + unfinished, length_penalty)


def assert_same_captions(actual, expected):
    """The same captions with the same scores, in an order that differs only between near ties."""
    assert dict(actual).keys() == dict(expected).keys()
    scores = [score for _, score in actual]
    np.testing.assert_allclose(scores, [dict(expected)[x] for x, _ in actual], atol=1e-4)
    np.testing.assert_allclose(scores, [score for _, score in expected], atol=1e-4)


def assert_attention_matches_tokens(hypotheses):
    token_ids, attention = (
        np.asarray(hypotheses.token_ids),
        np.asarray(hypotheses.attention["attention"]),
    )
    for index in zip(
        *np.nonzero(np.asarray(hypotheses.scores) > NEGATIVE_INFINITY / 2), strict=True
    ):
        input_ids = [PAD, START, *token_ids[index][token_ids[index] != PAD]]
        assert attention[index][: len(input_ids) - 2].tolist() == [
            [*x] for x in itertools.pairwise(input_ids[:-1])
        ]
