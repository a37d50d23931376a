"""Stateless randomness for training and sampling."""

import tensorflow as tf

# The odd multipliers and right shifts of an integer hash.
HASH_ROUNDS = ((0x9E3779B1, 16), (0x85EBCA6B, 13), (0xC2B2AE35, 16))


class Noise:
    """A source of random draws that are a function of `seed` and of their order.

    A resumed run therefore draws what an uninterrupted run would.

    Args:
        seed: An integer tensor of shape `(2,)`. Without it the object is false, which means
            inference, and `dropout` is the identity.
    """

    def __init__(self, seed: tf.Tensor | None = None) -> None:
        self._seed = seed
        self._num_draws = 0

    def __bool__(self) -> bool:
        return self._seed is not None

    def draw_seed(self) -> tf.Tensor:
        """Return a new seed for a `tf.random.stateless_*` op."""
        self._num_draws += 1
        return tf.random.experimental.stateless_fold_in(self._seed, self._num_draws)

    def fold_in(self, step: tf.Tensor) -> Noise:
        """Return the noise for one iteration of a loop whose body is traced once."""
        if not self:
            return self
        return Noise(tf.random.experimental.stateless_fold_in(self.draw_seed(), step))

    def draw_uniform(self, shape: tf.Tensor) -> tf.Tensor:
        """Return float32 values in `[0, 1)`."""
        return tf.random.stateless_uniform(shape, self.draw_seed())

    def draw_categorical(self, logits: tf.Tensor) -> tf.Tensor:
        """Return indices into the last axis, drawn with the probabilities `softmax(logits)`."""
        cumulative = tf.cumsum(tf.nn.softmax(logits), -1)
        threshold = (1 - self.draw_uniform(tf.shape(logits[..., :1]))) * cumulative[..., -1:]
        return tf.reduce_sum(tf.cast(cumulative < threshold, tf.int32), -1)

    def dropout(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """Apply dropout. The mask hashes each element's index: XLA's generators are slower."""
        if not (self and rate):
            return x
        key = tf.cast(self.draw_seed(), tf.uint32)
        bits = tf.cast(tf.reshape(tf.range(tf.size(x)), tf.shape(x)), tf.uint32) + key[0]
        for multiplier, shift in HASH_ROUNDS:
            bits = tf.bitwise.bitwise_xor(bits * multiplier, key[1])
            bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift))
        return tf.where(bits >= int(rate * 2**32), x * (1 / (1 - rate)), 0.0)
