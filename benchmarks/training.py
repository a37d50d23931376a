"""Captions a second through the real cache, batches and training step."""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean, median
from typing import Any

import tensorflow as tf

import tfcaption
from benchmarks import arithmetic, generated
from tfcaption.models.corpus import Corpus, tokenize_examples
from tfcaption.recipes import Recipe
from tfcaption.text import Tokenizer, Vocabulary
from tfcaption.training.batching import BatchSampler
from tfcaption.training.settings import resolve_recipe
from tfcaption.training.stages import list_stages
from tfcaption.training.train_step import TrainStep

NUM_TIMED_BATCHES = 4  # From each length bucket.


def measure_on_data(recipe: Recipe, shape: tuple[int, int], source: str) -> dict[str, Any]:
    """Time training on a data set's captions."""
    return _measure_training(recipe, shape, tfcaption.load_dataset(source))


def measure_at_scale(
    recipe: Recipe, shape: tuple[int, int], num_images: int, num_words: int
) -> dict[str, Any]:
    """Time training on generated captions, with a vocabulary of exactly `num_words`."""
    vocabulary = generated.generate_vocabulary(num_words)
    examples = generated.generate_examples(num_images, vocabulary)
    data = tfcaption.Dataset({"train": examples}, language="en")
    return _measure_training(recipe, shape, data, vocabulary)


@contextmanager
def prepare_training(
    recipe: Recipe,
    shape: tuple[int, int],
    data: tfcaption.Dataset,
    vocabulary: Vocabulary | None = None,
) -> Iterator[tuple[TrainStep, BatchSampler, tf.data.Dataset]]:
    """Yield a step and its batches. Captions are tokenized and truncated as in the baseline."""
    examples, tokenizer = data.splits["train"], Tokenizer(data.language)
    tokens = tokenize_examples(examples, tokenizer)
    recipe = resolve_recipe(recipe, data, tokens)
    vocabulary = vocabulary or Vocabulary.build([x for xs in tokens for x in xs], recipe.min_count)
    tokens = [[caption[: recipe.max_words - 1] for caption in captions] for captions in tokens]
    corpus = Corpus(examples, tokens, tokenizer, vocabulary)
    with generated.generate_features(recipe, *shape, len(examples)) as (encoder, features):
        state, training_inputs = encoder.fit(corpus, features)
        encoder.load_state(state)
        sampler = BatchSampler(corpus, training_inputs, recipe.batch_images, recipe.seed)
        bundle = generated.create_bundle(recipe, vocabulary, encoder)
        bundle.decoder.initialize_output_bias(sampler.token_counts)
        num_steps = recipe.epochs * sampler.num_batches
        step = TrainStep(bundle, list_stages(recipe)[0], num_steps, tf.distribute.get_strategy())
        capacities = sampler.compute_capacities(range(recipe.epochs))
        yield step, sampler, sampler.create_dataset(features, 0, capacities)


def _measure_training(*arguments: Any) -> dict[str, Any]:
    with prepare_training(*arguments) as (step, sampler, dataset):
        rate = _measure_rate(step, sampler, dataset)
        [shard] = next(iter(dataset))
    bundle, peak_memory = step.bundle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mean_length = sampler.lengths.sum() / (sampler.lengths > 0).sum()
    return {
        "rate": rate,
        "precision": bundle.recipe.precision,
        "num_words": len(bundle.vocabulary.words),
        "memory": peak_memory * (1 if sys.platform == "darwin" else 1024),
        "flops": arithmetic.count_caption_flops(
            bundle, shard["features"], sampler.groups.shape[1], mean_length
        ),
        "peak": arithmetic.measure_peak_flops(bundle.recipe.precision),
    }


def _measure_rate(step: TrainStep, sampler: BatchSampler, dataset: tf.data.Dataset) -> float:
    """Train in the epoch's order until each bucket, known by its shape, has been timed enough.

    Waiting for input counts. Each bucket's first batch, which compiles it, is left out, and the
    buckets are weighted by their share of the epoch.
    """
    shapes = [shards[0]["captions"] for shards in dataset]
    keys = [(len(captions.targets), len(captions.block_indices)) for captions in shapes]
    times, previous = defaultdict(list), time.perf_counter()
    for index, shards in enumerate(dataset.repeat()):
        key = keys[index % sampler.num_batches]
        if len(times[key]) <= NUM_TIMED_BATCHES:
            num_captions = step(shards, index, index)["num_captions"]
            times[key].append((time.perf_counter() - previous) / num_captions)
        previous = time.perf_counter()
        if all(len(times[key]) > NUM_TIMED_BATCHES for key in keys):
            break
    return 1 / fmean(median(times[key][1:]) for key in keys)
