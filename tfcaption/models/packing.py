"""Captions as a padded block and as one packed list of tokens.

Only the recurrence runs on the padded `(num_steps, batch_size, num_sequences)` block. Logits are
computed for the real tokens alone, and embeddings once for each distinct token.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras import ops

from tfcaption.text import PAD, START


class Capacity(NamedTuple):
    """Fixed sizes of the packed arrays, so that XLA does not recompile for every batch."""

    num_tokens: int
    num_distinct: int


class PackedCaptions(NamedTuple):
    """Captions, and the mapping between their padded block and their packed tokens.

    Attributes:
        targets: The block of token ids to predict, padded with `PAD`.
        block_indices: `(num_tokens,)`, each packed token's index in the flat block; -1 if unused.
        packed_indices: A block of each token's index among the packed ones; -1 for padding.
        distinct_ids: `(num_distinct,)`, the input token ids, each once.
        input_indices: `(num_tokens,)`, each packed token's input, as an index into `distinct_ids`.
    """

    targets: Any
    block_indices: Any
    packed_indices: Any
    distinct_ids: Any
    input_indices: Any

    @classmethod
    def from_inputs(cls, token_ids: tf.Tensor) -> PackedCaptions:
        """Pack every position of the decoder inputs `(batch_size, length)`. `targets` is unused."""
        block = tf.transpose(tf.cast(token_ids, tf.int32))[..., None]
        indices = tf.range(tf.size(block))
        packed_indices = ops.reshape(indices, ops.shape(block))
        return cls(block, indices, packed_indices, tf.reshape(block, [-1]), indices)

    def pack(self, block: tf.Tensor) -> tf.Tensor:
        return _gather_rows(tf.reshape(block, [-1, *block.shape[3:]]), self.block_indices)

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        rows = _gather_rows(packed, tf.reshape(self.packed_indices, [-1]))
        return ops.reshape(rows, (*ops.shape(self.packed_indices), *packed.shape[1:]))

    def get_input_ids(self) -> tf.Tensor:
        """Return the block of input token ids: `START` and then the previous token, or `PAD`."""
        return self.unpack(tf.gather(self.distinct_ids, self.input_indices))

    def replace_inputs(self, token_ids: tf.Tensor) -> PackedCaptions:
        """Keep the targets, and feed `START` followed by the block `token_ids` instead of them."""
        ids = self.pack(tf.concat([tf.ones_like(token_ids[:1]) * START, token_ids[:-1]], 0))
        return self._replace(distinct_ids=ids, input_indices=tf.range(tf.size(ids)))


def _gather_rows(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Return `x[indices]`, with zeros for -1."""
    is_valid = tf.reshape(indices >= 0, [-1] + [1] * (len(x.shape) - 1))
    return tf.where(is_valid, tf.gather(x, tf.maximum(indices, 0)), tf.zeros((), x.dtype))


def pack_captions(token_ids: np.ndarray, capacity: Capacity | None = None) -> PackedCaptions:
    """Pack target ids of shape `(batch_size, num_sequences, num_steps)`."""
    targets = np.ascontiguousarray(token_ids.transpose(2, 0, 1), np.int32)
    block_indices = np.flatnonzero(targets != PAD)
    inputs = np.concatenate([np.full_like(targets[:1], START), targets[:-1]]).ravel()
    distinct_ids, input_indices = np.unique(inputs[block_indices], return_inverse=True)
    num_tokens, num_distinct = capacity or (len(block_indices), len(distinct_ids))
    packed_indices = np.full(targets.size, -1, np.int32)
    packed_indices[block_indices] = np.arange(len(block_indices))

    def pad_array(x: np.ndarray, size: int, value: int = 0) -> np.ndarray:
        return np.pad(x.astype(np.int32), (0, size - len(x)), constant_values=value)

    return PackedCaptions(
        targets,
        pad_array(block_indices, num_tokens, -1),
        packed_indices.reshape(targets.shape),
        pad_array(distinct_ids, num_distinct),
        pad_array(input_indices, num_tokens),
    )
