"""Keras's training behaviour inside `TrainStep`, for both kinds of decoder."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from papers import cases
from papers.cases import CAPTIONS, CHANNELS, VOCABULARY_SIZE

from tfcaption.errors import InputError
from tfcaption.models.bundle import ModelBundle
from tfcaption.models.decoder import Decoder
from tfcaption.models.packing import Capacity, pack_captions
from tfcaption.recipes import Recipe
from tfcaption.text import Vocabulary
from tfcaption.training.stages import Stage
from tfcaption.training.train_step import TrainStep

POOLED = cases.create_inputs("nic")["pooled"]
MASK_SIZE, NUM_MASKS = 64, CAPTIONS.shape[-1]


class Probe(keras.Layer):
    """Uses each kind of Keras state, and records its last dropout masks. It returns zeros."""

    def __init__(self):
        super().__init__()
        self.normalization = keras.layers.BatchNormalization(momentum=0.5)
        self.dropout = keras.layers.Dropout(0.5)
        self.masks = self.add_weight((NUM_MASKS, MASK_SIZE), "zeros", trainable=False)
        self.penalized = self.add_weight((), "ones")
        self.regularized = self.add_weight((), "ones", regularizer=keras.regularizers.L2(0.25))

    def build(self, input_shape):
        self.normalization.build(input_shape)

    def call(self, pooled, training=False):
        if training:
            mask = self.dropout(tf.ones((1, MASK_SIZE))) / 2
            self.masks.assign(tf.concat([self.masks[1:], mask], 0))
        self.add_loss(3 * self.penalized)
        return 0 * self.normalization(pooled)[:, :1]


class CallOnlyDecoder(keras.Layer):
    def __init__(self):
        super().__init__()
        self.probe = Probe()
        self.embedding = keras.layers.Embedding(VOCABULARY_SIZE, VOCABULARY_SIZE)

    def build(self, input_shape):
        self.embedding.build()

    def call(self, inputs):
        return self.embedding(inputs["token_ids"]) + self.probe(inputs["pooled"])[:, None]


class StepwiseDecoder(Decoder):
    """Calls the probe in `method`, which is "prepare" or "step"."""

    def __init__(self, method):
        super().__init__(VOCABULARY_SIZE, embedding=4)
        self.method = method
        self.probe = Probe()

    def prepare(self, inputs, noise):
        pooled = inputs["pooled"]
        return {"pooled": self.probe(pooled) if self.method == "prepare" else pooled}

    def start(self, memory, condition):
        return {"h": condition}

    def embed(self, token_ids, noise):
        return self.lookup(token_ids, noise)

    def step(self, memory, state, embedded, noise):
        zeros = self.probe(memory["pooled"]) if self.method == "step" else memory["pooled"]
        return state, embedded + zeros[:, None], {}


def create_step(decoder, stage_name="train", strategy=None, **settings):
    """With the learning rate 0, the weights stay and Adam's momentum holds the gradient."""
    strategy = strategy or tf.distribute.get_strategy()
    vocabulary = Vocabulary(list("abcdefg"))
    with strategy.scope():
        if decoder in ("call", "prepare", "step"):
            decoder = CallOnlyDecoder() if decoder == "call" else StepwiseDecoder(decoder)
        cases.build_for_paper(decoder)
    encoder = keras.layers.Identity()
    encoder.finetuned_layers = None
    defaults = {"precision": "float32", "label_smoothing": 0.0, "beta_1": 0.0, "clip_norm": 1e9}
    recipe = Recipe(schedule="constant", **defaults | settings)
    bundle = ModelBundle(recipe, None, vocabulary, encoder, decoder)
    return TrainStep(bundle, Stage(stage_name, 1, 0.0), 10, strategy)


def create_shard(captions=CAPTIONS, pooled=POOLED):
    shard = {
        "features": {"pooled": pooled},
        "captions": pack_captions(captions, Capacity(32, 16)),
        "weights": np.ones(captions.shape[:2], np.float32),
    }
    return cases.convert_to_tensors(shard)


@pytest.fixture
def without_xla(monkeypatch):
    monkeypatch.setattr("tfcaption.training.train_step.supports_xla", lambda *_: False)


def get_gradient(step, name):
    return step.get_optimizer_arrays()[f"optimizer/decoder/{name}/momentum"]


