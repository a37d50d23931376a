"""Constraints on the next token: bans, required words, a prefix, a minimum length, no repeats."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.text import END, RESERVED, TokenIndex, Tokenizer, Vocabulary
from tfcaption.text.bans import REJECTED, build_ban_automaton
from tfcaption.text.english import is_clitic

NEGATIVE_INFINITY = -1e9
MAX_REQUIRED = 8
MAX_BANNED = 1000


class DecodingConstraints(NamedTuple):
    """The tables from which `apply` masks the next token's log-probabilities.

    Bans are a finite automaton over token ids, which starts in state 0.

    Attributes:
        penalty: `NEGATIVE_INFINITY` for a token that a state forbids, else 0. Shape
            `(num_states, vocabulary_size)`.
        transitions: The state after each token, shape `(num_states, vocabulary_size)`.
        required_ids: The ids that every caption must contain. Beam search enforces them.
        prefix_ids: The canonical ids with which every caption starts.
        canonical_ids: For each token id, the id shared by its case and spacing variants.
        word_counts: For each token id, 1 for a word and 0 for punctuation or a contraction.
        min_words: The minimum number of words, at least 1.
    """

    penalty: np.ndarray
    transitions: np.ndarray
    required_ids: np.ndarray
    prefix_ids: np.ndarray
    canonical_ids: np.ndarray
    word_counts: np.ndarray
    min_words: int

    @classmethod
    def create_default(cls, vocabulary_size: int, num_states: int = 1) -> Self:
        """Forbid only an empty caption and the padding, start and unknown tokens."""
        token_ids = np.arange(vocabulary_size, dtype=np.int32)
        penalty = np.zeros((num_states, vocabulary_size), np.float32)
        penalty[:, :RESERVED] = NEGATIVE_INFINITY
        penalty[:, END] = 0
        return cls(
            penalty=penalty,
            transitions=np.zeros(penalty.shape, np.int32),
            required_ids=token_ids[:0],
            prefix_ids=token_ids[:0],
            canonical_ids=token_ids,
            word_counts=(token_ids >= RESERVED).astype(np.int32),
            min_words=1,
        )

    def check_max_words(self, max_words: int) -> None:
        """Raise `InputError` if no caption of `max_words` tokens can meet the constraints."""
        missing_ids = np.setdiff1d(self.required_ids, self.prefix_ids)
        word_count = self.word_counts[self.prefix_ids].sum() + self.word_counts[missing_ids].sum()
        token_count = len(self.prefix_ids) + len(missing_ids) + max(self.min_words - word_count, 0)
        if token_count > max_words:
            raise InputError(
                f"`max_words` must be at least {token_count} to fit `require`, `prefix` and "
                f"`min_words`. Received: {max_words}.",
                parameter="max_words",
            )

    def apply(
        self,
        log_probs: tf.Tensor,
        states: tf.Tensor,
        token_ids: tf.Tensor,
        step: tf.Tensor,
        no_repeat: int,
    ) -> tf.Tensor:
        """Add `NEGATIVE_INFINITY` to the log-probability of each token that may not come next.

        Args:
            log_probs: Shape `(batch_size, num_sequences, vocabulary_size)`.
            states: The automaton's states, shape `(batch_size, num_sequences)`.
            token_ids: The tokens so far, padded with `PAD` to
                `(batch_size, num_sequences, max_length)`.
            step: The scalar index of the next token.
            no_repeat: The size of the n-grams that may occur only once, or 0.
        """
        has_states = self.penalty.shape[0] > 1
        log_probs += tf.gather(self.penalty, states) if has_states else self.penalty[0]
        is_forbidden = self._mask_short_captions(token_ids, step)
        if no_repeat:
            is_forbidden |= self._mask_repeats(token_ids, step, no_repeat)
        if prefix_length := self.prefix_ids.shape[0]:
            prefix_id = tf.gather(self.prefix_ids, tf.minimum(step, prefix_length - 1))
            is_off_prefix = tf.not_equal(self.canonical_ids, prefix_id)
            is_forbidden = tf.where(step < prefix_length, is_off_prefix, is_forbidden)
        return log_probs + tf.where(is_forbidden, NEGATIVE_INFINITY, 0.0)

    def advance(self, states: tf.Tensor, token_ids: tf.Tensor) -> tf.Tensor:
        """Return the automaton's states after `token_ids`, which has the shape of `states`."""
        return tf.gather_nd(self.transitions, tf.stack([states, token_ids], -1))

    def _mask_short_captions(self, token_ids: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Mask `END` while words are missing, and all but words once they need every step left."""
        word_count = tf.reduce_sum(tf.gather(self.word_counts, token_ids), -1, keepdims=True)
        missing_count = self.min_words - word_count
        needs_word = step + missing_count >= token_ids.shape[-1] - 1
        is_end = tf.range(self.word_counts.shape[0]) == END
        return (missing_count > 0) & (is_end | (needs_word & tf.equal(self.word_counts, 0)))

    def _mask_repeats(self, token_ids: tf.Tensor, step: tf.Tensor, ngram_size: int) -> tf.Tensor:
        """Mask each earlier token whose n − 1 predecessors equal the last n − 1 tokens."""
        max_length, vocabulary_size = token_ids.shape[-1], self.canonical_ids.shape[0]
        token_ids = tf.gather(self.canonical_ids, token_ids)
        padded_ids = tf.pad(token_ids, [(0, 0), (0, 0), (ngram_size, 0)], constant_values=-1)
        is_repeat = (tf.range(max_length) < step) & (token_ids >= RESERVED)
        for offset in range(1, ngram_size):
            recent_ids = tf.gather(padded_ids, step + offset, axis=2)
            is_repeat &= padded_ids[..., offset : offset + max_length] == recent_ids[..., None]
        batch_size, num_sequences, _ = tf.unstack(tf.shape(token_ids))
        row_count = batch_size * num_sequences
        row_indices = tf.reshape(tf.range(row_count), (batch_size, num_sequences, 1))
        repeat_counts = tf.math.unsorted_segment_sum(
            tf.cast(is_repeat, tf.float32),
            row_indices * vocabulary_size + token_ids,
            row_count * vocabulary_size,
        )
        repeat_counts = tf.reshape(repeat_counts, (batch_size, num_sequences, vocabulary_size))
        return tf.gather(repeat_counts, self.canonical_ids, axis=2) > 0


def build_constraints(
    vocabulary: Vocabulary,
    tokenizer: Tokenizer,
    require: Sequence[str] = (),
    ban: Sequence[str] = (),
    prefix: str = "",
    min_words: int = 0,
) -> DecodingConstraints:
    """Create constraints from a user's words, ignoring their case.

    Args:
        vocabulary: The model's vocabulary.
        tokenizer: The model's tokenizer.
        require: Words that every caption contains.
        ban: Words or phrases that no caption contains. They match whole words in scripts with
            spaces, and any run of characters in the others: 最 also bans 最好.
        prefix: The text with which every caption starts.
        min_words: The minimum number of words. Punctuation and contractions are not counted.

    Raises:
        InputError: If a required or prefix word is unknown, or the constraints conflict.
    """
    if len(ban) > MAX_BANNED:
        raise InputError(
            f"`ban` takes at most {MAX_BANNED} words. Received: {len(ban)}.", parameter="ban"
        )
    if min_words < 0:
        raise InputError(
            f"`min_words` must be at least 0. Received: {min_words}.", parameter="min_words"
        )
    index = TokenIndex(vocabulary, tokenizer)
    required_ids = index.encode_words(require)
    if len(required_ids) > MAX_REQUIRED:
        raise InputError(
            f"`require` takes at most {MAX_REQUIRED} words. Received: {len(required_ids)}.",
            parameter="require",
        )
    prefix_ids = index.encode_text(prefix, keep_punctuation=True) if prefix.strip() else []

    transitions = build_ban_automaton(vocabulary.words, tokenizer, ban)
    constraints = DecodingConstraints.create_default(len(vocabulary), len(transitions))._replace(
        required_ids=np.array(required_ids, np.int32),
        prefix_ids=np.array(prefix_ids, np.int32),
        canonical_ids=np.array(index.canonical_ids, np.int32),
        min_words=max(min_words, 1),
    )
    constraints.penalty[:, RESERVED:] = np.where(transitions == REJECTED, NEGATIVE_INFINITY, 0)
    constraints.transitions[:, RESERVED:] = np.maximum(transitions, 0)
    constraints.word_counts[RESERVED:] = list(map(_is_separate_word, index.folded_words))
    _check_bans(constraints, index, prefix)
    return constraints


def _is_separate_word(folded_word: str) -> bool:
    """Return False for punctuation, and for the contracted part of "dog's" or "l'été"."""
    return bool(folded_word) and not is_clitic(folded_word) and not folded_word.endswith("'")


def _check_bans(constraints: DecodingConstraints, index: TokenIndex, prefix: str) -> None:
    """Raise `InputError` if the bans exclude every word, a required word or the prefix."""
    if constraints.penalty[0, constraints.word_counts > 0].all():
        raise InputError("`ban` excludes every word that the model knows.", parameter="ban")
    for token_id in constraints.required_ids:
        if constraints.penalty[0, token_id]:
            word = index.get_text(token_id)
            raise InputError(f"{word!r} is in both `require` and `ban`.", parameter="ban")
    state = 0
    for token_id in constraints.prefix_ids:
        if constraints.penalty[state, token_id]:
            raise InputError(
                f"`prefix` contains a word or phrase in `ban`. Received: {prefix!r}.",
                parameter="prefix",
            )
        state = constraints.transitions[state, token_id]
