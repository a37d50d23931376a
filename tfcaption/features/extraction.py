"""Fill the feature cache, and read a dataset's features from it."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import tensorflow as tf

from tfcaption.data import ImageError
from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.cache import FeatureCache
from tfcaption.runtime.compilation import create_function, supports_xla
from tfcaption.utils.arrays import Arrays, stack_arrays
from tfcaption.utils.hashing import hash_file
from tfcaption.utils.progress import track_progress

type Tensors = dict[str, tf.Tensor]
type BatchIndices = tuple[int | None, ...]

BATCH_SIZE = 8
READER_THREADS = 4


@dataclass(frozen=True)
class FeatureStore:
    """A cache, each image's key in it, and the names of the arrays to read (None for all)."""

    cache: FeatureCache
    keys: Sequence[str]
    names: Collection[str] | None = None


@dataclass(frozen=True)
class Features:
    """The frozen features of a list of images, read from the cache one batch at a time.

    Attributes:
        keys: The content hash of each image.
        stores: The caches that hold the images' arrays.
        errors: The reason for each image that could not be read. Those images have no index.
    """

    keys: Sequence[str]
    stores: tuple[FeatureStore, ...] = ()
    errors: Mapping[Path, str] = field(default_factory=dict)

    @classmethod
    def from_cache(
        cls,
        cache: FeatureCache,
        keys: Sequence[str],
        cache_keys: Sequence[str] | None = None,
        errors: Mapping[Path, str] | None = None,
    ) -> Self:
        """Return the features that `cache` holds under `cache_keys`, by default `keys`."""
        store = FeatureStore(cache, keys if cache_keys is None else cache_keys)
        return cls(keys, (store,), errors or {})

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def cache_name(self) -> str:
        """Identifies the function that filled the first store."""
        return self.stores[0].cache.directory.name

    def read(self, index: int) -> Arrays:
        """Return the arrays of one image."""
        entries = (store.cache.read(store.keys[index], store.names) for store in self.stores)
        return {name: array for arrays in entries for name, array in arrays.items()}

    def read_batch(self, indices: Sequence[int] | np.ndarray) -> Arrays:
        """Return the arrays of several images, stacked along a new first axis."""
        return stack_arrays([self.read(index) for index in indices])

    def select_arrays(self, *names: str) -> Self:
        """Return features that read only the arrays called `names`."""
        return replace(self, stores=tuple(replace(store, names=names) for store in self.stores))

    def select_images(self, indices: Sequence[int]) -> Self:
        """Return the features of the images at `indices`, in that order."""
        stores = tuple(replace(x, keys=[x.keys[index] for index in indices]) for x in self.stores)
        return replace(self, keys=[self.keys[index] for index in indices], stores=stores)

    def join(self, other: Features) -> Self:
        """Return features that also read the arrays of `other`, which has the same images."""
        return replace(self, stores=self.stores + other.stores)


def cast_to_float16(features: Mapping[str, tf.Tensor]) -> Tensors:
    """Cast float32 features to the cache's dtype. Inference does too, so that it matches."""
    limit = float(tf.float16.max)  # LiteRT has no builtin op for the clamp in `tf.saturate_cast`.
    return {
        name: tf.cast(tf.clip_by_value(x, -limit, limit), tf.float16)
        if x.dtype == tf.float32
        else x
        for name, x in features.items()
    }


def cast_to_float32(features: Mapping[str, tf.Tensor]) -> Tensors:
    """Cast float16 features to float32."""
    return {k: tf.cast(x, tf.float32) if x.dtype == tf.float16 else x for k, x in features.items()}


def extract_backbone_features(
    backbone: Backbone, paths: Sequence[Path], precision: str
) -> Features:
    """Return the `grid`, `pooled` vector and `size` of each readable image, through the cache."""
    precision = backbone.resolve_precision(precision)
    cache = FeatureCache("backbone", 2, backbone.checksum, precision)
    with backbone.use_precision(precision):
        return extract_from_images(cache, paths, backbone, backbone)


def extract_from_images(
    cache: FeatureCache,
    paths: Sequence[Path],
    backbone: Backbone,
    compute: Callable[[tf.Tensor], Tensors],
) -> Features:
    """Return `compute(pixels)` and the `size` of each readable image, through `cache`."""
    errors: dict[Path, str] = {}
    keys: dict[Path, str] = {}
    for path in paths:
        try:
            keys[path] = backbone.hash_input(path)
        except ImageError as error:
            errors[path] = str(error)
    hashed_paths = list(keys)
    _check_distinct_inputs(backbone, hashed_paths)
    failures = fill_cache(
        cache,
        list(keys.values()),
        lambda index: backbone.read_input(hashed_paths[index]),
        lambda batch: compute(batch["pixels"]) | {"size": batch["size"]},
        f"{backbone.name} features",
        jit_compile=backbone.jit_compile,
    )
    errors |= {path: failures[key] for path, key in keys.items() if key in failures}
    readable_keys = [keys[path] for path in paths if path not in errors]
    return Features.from_cache(cache, readable_keys, errors=errors)


