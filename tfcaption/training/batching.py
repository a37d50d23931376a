"""The training split as batches. A batch depends only on the seed, the epoch and its index."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.features.extraction import Features
from tfcaption.models.corpus import Corpus, TokenizedCaptions
from tfcaption.models.encoder import TrainingInputs
from tfcaption.models.packing import Capacity, pack_captions
from tfcaption.recipes import MAX_WORDS
from tfcaption.text import END, PAD
from tfcaption.utils.arrays import pad_sequences

MAX_SEQUENCES = 8
MAX_BUCKETS = 4
MIN_BATCHES_PER_BUCKET = 80  # Each bucket costs a compilation.
OUTLIER_FRACTION = 0.05  # Of the batches of a large set: those with the longest captions.


def group_captions(tokens: TokenizedCaptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the image index and the caption indices of each group of one image's captions.

    A group's size is the median caption count. -1 pads a smaller group, and an image with more
    captions has several groups.
    """
    counts = [len(captions) for captions in tokens]
    size = int(np.clip(math.ceil(np.median(counts)), 1, MAX_SEQUENCES))
    images, groups, offset = [], [], 0
    for image, count in enumerate(counts):
        for start in range(0, count, size):
            images.append(image)
            groups.append([offset + i if i < count else -1 for i in range(start, start + size)])
        offset += count
    return np.array(images), np.array(groups)


