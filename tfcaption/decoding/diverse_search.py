"""Diverse beam search, after Vijayakumar et al. 2018."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfcaption.decoding.ensemble import Hypotheses
from tfcaption.models.decoder import Tensors
from tfcaption.text import PAD, RESERVED, START

BIGRAM_PENALTY = 2.0
POSITION_PENALTY = 0.5


def run_diverse_search(
    search: Callable[..., Hypotheses], num_groups: int, is_word: np.ndarray
) -> Hypotheses:
    """Return the best caption of each of `num_groups` beam searches, which are run in turn.

    The first search is the plain one. In the others, a word costs `POSITION_PENALTY` for each
    earlier caption that has it at the same step, which is the paper's Hamming diversity, and
    `BIGRAM_PENALTY` for each that has the same bigram anywhere, or a caption could escape the
    penalty by shifting one position.

    Args:
        search: `run_beam_search`, with all arguments but `token_penalty` bound.
        is_word: For each token id, whether it is a word. Punctuation and `END` cost nothing.
    """
    results: list[Hypotheses] = []
    for _ in range(num_groups):
        penalty = _create_penalty(results, is_word) if results else None
        results.append(tf.nest.map_structure(lambda x: x[:, :, :1], search(token_penalty=penalty)))
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, 2), *results)


def _create_penalty(results: list[Hypotheses], is_word: np.ndarray) -> Callable:
    num_steps = results[0].token_ids.shape[-1]
    earlier = [tf.reshape(result.token_ids, (-1, num_steps)) for result in results]
    token_ids = tf.concat(earlier, 1)
    previous_ids = tf.concat(
        [tf.pad(x[:, :-1], [(0, 0), (1, 0)], constant_values=START) for x in earlier], 1
    )
    steps = tf.tile(tf.range(num_steps), [len(results)])
    one_hot = tf.one_hot(tf.where(token_ids >= RESERVED, token_ids, PAD), len(is_word))
    one_hot *= is_word.astype(np.float32)

    def compute_penalty(t: tf.Tensor, state: Tensors) -> tf.Tensor:
        same_bigram = tf.cast(state["last_ids"][..., None] == previous_ids[:, None], tf.float32)
        same_step = tf.cast(steps == t, tf.float32)
        return (BIGRAM_PENALTY * same_bigram + POSITION_PENALTY * same_step) @ one_hot

    return compute_penalty
