"""Keras's own callbacks in `train`."""

import csv

import keras
import numpy as np
import pytest
import tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfcaption
from tfcaption.data import make_shapes

LEARNING_RATES = [1e-2, 1e-2, 0.0]


@pytest.fixture(scope="module")
def data(session_cache):
    """CIDEr-D of one validation image is 0: it never improves, and the last epoch is kept."""
    return make_shapes(24, 1, 0, size=64)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("callbacks")


@pytest.fixture(scope="module")
def recipe(backbone):
    return tiny.recipe("nic", backbone, epochs=9, patience=9, schedule="constant", beam=1)


@pytest.fixture(scope="module")
def captioner(recipe, data, directory, without_xla):
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: LEARNING_RATES[epoch]),
        keras.callbacks.CSVLogger(directory / "log.csv"),
        keras.callbacks.EarlyStopping("val_CIDEr", patience=2, mode="max"),
        keras.callbacks.TensorBoard(directory / "logs", histogram_freq=1),
        keras.callbacks.ModelCheckpoint(directory / "{epoch}.keras"),
    ]
    return tfcaption.train(recipe, data, directory / "run", callbacks=callbacks)


def test_early_stopping_finishes_run(captioner, recipe, data):
    assert len(captioner.history) == 3 and captioner.run.is_finished()
    assert tfcaption.train(recipe, data, captioner.run.path).history == captioner.history


def test_csv_logger_receives_loss_and_validation_scores(captioner, directory):
    with (directory / "log.csv").open() as file:
        rows = list(csv.DictReader(file))
    for column, key in {"loss": "loss", "val_CIDEr": "CIDEr", "val_Bleu_1": "Bleu_1"}.items():
        assert [float(row[column]) for row in rows] == [x[key] for x in captioner.history]
    assert [float(row["learning_rate"]) for row in rows] == pytest.approx(LEARNING_RATES)


@pytest.mark.parametrize(
    ("subdirectory", "tag"),
    [("logs/train", "epoch_loss"), ("logs/validation", "epoch_CIDEr"), ("run/tensorboard", "loss")],
)
def test_tensorboard_has_one_event_per_epoch(captioner, directory, subdirectory, tag):
    assert len(EventAccumulator(str(directory / subdirectory)).Reload().Tensors(tag)) == 3


def test_checkpoints_hold_weights_that_follow_scheduled_rate(captioner, directory):
    first, second, third = (
        keras.saving.load_model(directory / f"{epoch}.keras", compile=False).get_weights()
        for epoch in (1, 2, 3)
    )
    assert not np.array_equal(first[0], second[0])
    np.testing.assert_equal(third, second)
    np.testing.assert_equal(captioner.model.get_weights(), third)


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        ([keras.callbacks.ReduceLROnPlateau("loss")], "schedule=constant"),
        (keras.callbacks.History(), "list of keras"),
        ([keras.callbacks.History], "list of keras"),
    ],
)
def test_unusable_callbacks_are_refused(recipe, data, tmp_path, callbacks, message):
    with pytest.raises(tfcaption.InputError, match=message):
        tfcaption.train(recipe, data, tmp_path / "run", callbacks=callbacks, schedule="cosine")
    assert not (tmp_path / "run").exists()