class BatchSampler:
    """Shuffled batches of `batch_size` images with their captions, in a shard for each replica.

    Images are bucketed by their longest caption. Each bucket has one shape, so XLA compiles a few
    programs, and none has much padding. Every caption ends with `END`, and is whole unless it has
    more than `MAX_WORDS` tokens.
    """

    def __init__(
        self,
        corpus: Corpus,
        training_inputs: TrainingInputs,
        batch_size: int,
        seed: int,
        num_replicas: int = 1,
    ) -> None:
        self.training_inputs = training_inputs
        self.reads_features = not corpus.sentences  # A sentence has no cached image features.
        self.batch_size = batch_size
        self.seed = seed
        self.input_error: InputError | None = None  # tf.data turns it into an `OpError`.
        self.num_replicas = num_replicas
        self.shard_size = math.ceil(batch_size / num_replicas)
        encoded = [
            [*corpus.token_index.encode_tokens(x[: MAX_WORDS - 1]), END] for x in corpus.captions
        ]
        # The caption index -1 and the group index -1 find a last row of padding.
        self.token_ids = pad_sequences([*encoded, []], max(map(len, encoded)))
        real_ids = self.token_ids[self.token_ids != PAD]
        self.token_counts = np.bincount(real_ids, minlength=len(corpus.vocabulary))
        images, groups = group_captions(corpus.tokens)
        self.num_batches = math.ceil(len(groups) / batch_size)
        self.images = np.append(images, 0)
        self.groups = np.vstack([groups, np.full_like(groups[0], -1)])
        self.lengths = (self.token_ids != PAD).sum(1)[self.groups]
        order = np.argsort(self.lengths[:-1].max(1), kind="stable")
        buckets = np.split(order, [batch_size * x for x in self._list_bucket_boundaries()])
        self.buckets = [bucket for bucket in buckets if len(bucket)]

    def _list_bucket_boundaries(self) -> list[int]:
        count = int(np.clip(self.num_batches // MIN_BATCHES_PER_BUCKET, 1, MAX_BUCKETS))
        if count == 1:
            return []
        num_regular = round(self.num_batches * (1 - OUTLIER_FRACTION))
        return [num_regular * index // count for index in range(1, count + 1)]

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        """Return each bucket's group indices, `(num_batches, num_replicas, shard_size)`."""
        generator, plans = np.random.default_rng([self.seed, epoch]), []
        for bucket in self.buckets:
            padding = [-1] * (-len(bucket) % self.batch_size)
            shuffled = np.append(generator.permutation(bucket), padding).astype(int)
            batches: np.ndarray = shuffled.reshape(-1, self.batch_size)
            if len(self.buckets) > 1 or len(batches) >= MIN_BATCHES_PER_BUCKET:
                batches = self._balance_batches(batches, generator)
            num_unused = self.shard_size * self.num_replicas - self.batch_size
            batches = np.pad(batches, [(0, 0), (0, num_unused)], constant_values=-1)
            plans.append(batches.reshape(-1, self.num_replicas, self.shard_size))
        return plans

    def _balance_batches(self, batches: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Give each batch one group from each quantile of token counts.

        Every batch is padded to the largest, which would otherwise be a tenth above the mean.
        """
        groups = batches.ravel()
        order = np.argsort(self.lengths[groups].sum(1), kind="stable")
        quantiles = groups[order].reshape(self.batch_size, -1)
        return generator.permuted(generator.permuted(quantiles, axis=1).T, axis=1)

    def compute_capacities(self, epochs: Sequence[int]) -> list[Capacity]:
        """Return, for each bucket, the packed sizes that fit every shard in `epochs`."""

        def measure_plan(plan: np.ndarray) -> tuple[int, int]:
            num_shards = len(plan) * self.num_replicas
            ids = np.sort(self.token_ids[self.groups[plan]].reshape(num_shards, -1))
            return (ids != PAD).sum(1).max(), (np.diff(ids) > 0).sum(1).max() + 2

        sizes = np.max([list(map(measure_plan, self._plan_epoch(epoch))) for epoch in epochs], 0)
        return [Capacity(*(16 * math.ceil(size / 16) for size in pair)) for pair in sizes]

    def create_dataset(
        self,
        features: Features,
        epoch: int,
        capacities: Sequence[Capacity],
        start: int = 0,
        replica_ids: Sequence[int] = (0,),
        num_sequences: int | None = None,
    ) -> tf.data.Dataset:
        """Return the batches from the index `start` on, each a tuple of the replicas' shards.

        Args:
            num_sequences: If given, each image gets that many, by cycling through its captions.
        """
        plans = self._plan_epoch(epoch)
        batches = [(bucket, batch) for bucket, plan in enumerate(plans) for batch in plan]
        order = np.random.default_rng([self.seed, epoch, 1]).permutation(len(batches))
        num_steps = [self.lengths[bucket].max() for bucket in self.buckets]

        def load_batch(index: int) -> tuple[dict[str, Any], ...]:
            bucket, groups = batches[order[index]]
            images, captions = self.images[groups.ravel()], self.groups[groups.ravel()]
            if num_sequences is not None:
                counts = np.maximum((captions >= 0).sum(1, keepdims=True), 1)
                captions = np.take_along_axis(captions, np.arange(num_sequences) % counts, 1)
            generator = np.random.default_rng([self.seed, epoch, 2, index])
            inputs = self.training_inputs(images, captions, generator)
            capacity = None if num_sequences else capacities[bucket]

            def load_shard(replica_id: int) -> dict[str, Any]:
                shard = slice(replica_id * self.shard_size, (replica_id + 1) * self.shard_size)
                token_ids = self.token_ids[captions[shard], : num_steps[bucket]]
                cached = features.read_batch(images[shard]) if self.reads_features else {}
                return {
                    "images": images[shard],
                    "features": cached | {name: x[shard] for name, x in inputs.items()},
                    "captions": pack_captions(token_ids, capacity),
                    "weights": np.float32(captions[shard] >= 0),
                }

            return tuple(map(load_shard, replica_ids))

        def generate_batches() -> Iterator[tuple[dict[str, Any], ...]]:
            try:
                yield from map(load_batch, range(start, self.num_batches))
            except InputError as error:
                self.input_error = error
                raise

        signature = tf.nest.map_structure(
            lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), load_batch(0)
        )
        # There is nothing to tune, and with autotuning a long epoch can stall at its end.
        options = tf.data.Options()
        options.autotune.enabled = False
        dataset = tf.data.Dataset.from_generator(generate_batches, output_signature=signature)
        return dataset.prefetch(2).with_options(options)
