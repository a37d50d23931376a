import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from papers.in_memory import create_corpus, create_features

from tfcaption.recipes import MAX_WORDS
from tfcaption.text import END, PAD
from tfcaption.training import batching
from tfcaption.training.batching import BatchSampler, group_captions

caption_counts = st.lists(st.integers(0, 12), min_size=1, max_size=9).filter(any)


def create_numbered_corpus(counts):
    """Every caption is different. An image that counts 0 has only punctuation."""
    captions = [
        [f"i{image} c{number}" + " more" * (image * number % 5) for number in range(count)] or ["."]
        for image, count in enumerate(counts)
    ]
    return create_corpus(captions)


def draw_training_inputs(images, captions, generator):
    return {"caption_indices": captions, "draws": generator.random(len(images))}


def load_epoch(corpus, batch_size=3, num_replicas=1, epoch=0, seed=0, replica_ids=None, **options):
    """Return each batch, as a shard for each replica."""
    sampler = BatchSampler(corpus, draw_training_inputs, batch_size, seed, num_replicas)
    features = create_features(np.arange(len(corpus.tokens)))
    options["replica_ids"] = replica_ids or range(num_replicas)
    dataset = sampler.create_dataset(
        features, epoch, sampler.compute_capacities([epoch]), **options
    )
    return list(dataset.as_numpy_iterator())


def iterate_captions(shards):
    """Yield the image and the ids of each sequence that has a weight."""
    for shard in shards:
        sequences = shard["captions"].targets.transpose(1, 2, 0)
        assert np.array_equal(shard["weights"], sequences[..., 0] != PAD)
        assert np.array_equal(shard["features"]["pooled"], shard["images"])
        assert np.sum(shard["captions"].block_indices >= 0) == np.sum(sequences != PAD)
        for image, sequence in np.argwhere(shard["weights"]):
            yield shard["images"][image], [id_ for id_ in sequences[image, sequence] if id_ != PAD]


def are_equal(a, b):
    a, b = tf.nest.flatten(a), tf.nest.flatten(b)
    return len(a) == len(b) and all(map(np.array_equal, a, b, strict=True))


@given(caption_counts)
def test_groups_contain_each_caption_once(counts):
    images, groups = group_captions([[["word"]] * count for count in counts])
    assert groups[groups >= 0].tolist() == list(range(sum(counts)))
    assert np.bincount(images, (groups >= 0).sum(1), len(counts)).tolist() == counts


@settings(max_examples=15)
@given(caption_counts, st.integers(1, 5), st.integers(1, 4), st.sampled_from([1, 80]))
def test_epoch_contains_each_caption_once(counts, batch_size, num_replicas, batches_per_bucket):
    corpus = create_numbered_corpus(counts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "MIN_BATCHES_PER_BUCKET", batches_per_bucket)
        actual = [
            x
            for shards in load_epoch(corpus, batch_size, num_replicas)
            for x in iterate_captions(shards)
        ]
    expected = [
        (image, [*corpus.vocabulary.encode(words), END])
        for image, captions in enumerate(corpus.tokens)
        for words in captions
    ]
    assert sorted(actual) == sorted(expected)


def test_batches_are_balanced_by_token_count():
    lengths = np.random.default_rng(0).integers(1, 9, (800, 2))
    corpus = create_corpus([["word " * 9, *("word " * n for n in pair)] for pair in lengths])
    [capacity] = BatchSampler(corpus, draw_training_inputs, 8, 0).compute_capacities(range(3))
    assert 8 * 21 < capacity.num_tokens <= 176  # Unbalanced, the largest would have about 200.


CORPUS = create_numbered_corpus([2, 2, 1, 5, 2, 2, 3, 2, 2, 2])


def test_seed_and_epoch_determine_batches():
    first = load_epoch(CORPUS)
    assert are_equal(first, load_epoch(CORPUS))
    assert not are_equal(first, load_epoch(CORPUS, epoch=1))
    assert not are_equal(first, load_epoch(CORPUS, seed=1))


@pytest.mark.parametrize("start", [2, 5])
def test_epoch_resumes_from_any_batch(start):
    assert are_equal(load_epoch(CORPUS, start=start), load_epoch(CORPUS)[start:])


def test_shards_partition_single_replica_batch():
    sharded = load_epoch(CORPUS, num_replicas=2)
    for single, shards in zip(load_epoch(CORPUS), sharded, strict=True):
        assert list(iterate_captions(single)) == list(iterate_captions(shards))
    assert are_equal(load_epoch(CORPUS, num_replicas=2, replica_ids=[1]), [x[1] for x in sharded])


def test_long_captions_are_whole_and_end_with_end_token():
    [shards] = load_epoch(create_corpus([["word " * n for n in (2, 150, MAX_WORDS + 9)]]))
    endings = [(len(ids), ids[-1]) for _, ids in iterate_captions(shards)]
    assert endings == [(3, END), (151, END), (MAX_WORDS, END)]


def test_extra_sequences_cycle_through_captions():
    [[shard]] = load_epoch(create_numbered_corpus([2, 1, 2]), batch_size=4, num_sequences=3)
    assert sorted(shard["features"]["caption_indices"].tolist()) == [
        [-1] * 3,
        [0, 1, 0],
        [2] * 3,
        [3, 4, 3],
    ]


def test_token_counts_include_end_token():
    sampler = BatchSampler(create_corpus([["dog dog cat", "dog"]]), draw_training_inputs, 1, 0)
    assert sampler.token_counts.tolist() == [0, 0, 2, 0, 3, 1]
