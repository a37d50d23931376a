"""The training step with each hand-made kernel replaced by its plain version."""

import time
from contextlib import ExitStack
from statistics import median
from unittest import mock

import tensorflow as tf

import tfcaption
from benchmarks.training import prepare_training
from tfcaption.layers._kernels import (
    additive_scores,
    barrier,
    buffer_write,
    deferred_product,
)
from tfcaption.recipes import Recipe
from tfcaption.training.train_step import TrainStep

NUM_ROUNDS = 9
PLAIN_VERSIONS = {
    "additive_scores": (additive_scores, "compute_scores", additive_scores.compute_scores_plain),
    "prevent_fusion": (barrier, "prevent_fusion", lambda x: x),
    "deferred_product": (deferred_product, "defer_gradients", lambda embedded, _: embedded),
    "write_row": (buffer_write, "write_row", buffer_write.write_row_plain),
}


def measure_kernels(recipe: Recipe, shape: tuple[int, int], source: str) -> dict[str, float]:
    """Return the seconds of one step: under "" with every kernel, and under a name without it.

    The variants take turns on one batch, so that a drift in the machine's speed affects them alike.
    """
    with prepare_training(recipe, shape, tfcaption.load_dataset(source)) as (step, _, dataset):
        batches = sorted(dataset.take(15), key=lambda shards: len(shards[0]["captions"].targets))
        shards, steps = batches[len(batches) // 2], {}
    for name in ("", *PLAIN_VERSIONS):
        with ExitStack() as stack:
            if name:
                stack.enter_context(mock.patch.object(*PLAIN_VERSIONS[name]))
            strategy = tf.distribute.get_strategy()
            steps[name] = TrainStep(step.bundle, step.stage, step.num_steps, strategy)
            steps[name](shards, 0, 0)
    times: dict[str, list[float]] = {name: [] for name in steps}
    for index in range(NUM_ROUNDS):
        for name, variant in steps.items():
            start = time.perf_counter()
            variant(shards, index, index)
            times[name].append(time.perf_counter() - start)
    return {name: median(values) for name, values in times.items()}
