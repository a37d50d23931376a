"""Self-critical sequence training (Rennie et al. 2017), with the samples' mean as the baseline."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfcaption.decoding.adapters import create_adapter
from tfcaption.decoding.constraints import DecodingConstraints
from tfcaption.decoding.ensemble import Ensemble
from tfcaption.decoding.sampling import sample_captions
from tfcaption.evaluation import CiderReward
from tfcaption.layers import Noise
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.corpus import Corpus
from tfcaption.models.packing import Capacity, pack_captions
from tfcaption.runtime.compilation import create_function, supports_xla
from tfcaption.text import END, PAD, Vocabulary

NUM_CAPACITIES = 8  # Each costs a compilation.


class SelfCriticalSampler:
    """Replaces a shard's captions with the model's own samples, weighted by their advantage.

    The reward is CIDEr-D against the training references, over tokens. Punctuation and the end
    token count as words in both, so a caption gains nothing by stopping on "with a".
    """

    def __init__(self, bundle: ModelBundle, corpus: Corpus) -> None:
        self.bundle = bundle
        vocabulary = corpus.vocabulary.extend(Vocabulary.build(corpus.captions, 1))
        self.reward = CiderReward(
            [[[*vocabulary.encode(x), END] for x in captions or [[]]] for captions in corpus.tokens]
        )
        jit_compile = supports_xla(bundle.encoder, bundle.decoder)
        self._sample = create_function(self._sample_ids, jit_compile=jit_compile)

    def _sample_ids(self, features: Mapping[str, tf.Tensor], seed: tf.Tensor) -> tf.Tensor:
        bundle, recipe = self.bundle, self.bundle.recipe
        adapter = create_adapter(bundle.decoder, len(bundle.vocabulary))
        ensemble = Ensemble([adapter], [bundle.encoder(features)])
        samples = sample_captions(
            ensemble,
            DecodingConstraints.create_default(len(bundle.vocabulary)),
            recipe.self_critical_samples // ensemble.num_variants,
            recipe.max_words,
            Noise(seed),
        )
        return tf.reshape(samples.token_ids, (-1, recipe.self_critical_samples, recipe.max_words))

    def __call__(self, shard: Mapping[str, Any], seed: tuple[int, int]) -> dict[str, Any]:
        is_real = shard["weights"].numpy() > 0
        samples = self._sample(shard["features"], tf.constant(seed)).numpy() * is_real[..., None]
        batch_size, num_samples, num_steps = samples.shape
        images = np.repeat(shard["images"], num_samples)
        rewards = self.reward(images, samples.reshape(-1, num_steps)).reshape(batch_size, -1)
        unit = math.ceil(samples.size / NUM_CAPACITIES)
        size = unit * max(1, math.ceil(np.count_nonzero(samples != PAD) / unit))
        capacity = Capacity(size, size // 2 if len(np.unique(samples)) < size // 2 else size)
        return dict(shard) | {
            "captions": tf.nest.map_structure(tf.constant, pack_captions(samples, capacity)),
            "weights": tf.constant(compute_advantages(rewards), tf.float32),
        }


def compute_advantages(rewards: np.ndarray) -> np.ndarray:
    """Subtract from each reward `(batch_size, num_samples)` the mean of the image's other ones."""
    num_samples = rewards.shape[1]
    return (rewards - rewards.mean(1, keepdims=True)) * num_samples / (num_samples - 1)
