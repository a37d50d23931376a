"""One or more decoders as a function from the tokens so far to the next token's distribution."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfcaption.decoding.adapters import SequenceAdapter
from tfcaption.layers._kernels import barrier
from tfcaption.models.decoder import Tensors
from tfcaption.models.teacher_forcing import get_condition
from tfcaption.text import PAD


class Hypotheses(NamedTuple):
    """Decoded captions, with the leading axes `(batch_size, num_variants, num_hypotheses)`.

    Attributes:
        token_ids: `(..., num_steps)`. `PAD` follows `END`.
        scores: The log-probability divided by `length ** length_penalty`.
        finished: Whether `END` was generated.
        attention: By name, `(..., num_steps, ...)`. It is undefined after `END`.
    """

    token_ids: Any
    scores: Any
    finished: Any
    attention: Tensors


class Ensemble:
    """Steps several hypotheses for each variant (encoder condition) of each image.

    A search sees `(num_groups, width, ...)`, where a group is one variant of one image. The
    decoders see `(batch_size, num_sequences, ...)`, so that an image's hypotheses share its memory.
    The members' probabilities are averaged, and the attention is the first member's.

    Args:
        adapters: One for each member.
        inputs: Each member's encoder outputs.
        tables: Optionally, each member's `embed_vocabulary()`.
    """

    def __init__(
        self,
        adapters: Sequence[SequenceAdapter],
        inputs: Sequence[Tensors],
        tables: Sequence[Any] = (),
    ) -> None:
        self.adapters = adapters
        self.tables = tables or [()] * len(adapters)
        self.memories = [x.prepare_memory(y) for x, y in zip(adapters, inputs, strict=True)]
        self.conditions = list(map(get_condition, inputs, self.memories, strict=True))
        self.batch_size = tf.shape(self.conditions[0])[0]
        self.num_variants = max(condition.shape[1] for condition in self.conditions)
        self.num_groups = self.batch_size * self.num_variants
        self.vocabulary_size = adapters[0].vocabulary_size

    def create_states(self, width: int, num_steps: int) -> list[Tensors]:
        states, num_sequences = [], self.num_variants * width
        for adapter, memory, x in zip(self.adapters, self.memories, self.conditions, strict=True):
            repeated = tf.tile(x[:, :, None], (1, 1, num_sequences // x.shape[1], 1))
            condition = tf.reshape(repeated, (-1, num_sequences, x.shape[2]))
            states.append(adapter.create_state(memory, condition, num_steps))
        return _regroup_nest(states, width)

    def run_step(
        self, states: list[Tensors], token_ids: tf.Tensor
    ) -> tuple[tf.Tensor, list[Tensors], Tensors]:
        """Return log-probabilities `(num_groups, width, vocabulary_size)`, states and attention."""
        width = token_ids.shape[1]
        states, token_ids = _regroup_nest((states, token_ids), self.num_variants * width)
        members = zip(self.adapters, self.memories, states, self.tables, strict=True)
        results = [
            x.run_step(memory, state, token_ids, table) for x, memory, state, table in members
        ]
        log_probs = [tf.nn.log_softmax(barrier.prevent_fusion(logits)) for logits, _, _ in results]
        mean = log_probs[0]
        if len(log_probs) > 1:
            mean = tf.reduce_logsumexp(log_probs, 0) - tf.math.log(float(len(log_probs)))
        return _regroup_nest((mean, [state for _, state, _ in results], results[0][2]), width)

    def create_attention_buffers(
        self, states: list[Tensors], token_ids: tf.Tensor, num_steps: int
    ) -> Tensors:
        """Return zeros `(num_steps, num_groups, width, ...)` for each kind of attention."""
        attention = self.run_step(states, token_ids)[2]  # Only for its shapes: a graph prunes it.
        return {
            name: tf.zeros((num_steps, self.num_groups, *x.shape[1:]), x.dtype)
            for name, x in attention.items()
        }

    def split_groups(self, hypotheses: Hypotheses) -> Hypotheses:
        """Reshape `(num_groups, ...)` to `(batch_size, num_variants, ...)`."""
        return tf.nest.map_structure(
            lambda x: tf.reshape(x, (-1, self.num_variants, *x.shape[1:])), hypotheses
        )


def run_decoding_loop(
    should_continue: Callable, run_step: Callable, state: Tensors, buffers: Tensors, num_steps: int
) -> tuple[Tensors, Tensors]:
    """Run `state, attention = run_step(t, state)` while `should_continue(state)`.

    Returns:
        The last state, and `buffers` with each step's attention written to them.
    """

    def run_iteration(t: tf.Tensor, state: Tensors, buffers: Tensors) -> tuple:
        state, attention = run_step(t, state)
        buffers = {
            name: tf.tensor_scatter_nd_update(buffer, [[t]], attention[name][None])
            for name, buffer in buffers.items()
        }
        return t + 1, state, buffers

    shapes = (
        tf.TensorShape(()),
        tf.nest.map_structure(lambda x: tf.TensorShape((None, *x.shape[1:])), state),
        {name: tf.TensorShape((num_steps, None, *x.shape[2:])) for name, x in buffers.items()},
    )
    return tf.while_loop(
        lambda t, state, _: should_continue(state),
        run_iteration,
        (tf.constant(0), state, buffers),
        shapes,
        maximum_iterations=num_steps,
    )[1:]


def normalize_scores(
    log_probs: tf.Tensor, token_ids: tf.Tensor, length_penalty: float
) -> tf.Tensor:
    """Return `log_probs / length ** length_penalty`, where the length includes `END`."""
    lengths = tf.reduce_sum(tf.cast(token_ids != PAD, tf.float32), -1)
    return log_probs / tf.maximum(lengths, 1) ** length_penalty


def _regroup_nest(nest: Any, size: int) -> Any:
    return tf.nest.map_structure(lambda x: tf.reshape(x, (-1, size, *x.shape[2:])), nest)
