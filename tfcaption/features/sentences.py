"""Sentence vectors from a backbone's text tower, through the feature cache."""

import itertools
from collections.abc import Sequence

import numpy as np

from tfcaption.errors import InputError
from tfcaption.features.backbones import Backbone
from tfcaption.features.backbones.siglip import load_text_encoder
from tfcaption.features.cache import FeatureCache
from tfcaption.utils.hashing import hash_values
from tfcaption.utils.progress import track_progress

SHARD_SIZE = 128  # Sentences in one cache file. An interruption loses at most one shard.


def check_text_tower(backbone: Backbone) -> None:
    if not backbone.has_text_tower:
        raise InputError(
            "`sentences` requires a `backbone` with a text tower, such as siglip2-base. "
            f"Received: {backbone.name}",
            parameter="backbone",
        )


def open_sentence_cache(backbone: Backbone) -> FeatureCache:
    """Return the cache whose entries hold the arrays `keys` and `vectors` of one shard."""
    return FeatureCache("sentences", 1, backbone.name, backbone.checksum)


def encode_sentences(backbone: Backbone, sentences: Sequence[str]) -> np.ndarray:
    """Return float16 `(len(sentences), channels)`, in the space of `backbone`'s pooled vectors.

    A sentence is encoded once, in whichever file or order it occurs later. The text tower is loaded
    only if the cache lacks one.
    """
    check_text_tower(backbone)
    cache, keys = open_sentence_cache(backbone), list(map(hash_values, sentences))
    missing = dict(zip(keys, sentences, strict=True))
    vectors: dict[str, np.ndarray] = {}
    for shard in (path.stem for path in sorted(cache.directory.glob("*/*.npz"))):
        if missing and shard in cache:
            arrays = cache.read(shard)
            for key, vector in zip(arrays["keys"].tolist(), arrays["vectors"], strict=True):
                if missing.pop(key, None) is not None:
                    vectors[key] = vector
    if missing:
        encoder = load_text_encoder(backbone.name)
        with track_progress("Sentence vectors", len(missing)) as advance:
            for batch in itertools.batched(missing, SHARD_SIZE, strict=False):
                encoded = encoder.encode([missing[key] for key in batch]).astype(np.float16)
                cache.write(hash_values(batch), {"keys": np.array(batch), "vectors": encoded})
                vectors.update(zip(batch, encoded, strict=True))
                advance(len(batch))
    return np.array([vectors[key] for key in keys], np.float16).reshape(-1, backbone.channels)
