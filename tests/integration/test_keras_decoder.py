"""An ordinary Keras layer as the decoder, through every feature of the library."""

import os
import subprocess
import sys
from pathlib import Path

import gru_decoder
import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny
from gru_decoder import GRUDecoder
from run_checks import assert_runs_equal, interrupt_at_call, read_files

import tfcaption
from tfcaption.data import make_shapes
from tfcaption.text import END, START
from tfcaption.training import loop
from tfcaption.training.train_step import TrainStep

NORMALIZATION = "decoder/image_projection/layers/1"
PREDICT_PROGRAM = """
import sys
import gru_decoder, keras, numpy as np

model = keras.saving.load_model("gru.keras")
np.save("logits.npy", model(dict(np.load("inputs.npz"))))
assert "tfcaption" not in sys.modules
"""


@pytest.fixture(scope="module")
def data(session_cache):
    """CIDEr-D of one validation image is 0, so each epoch ties with the best and is kept."""
    return make_shapes(160, 1, 4, size=64)


@pytest.fixture(scope="module")
def recipe(backbone):
    settings = tiny.SETTINGS | {"epochs": 3, "self_critical_epochs": 1, "beam": 3}
    return tfcaption.Recipe("gru", backbone, **settings)


@pytest.fixture(scope="module")
def training(recipe, data, tmp_path_factory):
    """The captioner, and its weights after each epoch."""
    directory, epoch_weights = tmp_path_factory.mktemp("gru"), []

    def record_weights(epoch, logs):
        epoch_weights.append(dict(np.load(directory / "weights.npz")))

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=record_weights)]
    captioner = tfcaption.train(recipe, data, directory, decoder=GRUDecoder, callbacks=callbacks)
    return captioner, epoch_weights


@pytest.fixture(scope="module")
def captioner(training):
    return training[0]


@pytest.fixture(scope="module")
def image_paths(data):
    return [example.image for example in data.splits["test"]]


def test_training_updates_batch_normalization_statistics(training):
    captioner, (first, *_, last, _) = training
    assert captioner.history[2]["loss"] < captioner.history[0]["loss"] - 0.5
    for name, initial_value in {"moving_mean": 0, "moving_variance": 1}.items():
        key = f"{NORMALIZATION}/{name}"
        assert np.abs(first[key] - initial_value).max() > 1e-3
        assert not np.array_equal(first[key], last[key])


def test_self_critical_stage_changes_only_trainable_weights(training):
    captioner, (*_, before, after) = training
    assert captioner.history[-1]["stage"] == "self_critical"
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert "decoder/gru/cell/kernel" in changed and f"{NORMALIZATION}/gamma" in changed
    assert not any("moving" in name for name in changed)


def test_resume_within_epoch_is_exact(recipe, data, captioner, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, interrupt_at_call(TrainStep, "__call__", 25):
        patch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
        tfcaption.train(recipe, data, tmp_path, decoder=GRUDecoder)
    resumed = tfcaption.train(recipe, data, tmp_path, decoder=GRUDecoder)
    assert_runs_equal(resumed.run, captioner.run)


def test_beam_search_score_equals_teacher_forced_score(captioner, data, image_paths):
    [caption] = captioner.caption(image_paths[0], n_best=3, length_penalty=0)
    [bundle] = captioner.bundles
    features = bundle.encoder.extract_features(data.splits["test"][:1], "float32").read_batch([0])
    assert len({other.text for other in caption.alternatives}) == 3
    for other in caption.alternatives:
        ids = captioner.vocabulary.encode(captioner.tokenizer.tokenize(other.text))
        token_ids = tf.constant([[START, *ids, END]])
        logits = captioner.model(bundle.encoder(features) | {"token_ids": token_ids[:, :-1]})
        log_probs = tf.gather(tf.nn.log_softmax(logits), token_ids[:, 1:], batch_dims=2)
        assert other.finished and other.score == pytest.approx(np.sum(log_probs), abs=1e-3)


def test_export_gives_captioner_output(captioner, image_paths, tmp_path):
    model = tf.saved_model.load(captioner.export(tmp_path))
    images = tf.constant([path.read_bytes() for path in image_paths])
    outputs, expected = model.signatures["serving_default"](images), captioner.caption(image_paths)
    assert [text.decode() for text in outputs["caption"].numpy()] == [x.text for x in expected]
    np.testing.assert_allclose(outputs["score"], [x.score for x in expected], atol=1e-3)


def test_keras_model_summarizes_fits_and_round_trips(captioner, data, tmp_path, capsys):
    loaded = tfcaption.load(captioner.run.path, decoder=GRUDecoder)
    model, generator = loaded.model, np.random.default_rng(0)
    model.summary()
    assert "GRUDecoder" in capsys.readouterr().out
    inputs = {
        "regions": generator.random((8, 16, 24), np.float32),
        "pooled": generator.random((8, 24), np.float32),
        "token_ids": generator.integers(4, 20, (8, 5), np.int32),
    }
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-2), loss, jit_compile=False)
    losses = model.fit(inputs, inputs["token_ids"], epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert not np.array_equal(loaded.word_vectors, captioner.word_vectors)

    files = read_files(captioner.run.path)
    loaded.evaluate(data, "test", meteor=False)  # These are not the stored weights' scores.
    assert read_files(captioner.run.path) == files

    model.save(tmp_path / "gru.keras")
    np.savez(tmp_path / "inputs.npz", **inputs)
    environment = os.environ | {"PYTHONPATH": str(Path(gru_decoder.__file__).parent)}
    command = [sys.executable, "-c", PREDICT_PROGRAM]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), model(inputs), atol=1e-5)


def test_edited_decoder_does_not_resume(recipe, data, captioner):
    source, namespace = Path(gru_decoder.__file__).read_text(), {"__name__": "gru_decoder"}
    source = source.replace('@keras.saving.register_keras_serializable("tests")', "")
    files = read_files(captioner.run.path)
    exec(source.replace("Dropout(0.1)", "Dropout(0.2)"), namespace)
    with pytest.raises(tfcaption.InputError, match="code of GRUDecoder has changed"):
        tfcaption.train(recipe, data, captioner.run.path, decoder=namespace["GRUDecoder"])

    exec(source.replace("    def call", "    # A comment.\n    def call"), namespace)
    resumed = tfcaption.train(recipe, data, captioner.run.path, decoder=namespace["GRUDecoder"])
    assert resumed.history == captioner.history
    assert read_files(captioner.run.path) == files