def fill_cache(
    cache: FeatureCache,
    keys: Sequence[str],
    load: Callable[[int], Arrays],
    compute: Callable[[Tensors], Tensors],
    title: str,
    jit_compile: bool = False,
    batch_size: int = BATCH_SIZE,
) -> dict[str, str]:
    """Compute and store the entries that `cache` lacks.

    Args:
        cache: The destination.
        keys: The cache key of each input.
        load: Returns the input at an index of `keys`, or raises `ImageError`.
        compute: Maps a batch of inputs to a batch of features.
        title: The label of the progress bar.
        jit_compile: Whether to compile `compute` with XLA, where that is supported.
        batch_size: The size of every batch, including a padded last one.

    Returns:
        The message of each `ImageError`, by key.
    """
    first_indices = {key: index for index, key in reversed(list(enumerate(keys)))}
    missing_indices = sorted(index for key, index in first_indices.items() if key not in cache)
    failures: dict[str, str] = {}
    compute_batch = create_function(
        lambda inputs: cast_to_float16(compute(cast_to_float32(inputs))),
        jit_compile=jit_compile and supports_xla(),
    )

    def load_if_missing(index: int | None) -> Arrays | None:
        if index is None or keys[index] in cache:
            return None
        try:
            return load(index)
        except ImageError as error:
            failures[keys[index]] = str(error)
            return None

    is_space_checked = False
    batches = _group_indices(missing_indices, batch_size)
    with track_progress(title, len(missing_indices)) as advance:
        for indices, inputs in _prefetch_batches(batches, load_if_missing):
            if padding := next(filter(None, inputs), None):
                outputs = compute_batch(stack_arrays([sample or padding for sample in inputs]))
                arrays = {name: output.numpy() for name, output in outputs.items()}
                if not is_space_checked:
                    entry_bytes = sum(array[0].nbytes for array in arrays.values())
                    cache.check_free_space(entry_bytes * len(missing_indices))
                    is_space_checked = True
                for position, index in enumerate(indices):
                    if index is not None and inputs[position]:
                        cache.write(keys[index], {k: x[position] for k, x in arrays.items()})
            advance(sum(index is not None for index in indices))
    return failures


def _check_distinct_inputs(backbone: Backbone, paths: Sequence[Path]) -> None:
    """Refuse two different images whose names select the same file of precomputed features."""
    owners: dict[Path, Path] = {}
    for path in paths:
        input_file = backbone.find_input_file(path)
        owner = owners.setdefault(input_file, path)
        if owner != path and not (
            owner.is_file() and path.is_file() and hash_file(owner) == hash_file(path)
        ):
            raise InputError(
                f"{input_file} matches two images, {owner} and {path}. In `features`, keep each "
                "image's suffix and subdirectory, as in train/1.jpg.npy.",
                parameter="features",
            )


def _group_indices(indices: Sequence[int], batch_size: int) -> list[BatchIndices]:
    """Return full batches in which an index has position `index % batch_size`; None is padding.

    The last bits of a result depend on its position in the batch. With fixed positions, a resumed
    extraction writes the same features as an uninterrupted one.

    The workers of a cluster start at different batches, and skip what another has cached by then.
    """
    columns = [[i for i in indices if i % batch_size == position] for position in range(batch_size)]
    batches = list(itertools.zip_longest(*columns))
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    worker_count = sum(map(len, resolver.cluster_spec().as_dict().values())) or 1
    follows_chief = resolver.task_type == "worker" and "chief" in resolver.cluster_spec().jobs
    start = len(batches) * ((resolver.task_id or 0) + follows_chief) // worker_count
    return batches[start:] + batches[:start]


def _prefetch_batches(
    batches: Sequence[BatchIndices], load: Callable[[int | None], Arrays | None]
) -> Iterator[tuple[BatchIndices, list[Arrays | None]]]:
    """Yield each batch with its inputs, while threads load the next batch."""
    with ThreadPoolExecutor(READER_THREADS) as pool:
        submitted = (pool.map(load, indices) for indices in batches)
        next_inputs = next(submitted, iter(()))
        for indices in batches:
            inputs, next_inputs = next_inputs, next(submitted, iter(()))
            yield indices, list(inputs)
