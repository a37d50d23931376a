"""An interrupted run resumes to the weights of an uninterrupted one."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tiny
from run_checks import assert_runs_equal, format_settings, interrupt_at_call, read_files

import tfcaption
from tfcaption.data import make_shapes
from tfcaption.features.cache import FeatureCache
from tfcaption.runs.directory import RunDirectory
from tfcaption.training import loop
from tfcaption.training.train_step import TrainStep

pytestmark = pytest.mark.usefixtures("without_xla")

EMBEDDINGS = "decoder/token_embedding/embeddings"
# Receives SIGKILL with half of the second checkpoint written.
KILLED_WHILE_SAVING = """
import os, signal, sys
import numpy as np
from tfcaption.cli.main import main
from tfcaption.training import train_step

savez, checkpoints = np.savez, []

def save_and_kill(path, **arrays):
    savez(path, **arrays)
    checkpoints.extend({"training_state"} & arrays.keys())
    if len(checkpoints) == 2:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)

np.savez = save_and_kill
train_step.supports_xla = lambda *layers: False
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def recipe(backbone):
    """Hard attention has the most state: samples, dropout and a moving baseline."""
    return tiny.recipe("hard", backbone, epochs=4)


@pytest.fixture(scope="module")
def uninterrupted(recipe, shapes, tmp_path_factory, without_xla):
    return tfcaption.train(recipe, shapes, tmp_path_factory.mktemp("uninterrupted")).run


def test_resume_after_interrupts_in_extraction_epoch_and_saving(
    recipe, shapes, uninterrupted, tmp_path, monkeypatch
):
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    run = RunDirectory(tmp_path / "run")
    for call in [
        (FeatureCache, "write", 11),
        (TrainStep, "__call__", 5),
        (RunDirectory, "write_history", 2),
    ]:
        with interrupt_at_call(*call):
            tfcaption.train(recipe, shapes, run.path)
    assert len(run.read_history()) == 1
    assert "unfinished" in " ".join(tfcaption.load(run.path).evaluate(shapes)["notes"])
    assert "unfinished" not in " ".join(run.read_metrics()["val"]["notes"])
    assert_runs_equal(tfcaption.train(recipe, shapes, run.path).run, uninterrupted)


def test_resume_after_kill_while_saving(recipe, shapes, uninterrupted, tmp_path):
    arguments = ["train", "--data", shapes.source["source"], *format_settings(recipe)]
    process = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, *arguments, "--out", tmp_path],
        capture_output=True,
    )
    assert process.returncode == -signal.SIGKILL, process.stderr.decode()
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    assert_runs_equal(tfcaption.train(recipe, shapes, tmp_path).run, uninterrupted)
    assert not list(tmp_path.glob(".partial-*"))


def test_full_disk_is_reported_and_resumable(recipe, shapes, uninterrupted, tmp_path, monkeypatch):
    fsync = os.fsync

    def fail_after_first_checkpoint(descriptor):
        if (tmp_path / "resume.npz").exists():
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(tfcaption.InputError, match="No space"):
        patch.setattr(os, "fsync", fail_after_first_checkpoint)
        tfcaption.train(recipe, shapes, tmp_path)
    assert_runs_equal(tfcaption.train(recipe, shapes, tmp_path).run, uninterrupted)


@pytest.fixture(scope="module")
def unscored_shapes(session_cache):
    """CIDEr-D of one validation image is 0, so each epoch ties with the best and is kept."""
    return make_shapes(24, 1, 0, size=64)


