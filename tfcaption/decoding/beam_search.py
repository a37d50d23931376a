"""Batched beam search inside the graph. Greedy decoding is a beam of one."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfcaption.decoding.constraints import NEGATIVE_INFINITY, DecodingConstraints
from tfcaption.decoding.ensemble import Ensemble, Hypotheses, normalize_scores, run_decoding_loop
from tfcaption.models.decoder import Tensors
from tfcaption.text import END, PAD, START

FINISHED_PRIORITY = 1e6  # Keeps a finished hypothesis in the beam, ahead of every unfinished one.
UNFINISHED_PENALTY = 1e4  # Ranks an unfinished result after every finished one.


def run_beam_search(
    ensemble: Ensemble,
    constraints: DecodingConstraints,
    beam: int,
    num_steps: int,
    *,
    length_penalty: float = 0.0,
    no_repeat: int = 0,
    bonus: Callable[[tf.Tensor], tf.Tensor] | None = None,
    token_penalty: Callable[[tf.Tensor, Tensors], tf.Tensor] | None = None,
    best_only: bool = False,
) -> Hypotheses:
    """Return the `beam` best captions of at most `num_steps` tokens, `END` included.

    A finished hypothesis keeps its slot and its score. The results are ranked by
    `log p / length ** length_penalty`, finished ones first.

    With n required words there are n + 1 banks of `beam` hypotheses, by how many of those words
    each has (Hokamp and Liu 2017). Only the last bank may finish, and gives the results.

    Args:
        no_repeat: If positive, no n-gram of this length occurs twice.
        bonus: From token ids `(batch_size, n, num_steps)`, a term to add to the final scores.
        token_penalty: From the step and the loop state, a term to subtract from the next token's
            log-probabilities. It counts in the ranking, and not in the returned scores.
        best_only: Without a bonus, stop once no hypothesis can overtake the best finished one.
    """
    required_ids = constraints.required_ids
    num_required = required_ids.shape[0]
    num_banks = num_required + 1
    width = num_banks * beam
    slots = tf.range(width)

    def create_zeros(*trailing_shape: int, dtype: tf.DType = tf.int32) -> tf.Tensor:
        return tf.zeros((ensemble.num_groups, width, *trailing_shape), dtype)

    def list_candidates(log_probs: tf.Tensor, state: Tensors) -> Tensors:
        """Return each hypothesis's best continuations. A finished one continues with `PAD`."""
        totals, size = state["log_probs"][..., None], log_probs.shape[-1]
        if num_required:
            required = tf.gather(log_probs, required_ids, axis=2)
            required = totals + tf.where(state["missing"], required, NEGATIVE_INFINITY)
            missing = tf.cast(state["missing"], tf.float32)
            log_probs += NEGATIVE_INFINITY * missing @ tf.one_hot(required_ids, size)
            is_incomplete = tf.reduce_max(missing, -1, keepdims=True)
            log_probs += NEGATIVE_INFINITY * is_incomplete * tf.one_hot(END, size)
        increments, token_ids = tf.math.top_k(log_probs, min(beam, size))
        finished = state["finished"][..., None]
        is_first = tf.range(increments.shape[-1]) == 0
        totals += tf.where(finished, tf.where(is_first, 0.0, NEGATIVE_INFINITY), increments)
        candidates = {
            "log_probs": totals,
            "priority": totals + FINISHED_PRIORITY * tf.cast(finished, tf.float32),
            "last_ids": tf.where(finished, PAD, token_ids),
            "parents": tf.zeros_like(token_ids) + slots[:, None],
        }
        if not num_required:
            return candidates
        promoted = {  # A required word moves its hypothesis to the next bank.
            "log_probs": required,
            "priority": required,
            "last_ids": create_zeros(num_required) + required_ids,
            "parents": create_zeros(num_required) + slots[:, None],
        }
        return {k: tf.concat([x, tf.roll(promoted[k], beam, 1)], -1) for k, x in candidates.items()}

    def run_step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        log_probs, decoder_states, attention = ensemble.run_step(
            state["decoder"], state["last_ids"]
        )
        if token_penalty:
            penalties = token_penalty(t, state)
            log_probs -= penalties
        log_probs = constraints.apply(
            log_probs, state["constraint"], state["token_ids"], t, no_repeat
        )
        candidates = {
            name: tf.reshape(x, (-1, num_banks, beam * x.shape[-1]))
            for name, x in list_candidates(log_probs, state).items()
        }
        best = tf.math.top_k(candidates.pop("priority"), beam).indices
        selected = {
            name: tf.reshape(tf.gather(x, best, batch_dims=2), (-1, width))
            for name, x in candidates.items()
        }
        last_ids, parents = selected["last_ids"], selected["parents"]
        state = _gather_slots(state | {"decoder": decoder_states}, parents)
        is_current = tf.range(num_steps) == t
        state |= {
            "last_ids": last_ids,
            "log_probs": tf.maximum(selected["log_probs"], NEGATIVE_INFINITY),
            "token_ids": tf.where(is_current, last_ids[..., None], state["token_ids"]),
            "backpointers": tf.where(is_current, parents[..., None], state["backpointers"]),
            "constraint": constraints.advance(state["constraint"], last_ids),
            "finished": state["finished"] | (last_ids == END),
        }
        if token_penalty:
            state["penalty"] += tf.gather(_gather_slots(penalties, parents), last_ids, batch_dims=2)
        if num_required:
            state["missing"] &= last_ids[..., None] != required_ids
        return state, attention

    def should_continue(state: Tensors) -> tf.Tensor:
        """Lower banks count too: a ban may leave the last bank waiting for one of them."""
        log_probs, is_valid = state["log_probs"], state["log_probs"] > NEGATIVE_INFINITY / 2
        is_done = state["finished"] & is_valid
        is_full = tf.reduce_all(is_done[:, -beam:], -1, keepdims=True)
        if best_only and not bonus:  # A total can only fall, and a length only reach `num_steps`.
            scores = normalize_scores(log_probs, state["token_ids"], length_penalty)
            best = tf.reduce_max(tf.where(is_done, scores, NEGATIVE_INFINITY), -1, keepdims=True)
            is_valid &= log_probs / num_steps**length_penalty >= best
        return tf.reduce_any(~state["finished"] & is_valid & ~is_full)

    state = {
        "decoder": ensemble.create_states(width, num_steps),
        "last_ids": create_zeros() + START,
        "log_probs": create_zeros(dtype=tf.float32) + tf.where(slots == 0, 0.0, NEGATIVE_INFINITY),
        "token_ids": create_zeros(num_steps),
        "backpointers": create_zeros(num_steps),  # The slot that each token came from.
        "constraint": create_zeros(),
        "finished": create_zeros(dtype=tf.bool),
    }
    if token_penalty:
        state["penalty"] = create_zeros(dtype=tf.float32)
    if num_required:
        state["missing"] = ~create_zeros(num_required, dtype=tf.bool)
    buffers = ensemble.create_attention_buffers(state["decoder"], state["last_ids"], num_steps)
    state, buffers = run_decoding_loop(should_continue, run_step, state, buffers, num_steps)

    scores = normalize_scores(state["log_probs"], state["token_ids"], length_penalty)
    if bonus:
        by_image = tf.reshape(state["token_ids"], (-1, ensemble.num_variants * width, num_steps))
        scores += tf.reshape(bonus(by_image), (-1, width))
    scores = tf.where(state["log_probs"] > NEGATIVE_INFINITY / 2, scores, NEGATIVE_INFINITY)
    priorities = tf.where(state["finished"], scores, scores - UNFINISHED_PENALTY)[:, -beam:]
    order = tf.math.top_k(priorities, beam).indices + width - beam
    if token_penalty:
        scores += normalize_scores(state["penalty"], state["token_ids"], length_penalty)
    token_ids, backpointers, scores, finished = _gather_slots(
        (state["token_ids"], state["backpointers"], scores, state["finished"]), order
    )
    attention = {name: _follow_backpointers(x, backpointers) for name, x in buffers.items()}
    return ensemble.split_groups(Hypotheses(token_ids, scores, finished, attention))


def _gather_slots(nest: Any, slots: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, slots, batch_dims=1), nest)


def _follow_backpointers(buffer: tf.Tensor, backpointers: tf.Tensor) -> tf.Tensor:
    """Map `(num_steps, num_groups, width, ...)` to `(num_groups, beam, num_steps, ...)`."""
    gathered = tf.gather(buffer, tf.transpose(backpointers, (2, 0, 1)), batch_dims=2)
    return tf.transpose(gathered, (1, 2, 0, *range(3, len(buffer.shape))))