@pytest.fixture(scope="module", params=["call", "prepare", "step"])
def trained(request):
    """The step, the probe's call count in one step, and the totals and weights after each step."""
    step = create_step(request.param)
    results = [
        (step([create_shard()], 0, global_step), step.bundle.get_weight_arrays())
        for global_step in (0, 1, 0)
    ]
    return step, NUM_MASKS if request.param == "step" else 1, *zip(*results, strict=True)


def test_batch_normalization_updates_moving_statistics(trained):
    _, num_calls, _, weights = trained
    for num_steps, arrays in enumerate(weights, 1):
        expected = POOLED.mean(0) * (1 - 0.5 ** (num_calls * num_steps))
        assert_allclose(arrays["decoder/probe/normalization/moving_mean"], expected, atol=1e-5)


def test_dropout_mask_is_determined_by_global_step_and_position(trained):
    _, num_calls, _, weights = trained
    first, second, repeated = (arrays["decoder/probe/masks"][-num_calls:] for arrays in weights)
    assert np.array_equal(first, repeated)
    assert len(np.unique([*first, *second], axis=0)) == 2 * num_calls
    assert np.mean([first, second]) == pytest.approx(0.5, abs=0.2)


def test_add_loss_and_regularizer_count_once_in_mean_loss(trained):
    step, _, totals, _ = trained
    for x in totals:
        assert (x["loss"] - x["cross_entropy"]) / x["num_tokens"] == pytest.approx(3.25, rel=1e-5)
    assert get_gradient(step, "probe/penalized") == pytest.approx(3, rel=1e-5)
    assert get_gradient(step, "probe/regularized") == pytest.approx(0.5, rel=1e-5)


def test_batches_may_differ_in_length(trained):
    step, _, totals, _ = trained
    padded = np.pad(CAPTIONS, [(0, 0), (0, 0), (0, 2)])
    assert step([create_shard(padded)], 0, 0) == pytest.approx(totals[0], rel=1e-5)


@pytest.mark.parametrize("kind", ["call", "step"])
def test_self_critical_step_runs_in_inference_mode(kind, without_xla):
    step = create_step(kind, "self_critical")
    step([create_shard()], 0, 0)
    probe = step.bundle.decoder.probe
    assert not probe.masks.numpy().any()
    assert not probe.normalization.moving_mean.numpy().any()
    assert get_gradient(step, "probe/regularized") == pytest.approx(0.5, rel=1e-5)


@pytest.mark.parametrize("kind", ["call", "step"])
def test_replicas_draw_different_masks_and_average_state(kind):
    strategy = tf.distribute.MirroredStrategy(
        ["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()
    )
    step = create_step(kind, strategy=strategy)
    totals = step([create_shard(), create_shard(pooled=POOLED + 2)], 0, 0)
    probe, num_calls = step.bundle.decoder.probe, NUM_MASKS if kind == "step" else 1
    assert totals["num_captions"] == 10
    assert set(probe.masks.numpy()[-1].round(3)) == {0, 0.5, 1}
    expected = (POOLED.mean(0) + np.ones(CHANNELS)) * (1 - 0.5**num_calls)
    assert_allclose(probe.normalization.moving_mean.numpy(), expected, atol=1e-5)
    assert get_gradient(step, "probe/penalized") == pytest.approx(3, rel=1e-5)


@pytest.mark.parametrize("clip_norm", [0.5, np.inf])
def test_gradient_is_clipped_to_global_norm(clip_norm, without_xla):
    step = create_step("call", clip_norm=float(clip_norm))
    step([create_shard()], 0, 0)
    gradients = [x for name, x in step.get_optimizer_arrays().items() if "momentum" in name]
    if clip_norm == np.inf:
        assert get_gradient(step, "probe/penalized") == pytest.approx(3, rel=1e-5)
    else:
        assert float(tf.linalg.global_norm(gradients)) == pytest.approx(clip_norm, rel=1e-5)


@pytest.mark.parametrize("kind", ["call", "step"])
def test_unseeded_keras_random_is_refused(kind, monkeypatch):
    """Its global seed would not advance, so every step would draw the same values."""
    monkeypatch.setattr(
        keras.layers.Dropout, "call", lambda self, x, training=False: keras.random.dropout(x, 0.5)
    )
    with pytest.raises(InputError, match="SeedGenerator"):
        create_step(kind)([create_shard()], 0, 0)
