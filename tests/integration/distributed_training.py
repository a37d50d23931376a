"""The training process of `test_distribution.py`. It prints a JSON report for each job.

It uses the cluster in `TF_CONFIG` if there is one, and otherwise two logical CPU devices.
"""

import json
import os
import sys

import tensorflow as tf

import tfcaption
from tfcaption.training import self_critical, train_step


def create_mirrored_strategy():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def run_job(strategy, settings, source, out, uses_xla, exit_step):
    run_step, replica_counts, variable_dtypes = train_step.TrainStep.__call__, set(), set()

    def inspect_and_run_step(step, shards, stage_step, global_step):
        if global_step == exit_step:
            os._exit(9)
        for variable in (*step.bundle.encoder.variables, *step.bundle.decoder.variables):
            replica_counts.add(len(step.strategy.experimental_local_results(variable.value)))
        return run_step(step, shards, stage_step, global_step)

    def record_variable(create_variable, **kwargs):
        variable = create_variable(**kwargs)
        variable_dtypes.add(variable.dtype.name)
        return variable

    train_step.supports_xla = self_critical.supports_xla = lambda *layers: uses_xla
    train_step.TrainStep.__call__ = inspect_and_run_step
    with tf.variable_creator_scope(record_variable):
        paper = settings.pop("paper")
        captioner = tfcaption.train(paper, source, out, strategy=strategy, **settings)
    train_step.TrainStep.__call__ = run_step
    return {
        "has_run": captioner.run is not None,
        "replica_counts": sorted(replica_counts),
        "variable_dtypes": sorted(variable_dtypes),
    }


if __name__ == "__main__":
    strategy = None if "TF_CONFIG" in os.environ else create_mirrored_strategy()
    for job in json.loads(sys.argv[1]):
        print(json.dumps(run_job(strategy, **job)))
