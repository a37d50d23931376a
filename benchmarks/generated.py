"""Generated inputs: random features in a real cache, and random captions."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from tfcaption.data import Example
from tfcaption.features.backbones import load_backbone
from tfcaption.features.cache import FeatureCache
from tfcaption.features.extraction import Features
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.encoder import Encoder
from tfcaption.papers.registry import create_decoder, create_encoder, get_paper
from tfcaption.recipes import Recipe
from tfcaption.text import Tokenizer, Vocabulary
from tfcaption.utils.hashing import hash_values

NUM_FILES = 256  # The images cycle through this many cache files.


@contextmanager
def use_empty_cache() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, TFCAPTION_CACHE=directory),
    ):
        yield directory


@contextmanager
def generate_features(
    recipe: Recipe, num_regions: int, channels: int, num_images: int
) -> Iterator[tuple[Encoder, Features]]:
    """Yield the recipe's encoder, and random features in the form that it reads from the cache."""
    side = math.isqrt(num_regions)
    backbone: Any = SimpleNamespace(grid=(side, side), channels=channels, reads_pixels=False)
    if recipe.paper == "adaptive":  # Its encoder needs the size of fc7.
        backbone = load_backbone(recipe.backbone)
    encoder = create_encoder(get_paper(recipe), recipe, backbone, {})
    zeros = encoder.create_zero_features()
    names = ["grid", "pooled"] if encoder.spatial else ["pooled"]
    names = ["regions", "boxes", "mask"] if "regions" in zeros else names
    generator = np.random.default_rng(0)
    keys = [hash_values(index) for index in range(min(NUM_FILES, num_images))]
    with use_empty_cache():
        cache = FeatureCache("generated")
        for key in keys:
            arrays = {name: np.float16(generator.random(zeros[name].shape[1:])) for name in names}
            cache.write(key, {k: x >= 0 if k == "mask" else x for k, x in arrays.items()})
        image_keys = [keys[index % len(keys)] for index in range(num_images)]
        yield encoder, Features.from_cache(cache, image_keys, image_keys, {})


def create_bundle(recipe: Recipe, vocabulary: Vocabulary, encoder: Encoder) -> ModelBundle:
    decoder = create_decoder(get_paper(recipe), recipe, len(vocabulary), encoder)
    return ModelBundle(recipe, Tokenizer("en"), vocabulary, encoder, decoder)


def generate_vocabulary(num_words: int) -> Vocabulary:
    return Vocabulary([f"w{index}" for index in range(num_words)])


def generate_examples(num_images: int, vocabulary: Vocabulary) -> list[Example]:
    """Return five captions an image, of 11 words on average, with Zipf's frequencies."""
    generator, weights = np.random.default_rng(0), 1 / np.arange(1, len(vocabulary.words) + 1)
    lengths = 3 + generator.poisson(8, 5 * num_images)
    ids = generator.choice(len(weights), lengths.sum(), p=weights / weights.sum())
    captions = np.split(ids, lengths.cumsum()[:-1])
    texts = [" ".join(vocabulary.words[i] for i in caption) for caption in captions]
    return [Example(i, f"{i}.jpg", texts[5 * i : 5 * i + 5]) for i in range(num_images)]
