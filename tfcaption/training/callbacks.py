"""The callback that every run has, and the validation of a user's callbacks."""

import logging
from collections.abc import Sequence
from pathlib import Path

import keras
import tensorflow as tf

from tfcaption.errors import InputError
from tfcaption.recipes import Recipe

logger = logging.getLogger(__name__)

LEARNING_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


def check_callbacks(callbacks: Sequence[keras.callbacks.Callback], recipe: Recipe) -> None:
    """Raise `InputError` now for callbacks that would fail after feature extraction."""
    if not isinstance(callbacks, Sequence) or not all(
        isinstance(callback, keras.callbacks.Callback) for callback in callbacks
    ):
        raise InputError(
            "`callbacks` must be a list of keras.callbacks.Callback instances. "
            f"Received: {callbacks!r}",
            parameter="callbacks",
        )
    for callback in callbacks:
        if isinstance(callback, LEARNING_RATE_CALLBACKS) and recipe.schedule != "constant":
            raise InputError(
                f"{type(callback).__name__} sets the learning rate, so it requires "
                f"`schedule=constant`. Received: schedule={recipe.schedule!r}",
                parameter="schedule",
            )


class EpochSummaryWriter(keras.callbacks.Callback):
    """Writes each epoch's logs as TensorBoard scalars. A write error does not stop training."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        try:
            writer = tf.summary.create_file_writer(str(self.directory))
            with writer.as_default(epoch + 1):
                for name, value in logs.items():
                    tf.summary.scalar(name.removeprefix("val_"), value)
            writer.close()
        except tf.errors.OpError as error:
            logger.warning(f"The TensorBoard summaries were not written: {error.message}")
