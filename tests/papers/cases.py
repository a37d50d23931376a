"""Tiny decoders with random weights, and a batch for them. All the sizes are distinct."""

import functools
from contextlib import nullcontext
from unittest import mock

import numpy as np
import tensorflow as tf

from tfcaption.decoding.adapters import create_adapter
from tfcaption.decoding.beam_search import run_beam_search
from tfcaption.decoding.constraints import DecodingConstraints
from tfcaption.decoding.ensemble import Ensemble
from tfcaption.layers import Noise
from tfcaption.models.caption_model import build_decoder
from tfcaption.models.packing import pack_captions
from tfcaption.papers.registry import PAPERS
from tfcaption.runtime.traversal import get_named_weights
from tfcaption.text import END, PAD
from tfcaption.training.losses import apply_scheduled_sampling, compute_losses

VOCABULARY_SIZE, NUM_REGIONS, CHANNELS = 11, 5, 16
SIZES = {"units": 6, "embedding": 4}
ATTENTION_SIZES = {"feature_units": 7, "attention_units": 8}
CAPTIONS = np.array(
    [
        [[4, 9, 5, END], [10, END, PAD, PAD], [7, 7, END, PAD]],
        [[6, 8, END, PAD], [PAD, PAD, PAD, PAD], [5, 4, 3, 9]],
    ]
)
# A paper, the options that change its equations, and any other sizes.
CASES = {
    "nic": ("nic", {}, {}),
    "soft": ("soft", {"coverage": 0.7}, {}),
    "hard": ("hard", {}, {}),
    "hard-expectation": ("hard", {"decode_with": "expectation"}, {}),
    "semantic": ("semantic", {"regulariser": 0.3}, {}),
    "semantic-one-width": ("semantic", {}, {"embedding": 6}),
    "semantic-input": ("semantic", {"output_attention": False, "regulariser": 0.3}, {}),
    "semantic-output": ("semantic", {"input_attention": False, "regulariser": 0.3}, {}),
    "semantic-neither": ("semantic", {"input_attention": False, "output_attention": False}, {}),
    "adaptive": ("adaptive", {}, {}),
    "adaptive-no-sentinel": ("adaptive", {"sentinel": False}, {"feature_units": 6}),
    "adaptive-grid": ("adaptive", {"regions": "grid"}, {}),
    "eca": ("eca", {}, {}),
    "eca-off": ("eca", {"eca": False}, {}),
    "keyword": ("keyword", {}, {}),
    "capdec": ("capdec", {}, {}),
    "best": ("best", {}, {}),
}


def get_weights(layer):
    return {name[1:]: weight for name, weight in get_named_weights(layer, "").items()}


def get_arrays(layer):
    return {name: np.float64(weight.numpy()) for name, weight in get_weights(layer).items()}


def randomize_weights(layer, seed=0):
    """Replace the initial zeros and ones, which would hide errors."""
    generator = np.random.default_rng(seed)
    for weight in layer.trainable_weights:
        weight.assign(generator.normal(0, 0.5, weight.shape))
    return layer


def create_inputs(paper, batch_size=2, num_sequences=3, num_regions=NUM_REGIONS):
    generator = np.random.default_rng(1)
    inputs = {
        "regions": np.float32(generator.normal(1, 2, (batch_size, num_regions, CHANNELS))),
        "pooled": np.float32(generator.normal(1, 2, (batch_size, CHANNELS))),
        "attributes": generator.integers(4, VOCABULARY_SIZE, (batch_size, 5), np.int32),
    }
    if paper == "keyword":
        inputs["condition"] = np.float32(generator.normal(size=(batch_size, num_sequences, 9)))
    return inputs


def create_call_inputs(paper):
    """Return the inputs of a decoder's `call`: one sequence for each image."""
    inputs = create_inputs(paper) | {"token_ids": np.int32([[1, 4, 9, 5], [1, 7, 7, PAD]])}
    return inputs | ({"condition": inputs["condition"][:, 0]} if "condition" in inputs else {})


def get_input_shapes(paper):
    shapes = {name: x.shape[1:] for name, x in create_call_inputs(paper).items()}
    return shapes | {"token_ids": (None,)}


def convert_to_tensors(nest):
    return tf.nest.map_structure(tf.convert_to_tensor, nest)


def build_for_paper(decoder, paper="nic"):
    build_decoder(decoder, get_input_shapes(paper), VOCABULARY_SIZE)
    return decoder


def create_decoder(paper, decoder_class=None, **settings):
    sizes = SIZES | ({} if paper in ("nic", "semantic", "capdec") else ATTENTION_SIZES)
    decoder = (decoder_class or PAPERS[paper].decoder)(VOCABULARY_SIZE, **sizes | settings)
    return randomize_weights(build_for_paper(decoder, paper))


@functools.cache
def get_case(name):
    """Return the paper, its options, a decoder and its inputs. They are shared, so read-only."""
    paper, options, sizes = CASES[name]
    return paper, options, create_decoder(paper, **options, **sizes), create_inputs(paper)


def iterate_captions(inputs, captions=CAPTIONS):
    """Yield each real caption's (image, sequence) index, its inputs in float64, and its ids."""
    for index in np.ndindex(captions.shape[:2]):
        image = {k: x[index if k == "condition" else index[0]] for k, x in inputs.items()}
        image = {k: np.float64(x) if x.dtype == np.float32 else x for k, x in image.items()}
        if token_ids := [token_id for token_id in captions[index] if token_id != PAD]:
            yield index, image, token_ids


def create_noise(seed=0):
    return Noise(tf.constant([7, seed]))


def adapt_decoder(decoder):
    return create_adapter(decoder, getattr(decoder, "vocabulary_size", VOCABULARY_SIZE))


def search_captions(decoder, inputs, beam, num_steps):
    ensemble = Ensemble([adapt_decoder(decoder)], [convert_to_tensors(inputs)])
    constraints = DecodingConstraints.create_default(VOCABULARY_SIZE)
    return run_beam_search(ensemble, constraints, beam, num_steps)


def compute_totals(
    decoder,
    inputs,
    captions=CAPTIONS,
    noise=None,
    weights=1,
    capacity=None,
    sampling_rate=None,
    update_state=False,
    **options,
):
    """Return `compute_losses`, with `noise` as the decoder's own. Its baseline is not updated."""
    noise, adapter = noise or create_noise(), adapt_decoder(decoder)
    weights, inputs = tf.ones(captions.shape[:2]) * weights, convert_to_tensors(inputs)
    packed = convert_to_tensors(pack_captions(captions, capacity and (capacity, capacity)))
    if sampling_rate is not None:
        packed = apply_scheduled_sampling(adapter, inputs, packed, sampling_rate, noise)
    freeze_baseline = mock.patch.object(PAPERS["hard"].decoder, "update_baseline")
    with (
        mock.patch(
            "tfcaption.models.decoder.Noise", lambda seed=None: Noise() if seed is None else noise
        ),
        nullcontext() if update_state else freeze_baseline,
    ):
        return compute_losses(adapter, inputs, packed, weights, **options)


def compute_gradients(decoder, compute_loss):
    """Return the gradient of `compute_loss()`, by each trainable weight's name."""
    with tf.GradientTape() as tape:
        loss = compute_loss()
    weights = {name: x.value for name, x in get_weights(decoder).items() if x.trainable}
    return convert_to_tensors(tape.gradient(loss, weights, unconnected_gradients="zero"))
