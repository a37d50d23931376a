"""The devices and workers that train together."""

import functools
import json
import os

import tensorflow as tf

from tfcaption.errors import InputError


def select_strategy(strategy: tf.distribute.Strategy | None = None) -> tf.distribute.Strategy:
    """Return `strategy`, else one for the workers of `TF_CONFIG`, all GPUs or one device."""
    if config := os.environ.get("TF_CONFIG"):
        try:
            if json.loads(config).get("task", {}).get("type") == "evaluator":
                raise ValueError(
                    'the task type "evaluator" is not supported, since the chief validates. '
                    'Expected "chief" or "worker".'
                )
            return strategy or _create_strategy(tf.distribute.MultiWorkerMirroredStrategy)
        except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(f"Cannot start the task that TF_CONFIG names: {error}") from error
    if strategy is None and len(tf.config.list_logical_devices("GPU")) > 1:
        return _create_strategy(tf.distribute.MirroredStrategy)
    return strategy or tf.distribute.get_strategy()


@functools.cache
def _create_strategy(cls: type[tf.distribute.Strategy]) -> tf.distribute.Strategy:
    return cls()


class Cluster:
    """A distribution strategy, and this process's role in it.

    Attributes:
        replica_ids: The replicas that run in this process.
        is_chief: Whether this process writes the run directory.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = select_strategy(strategy)
        ids = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(context.replica_id_in_sync_group)
        )
        self.replica_ids = [int(x) for x in self.strategy.experimental_local_results(ids)]
        self.is_chief = 0 in self.replica_ids

    def broadcast_from_chief(self, value: float) -> float:
        """Return the chief's `value`. Workers on different hardware must agree on when to stop."""
        if len(self.replica_ids) == self.strategy.num_replicas_in_sync:
            return value
        values = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(value * (context.replica_id_in_sync_group == 0), tf.float64)
        )
        return float(self.strategy.reduce("sum", values, None))
