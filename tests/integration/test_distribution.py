"""Several devices or workers make the same updates as one, for every paper and stage."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tiny

import tfcaption
from tfcaption.data import make_shapes
from tfcaption.recipes import RECIPES
from tfcaption.runs.directory import RunDirectory

PROGRAM = Path(__file__).with_name("distributed_training.py")
TIMEOUT_SECONDS = 1200
# Every paper trains. Fine-tuning covers each encoder class, and self-critical training covers the
# decoders with a baseline, a condition and interpolated weights.
LATER_STAGES = dict.fromkeys(RECIPES, ()) | {
    "hard": ("self_critical",),
    "semantic": ("finetune",),
    "adaptive": ("finetune",),
    "eca": ("finetune",),
    "keyword": ("finetune", "self_critical"),
    "best": ("finetune", "self_critical"),
}


@pytest.fixture(scope="module")
def recipe(backbone):
    return tiny.recipe("eca", backbone, dropout=0, output_dropout=0, learning_rate=1e-3)


@pytest.fixture(scope="module")
def data(session_cache):
    """The last batch has one image, so one replica has none."""
    return make_shapes(17, 4, 4, size=64)


@pytest.fixture(scope="module")
def single_device_run(recipe, data, tmp_path_factory, without_xla):
    return tfcaption.train(recipe, data, tmp_path_factory.mktemp("single")).run


def describe_job(recipe, data, out, uses_xla=False, exit_step=None):
    job = {"settings": vars(recipe), "source": data.source["source"], "out": str(out)}
    return job | {"uses_xla": uses_xla, "exit_step": exit_step}


def start_process(jobs, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, PROGRAM, json.dumps(jobs)]
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def start_workers(jobs, cache):
    """Start two workers on the loopback interface, with one job each."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{x.getsockname()[1]}" for x in (a, b)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1))
    return [
        start_process([job], TF_CONFIG=json.dumps(config), TFCAPTION_CACHE=str(cache))
        for job, config in zip(jobs, configs, strict=True)
    ]


def wait_for_reports(processes):
    """Return the reports of all jobs of all processes."""
    try:
        outputs = [process.communicate(timeout=TIMEOUT_SECONDS) for process in processes]
    finally:
        for process in processes:
            process.kill()
    for process, (_, stderr) in zip(processes, outputs, strict=True):
        assert process.returncode == 0, stderr
    return [json.loads(line) for stdout, _ in outputs for line in stdout.splitlines()]


def assert_runs_close(run, expected):
    weights, expected_weights = run.read_weights(), expected.read_weights()
    assert weights.keys() == expected_weights.keys()
    for name, array in weights.items():
        np.testing.assert_allclose(array, expected_weights[name], atol=1e-5, err_msg=name)
    assert len(run.read_history()) == 2


@pytest.fixture(scope="module")
def two_device_runs(recipe, data, backbone, detector, tmp_path_factory):
    """By name, the run directory and the report of each job of one process with two devices."""
    root = tmp_path_factory.mktemp("mirrored")
    jobs = {"compiled": describe_job(recipe, data, root / "compiled", uses_xla=True)}
    for paper, stages in LATER_STAGES.items():
        settings = {f"{stage}_epochs": 1 for stage in stages}
        settings |= {"detector": detector} if paper == "adaptive" else {}
        staged = tiny.recipe(paper, backbone, epochs=1, beam=1, **settings)
        jobs[paper] = describe_job(staged, make_shapes(8, 1, 0, size=64), root / paper)
    reports = wait_for_reports([start_process(list(jobs.values()))])
    return {name: (RunDirectory(root / name), x) for name, x in zip(jobs, reports, strict=True)}


def test_two_devices_give_weights_of_one(two_device_runs, single_device_run):
    assert_runs_close(two_device_runs["compiled"][0], single_device_run)


@pytest.mark.parametrize("paper", RECIPES)
def test_paper_and_its_stages_run_on_two_devices(two_device_runs, paper):
    run, report = two_device_runs[paper]
    assert [x["stage"] for x in run.read_history()] == ["train", *LATER_STAGES[paper]]
    assert ("backbone/0" in run.read_weights()) == ("finetune" in LATER_STAGES[paper])
    # Compiled code cannot read a variable on another device, nor an int32 variable on a GPU.
    assert report["replica_counts"] == [2]
    assert "float32" in report["variable_dtypes"] and "int32" not in report["variable_dtypes"]


def test_two_workers_resume_after_failure_and_only_chief_writes(
    recipe, data, single_device_run, tmp_path
):
    run, cache = RunDirectory(tmp_path / "run"), tmp_path / "cache"
    job = describe_job(recipe, data, run.path)
    chief, worker = start_workers([job, job | {"exit_step": 5}], cache)
    try:
        stderr = worker.communicate(timeout=TIMEOUT_SECONDS)[1]
    finally:
        for process in (chief, worker):
            process.kill()
            process.communicate()
    assert worker.returncode == 9, stderr
    assert len(run.read_history()) == 1
    reports = wait_for_reports(start_workers([job | {"uses_xla": True}] * 2, cache))
    assert [report["has_run"] for report in reports] == [True, False]
    assert_runs_close(run, single_device_run)


@pytest.mark.parametrize("has_strategy", [False, True])
def test_evaluator_task_is_refused(recipe, data, tmp_path, monkeypatch, has_strategy):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"task": {"type": "evaluator", "index": 0}}))
    strategy = tf.distribute.get_strategy() if has_strategy else None
    with pytest.raises(tfcaption.InputError, match="evaluator"):
        tfcaption.train(recipe, data, tmp_path / "run", strategy=strategy)
    assert not (tmp_path / "run").exists()