def test_self_critical_share_is_kept_after_resume(backbone, unscored_shapes, tmp_path, monkeypatch):
    data = unscored_shapes
    saved_weights, write_weights = [], RunDirectory.write_weights

    def record_weights(run, arrays):
        saved_weights.append(arrays)
        write_weights(run, arrays)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(RunDirectory, "write_weights", record_weights)
    recipe = tiny.recipe("best", backbone, epochs=1, self_critical_epochs=2, beam=2)
    with interrupt_at_call(TrainStep, "__call__", 8):
        tfcaption.train(recipe, data, tmp_path / "quarter", self_critical_share=0.25)
    assert len(saved_weights) == 2
    quarter = tfcaption.train(recipe, data, tmp_path / "quarter", self_critical_share=0.25).run
    whole = tfcaption.train(recipe, data, tmp_path / "whole", self_critical_share=1).run
    initial = saved_weights[0][EMBEDDINGS]
    quarter, whole = (run.read_weights()[EMBEDDINGS] for run in (quarter, whole))
    assert np.abs(whole - initial).max() > 1e-4
    np.testing.assert_allclose(quarter, initial + 0.25 * (whole - initial), atol=1e-6)


def test_resume_in_later_stages(backbone, unscored_shapes, tmp_path):
    data = unscored_shapes
    recipe = tiny.recipe("nic", backbone, epochs=1, finetune_epochs=2, self_critical_epochs=1)
    expected = tfcaption.train(recipe, data, tmp_path / "expected").run
    # First, between a stage's first weights and the checkpoint that follows them.
    for call in (loop.TrainingLoop, "_save_checkpoint", 3), (TrainStep, "__call__", 5):
        with interrupt_at_call(*call):
            tfcaption.train(recipe, data, tmp_path / "resumed")
        assert "backbone/0" in RunDirectory(tmp_path / "resumed").read_weights()
    early = tfcaption.load(tmp_path / "resumed")
    early.evaluate(data, meteor=False)  # These scores must not outlive their weights.
    assert_runs_equal(tfcaption.train(recipe, data, tmp_path / "resumed").run, expected)
    stages = [record["stage"] for record in expected.read_history()]
    assert stages == ["train", "finetune", "finetune", "self_critical"]

    # A captioner that was loaded before training finished does not replace the stored scores.
    files = read_files(early.run.path)
    assert early.evaluate(data, meteor=False)["images"] == 1
    assert read_files(early.run.path) == files


def test_finished_run_is_not_trained_again(recipe, shapes, uninterrupted, monkeypatch):
    history, files = uninterrupted.read_history(), read_files(uninterrupted.path)
    monkeypatch.setattr(TrainStep, "__call__", None)
    assert tfcaption.train(recipe, shapes, uninterrupted.path).history == history
    assert read_files(uninterrupted.path) == files


@pytest.mark.parametrize("change", [{"epochs": 5}, {"seed": 1}, {"units": 8}])
def test_other_recipe_is_refused_without_changes(recipe, shapes, uninterrupted, change):
    files = read_files(uninterrupted.path)
    with pytest.raises(tfcaption.InputError, match=f"{next(iter(change))} was .*`init="):
        tfcaption.train(recipe, shapes, uninterrupted.path, **change)
    assert read_files(uninterrupted.path) == files


def test_other_data_is_refused(recipe, shapes, uninterrupted):
    edited = replace(shapes, splits=shapes.splits | {"train": shapes.splits["train"][1:]})
    for data in shapes.limit(20), edited:
        with pytest.raises(tfcaption.InputError, match="its data"):
            tfcaption.train(recipe, data, uninterrupted.path)


def test_second_process_is_refused(recipe, shapes, uninterrupted):
    with uninterrupted.acquire_lock(), pytest.raises(tfcaption.InputError, match="Another process"):
        tfcaption.train(recipe, shapes, uninterrupted.path)


@pytest.mark.parametrize("name", ["weights.npz", "resume.npz"])
def test_run_with_missing_file_is_refused(recipe, shapes, uninterrupted, tmp_path, name):
    copy = shutil.copytree(uninterrupted.path, tmp_path / "copy")
    (copy / name).unlink()
    with pytest.raises(tfcaption.InputError, match=f"{name} is missing"):
        tfcaption.train(recipe, shapes, copy)
