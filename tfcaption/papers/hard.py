"""Xu et al. 2015, *Show, Attend and Tell*: stochastic, hard attention."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfcaption.layers import Noise
from tfcaption.layers._kernels import barrier
from tfcaption.models.decoder import Tensors
from tfcaption.papers.paper import Paper
from tfcaption.papers.soft import SoftDecoder

MIN_PROBABILITY = 1e-30  # Keeps the logarithm and its gradient finite.


@keras.saving.register_keras_serializable("tfcaption")
class HardDecoder(SoftDecoder):
    """Samples one region for each token, has no gate, and learns the attention by REINFORCE.

        ∂L/∂W ≈ ∂ log p(y|s) + λ_r (R − b) ∂ log p(s) + λ_e ∂H[s]        b ← 0.9 b + 0.1 R

    Args:
        reinforce: λ_r.
        entropy: λ_e.
        expectation_rate: The fraction of training images that use α instead of a sample.
        reward: R is `log p(y|s)`, as its "mean" over the tokens or its "sum".
        decode_with: "argmax" or "expectation". Decoding is deterministic.
    """

    uses_hard_attention = True

    def __init__(
        self,
        vocabulary_size: int,
        reinforce: float = 0.1,
        entropy: float = 0.002,
        expectation_rate: float = 0.5,
        reward: str = "mean",
        decode_with: str = "argmax",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, **kwargs)
        self.reinforce = reinforce
        self.entropy = entropy
        self.expectation_rate = expectation_rate
        self.reward = reward
        self.decode_with = decode_with
        self.baseline = self.add_weight((), "zeros", trainable=False, name="baseline")

    def prepare(self, inputs: Tensors, noise: Noise) -> Tensors:
        memory = super().prepare(inputs, noise)
        if noise:
            draws = noise.draw_uniform((tf.shape(memory["mean"])[0], 1, 1))
            memory["is_sampled"] = ops.cast(draws >= self.expectation_rate, "float32")
        return memory

    def compute_context(
        self, memory: Tensors, h: tf.Tensor, noise: Noise
    ) -> tuple[tf.Tensor, Tensors]:
        _, alpha = self.attend_to_regions(memory, h)
        if not noise:
            # `ops.argmax` reads sign bits with an op that LiteRT does not have.
            one_hot = tf.one_hot(tf.argmax(alpha, -1, tf.int32), alpha.shape[-1])
            weights = one_hot if self.decode_with == "argmax" else alpha
            return weights @ memory["values"], {"attention": alpha}
        is_sampled, log_alpha = memory["is_sampled"], ops.log(ops.maximum(alpha, MIN_PROBABILITY))
        one_hot = tf.one_hot(noise.draw_categorical(log_alpha), alpha.shape[-1])
        weights = is_sampled * one_hot + (1 - is_sampled) * alpha
        return barrier.prevent_fusion(weights) @ memory["values"], {
            "attention": alpha,
            "log_probability": ops.sum(is_sampled * one_hot * log_alpha, axis=-1),
            "entropy": -ops.sum(is_sampled * alpha * log_alpha, axis=-1),
        }

    def compute_reward(self, mask: tf.Tensor, log_likelihood: tf.Tensor) -> tf.Tensor:
        """Return per-sequence rewards, shape `(batch_size, num_sequences)`."""
        lengths = ops.maximum(ops.sum(mask, axis=0), 1)
        return log_likelihood / lengths if self.reward == "mean" else log_likelihood

    def update_baseline(self, rewards: tf.Tensor, is_real: tf.Tensor) -> None:
        mean = ops.sum(rewards * is_real) / ops.maximum(ops.sum(is_real), 1)
        self.baseline.assign(0.9 * self.baseline.value + 0.1 * mean)

    def extra_losses(
        self, attention: Tensors, mask: tf.Tensor, log_likelihood: tf.Tensor
    ) -> tf.Tensor:
        rewards = ops.stop_gradient(self.compute_reward(mask, log_likelihood))
        advantages = rewards - self.baseline.value
        self.update_baseline(rewards, mask[0])
        log_probability = ops.sum(attention["log_probability"] * mask, axis=0)
        entropy = ops.sum(attention["entropy"] * mask, axis=0)
        return -self.reinforce * advantages * log_probability - self.entropy * entropy


PAPER = Paper(HardDecoder)
