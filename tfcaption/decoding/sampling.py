"""Random sampling of captions inside the graph."""

import tensorflow as tf
from keras import ops

from tfcaption.decoding.constraints import NEGATIVE_INFINITY, DecodingConstraints
from tfcaption.decoding.ensemble import Ensemble, Hypotheses, normalize_scores, run_decoding_loop
from tfcaption.layers import Noise
from tfcaption.models.decoder import Tensors
from tfcaption.text import END, PAD, START

# Outside this range, float32 would give a banned token a positive probability.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-6, 1e6


def sample_captions(
    ensemble: Ensemble,
    constraints: DecodingConstraints,
    num_samples: int,
    num_steps: int,
    noise: Noise,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    length_penalty: float = 0.0,
    no_repeat: int = 0,
) -> Hypotheses:
    """Return `num_samples` independent captions, unsorted, scored as beam search scores them."""
    temperature = min(max(temperature, MIN_TEMPERATURE), MAX_TEMPERATURE)

    def run_step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        log_probs, decoder_states, attention = ensemble.run_step(
            state["decoder"], state["last_ids"]
        )
        log_probs = constraints.apply(
            log_probs, state["constraint"], state["token_ids"], t, no_repeat
        )
        logits = (log_probs - tf.reduce_max(log_probs, -1, keepdims=True)) / temperature
        sampled_ids = noise.fold_in(t).draw_categorical(truncate_logits(logits, top_k, top_p))
        last_ids = tf.where(state["finished"], PAD, sampled_ids)
        increments = tf.where(last_ids == PAD, 0.0, tf.gather(log_probs, last_ids, batch_dims=2))
        is_current = tf.range(num_steps) == t
        return {
            "decoder": decoder_states,
            "last_ids": last_ids,
            "token_ids": tf.where(is_current, last_ids[..., None], state["token_ids"]),
            "constraint": constraints.advance(state["constraint"], last_ids),
            "finished": state["finished"] | (last_ids == END),
            "log_probs": state["log_probs"] + increments,
        }, attention

    zeros = tf.zeros((ensemble.num_groups, num_samples), tf.int32)
    state = {
        "decoder": ensemble.create_states(num_samples, num_steps),
        "last_ids": zeros + START,
        "token_ids": tf.zeros((ensemble.num_groups, num_samples, num_steps), tf.int32),
        "constraint": zeros,
        "finished": zeros > 0,
        "log_probs": tf.cast(zeros, tf.float32),
    }
    buffers = ensemble.create_attention_buffers(state["decoder"], zeros, num_steps)
    state, buffers = run_decoding_loop(
        lambda state: ~tf.reduce_all(state["finished"]), run_step, state, buffers, num_steps
    )
    scores = normalize_scores(state["log_probs"], state["token_ids"], length_penalty)
    attention = {name: ops.moveaxis(buffer, 0, 2) for name, buffer in buffers.items()}
    return ensemble.split_groups(
        Hypotheses(state["token_ids"], scores, state["finished"], attention)
    )


def truncate_logits(logits: tf.Tensor, top_k: int = 0, top_p: float = 1.0) -> tf.Tensor:
    """Keep the `top_k` largest logits, and of those the fewest with the probability `top_p`."""
    if not top_k and top_p >= 1:
        return logits
    largest = tf.math.top_k(logits, min(top_k or logits.shape[-1], logits.shape[-1])).values
    is_kept = tf.cumsum(tf.nn.softmax(largest), -1, exclusive=True) < top_p
    threshold = tf.reduce_min(tf.where(is_kept, largest, -NEGATIVE_INFINITY), -1, keepdims=True)
    return tf.where(logits >= threshold, logits, NEGATIVE_INFINITY)
