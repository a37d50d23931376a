"""The loss of one batch."""

import tensorflow as tf

from tfcaption.decoding.adapters import SequenceAdapter
from tfcaption.decoding.constraints import DecodingConstraints
from tfcaption.layers import Noise
from tfcaption.models.decoder import Tensors
from tfcaption.models.packing import PackedCaptions
from tfcaption.models.teacher_forcing import sum_losses
from tfcaption.text import PAD


def compute_losses(
    adapter: SequenceAdapter,
    inputs: Tensors,
    captions: PackedCaptions,
    weights: tf.Tensor,
    *,
    label_smoothing: float = 0.0,
    is_sampled: bool = False,
) -> Tensors:
    """Return sums over the batch, so that replicas can add theirs before any division.

    Args:
        weights: Each caption's weight, `(batch_size, num_sequences)`: 1, or its advantage.
        is_sampled: Whether the model sampled the captions. They are then scored as they were
            sampled: with `training=False`, and among the tokens that can be generated, or the model
            would lower every long sample by moving probability to the others. `extra_losses`, which
            is scaled for cross-entropy, is left out.

    Returns:
        `loss`, `cross_entropy`, `num_tokens` and `num_captions`. Keras's `layer.losses` are
        included in `loss` once for each token, since it is later divided by their number.
    """
    logits, attention = adapter.run_teacher_forcing(inputs, captions, training=not is_sampled)
    if is_sampled:
        logits += DecodingConstraints.create_default(adapter.vocabulary_size).penalty[0]
    log_probs = tf.nn.log_softmax(logits)
    target_log_probs = tf.gather(log_probs, captions.pack(captions.targets), batch_dims=1)
    log_likelihood, uniform_log_likelihood = (
        tf.reduce_sum(captions.unpack(x), 0)
        for x in (target_log_probs, tf.reduce_mean(log_probs, -1))
    )
    objective = log_likelihood
    if label_smoothing:
        objective += label_smoothing * (uniform_log_likelihood - log_likelihood)
    mask = tf.cast(captions.targets != PAD, tf.float32)
    extra = 0 if is_sampled else adapter.compute_extra_losses(attention, mask, log_likelihood)
    layer_losses = sum_losses(adapter.decoder.losses)
    num_tokens = tf.reduce_sum(mask)
    return {
        "loss": tf.reduce_sum(mask[0] * (extra - weights * objective)) + num_tokens * layer_losses,
        "cross_entropy": -tf.reduce_sum(log_likelihood),
        "num_tokens": num_tokens,
        "num_captions": tf.reduce_sum(mask[0]),
    }


def apply_scheduled_sampling(
    adapter: SequenceAdapter,
    inputs: Tensors,
    captions: PackedCaptions,
    rate: tf.Tensor,
    noise: Noise,
) -> PackedCaptions:
    """Replace a fraction `rate` of the input tokens by the model's own samples.

    The samples come from a first, teacher-forced pass (Duckworth et al. 2019).
    """
    logits, _ = adapter.run_teacher_forcing(inputs, captions, training=True)
    sampled_ids = captions.unpack(noise.draw_categorical(tf.stop_gradient(logits)))
    is_replaced = noise.draw_uniform(tf.shape(captions.targets)) < rate
    return captions.replace_inputs(tf.where(is_replaced, sampled_ids, captions.targets))
