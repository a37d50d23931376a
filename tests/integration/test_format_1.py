"""Runs that the last release of format 1 wrote open unchanged, and unfinished ones resume."""

import functools
import json
import shutil

import numpy as np
import pytest
import tiny
from run_checks import assert_runs_equal, interrupt_at_call, read_files

import tfcaption
from tfcaption.data import make_shapes
from tfcaption.inference import loading
from tfcaption.runs.directory import RunDirectory
from tfcaption.runs.migrations.format_1_splits import load_format_1_dataset
from tfcaption.training import loop, planning
from tfcaption.training.train_step import TrainStep

PAPERS = ("nic", "hard", "semantic", "adaptive", "eca", "keyword", "best")
# The weights of a fine-tuned `nic`, in the order in which format 1 stored them.
FORMAT_1_NAMES = {
    "decoder/table": "decoder/token_embedding/embeddings",
    "decoder/word_bias": "decoder/output_bias",
    "decoder/words/kernel": "decoder/output_projection/kernel",
    "decoder/image/linear/kernel": "decoder/image_projection/linear/kernel",
    "decoder/image/linear/bias": "decoder/image_projection/linear/bias",
    "decoder/lstm/word/kernel": "decoder/cell/input_projection/kernel",
    "decoder/lstm/word/bias": "decoder/cell/input_projection/bias",
    "decoder/lstm/recurrent/kernel": "decoder/cell/recurrent/kernel",
    "tuned/0": "backbone/0",
    "tuned/1": "backbone/1",
}


@pytest.fixture(scope="module")
def stored_runs(real_data, tmp_path_factory):
    """A copy of the stored runs, with the location of their data made absolute."""
    if not (source := real_data.parent / "runs-format-1").is_dir():
        pytest.skip("needs runs-format-1 beside TFCAPTION_TEST_DATA")
    root = shutil.copytree(source, tmp_path_factory.mktemp("format-1") / "runs")
    for path in root.glob("*/run.json"):
        path.write_text(path.read_text().replace("../shared/data", real_data.as_posix()))
    with pytest.MonkeyPatch.context() as patch:
        load_backbone = functools.cache(loading.load_backbone)  # Seven runs share three.
        for module in loading, planning:
            patch.setattr(module, "load_backbone", load_backbone)
        yield root
        load_backbone.cache_clear()


@pytest.mark.parametrize("paper", PAPERS)
def test_stored_run_gives_its_captions_and_is_not_modified(stored_runs, real_data, paper):
    assert {path.stem for path in stored_runs.glob("*.json")} == set(PAPERS)
    expected = json.loads((stored_runs / f"{paper}.json").read_bytes())
    files, captioner = read_files(stored_runs / paper), tfcaption.load(stored_runs / paper)
    captions = captioner.caption([real_data / "flickr8k/Flicker8k_Dataset" / x for x in expected])
    assert [[x.text, pytest.approx(x.score, abs=0.01)] for x in captions] == list(expected.values())
    assert captioner.run.is_finished() and len(captioner.history) >= 12
    assert read_files(stored_runs / paper) == files


def test_repeated_training_command_modifies_nothing(stored_runs, real_data, command):
    run, options = stored_runs / "eca", ("--data", real_data / "flickr8k", "--limit", 16)
    settings = json.loads((run / "run.json").read_bytes())["recipe"]
    assignments = [f"{name}={value}" for name, value in settings.items() if name != "paper"]
    files = read_files(run)
    status, stdout, stderr = command("train", *options, "--out", run, "--set", *assignments)
    assert status == 0 and "CIDEr-D" in stdout, stderr
    assert read_files(run) == files


def test_evaluate_report_and_compare_read_stored_runs(stored_runs, command, tmp_path):
    run = RunDirectory(shutil.copytree(stored_runs / "eca", tmp_path / "eca"))
    stored, predictions = run.read_metrics()["val"], run.read_predictions("val")
    status, stdout, _ = command("evaluate", run.path, "--json")
    assert status == 0 and json.loads(stdout)["CIDEr"] == pytest.approx(stored["CIDEr"])
    assert run.read_predictions("val") == predictions
    assert command("report", run.path)[0] == 0 and run.has_file("report.html")
    status, stdout, _ = command("compare", run.path, stored_runs / "nic", "--json")
    assert status == 0
    assert json.loads(stdout)["systems"][0]["CIDEr"]["mean"] == pytest.approx(stored["CIDEr"])
    assert len(run.read_training_hashes()) == 16


def convert_to_format_1(run):
    """Rewrite an unfinished run of `nic` with the files and keys of format 1."""
    weights, (state, arrays) = run.read_weights(), run.read_checkpoint()
    config = json.loads((run.path / "run.json").read_bytes())
    del config["recipe"]["tokenizer"], config["recipe"]["features"]
    config = {
        key: config[key] for key in ("recipe", "backbone_checksum", "data", "decoder", "init")
    }
    config |= {"format": 1, "language": "en", "dictionary": []}
    (run.path / "run.json").write_text(json.dumps(config))
    for name in ("splits.json", "training_images.npz"):
        (run.path / name).unlink()
    np.savez(run.path / "weights.npz", **{old: weights[x] for old, x in FORMAT_1_NAMES.items()})

    slots = [f"{x}/{slot}" for x in FORMAT_1_NAMES.values() for slot in ("momentum", "velocity")]
    optimizer = [arrays["optimizer/iterations"], 0.0, *(arrays[f"optimizer/{x}"] for x in slots)]
    position = {key: getattr(state, key) for key in ("stage", "epoch", "batch", "history")} | {
        "images": state.images_checksum,
        "sums": {key: state.totals[key] for key in ("loss", "cross_entropy", "seconds")}
        | {"words": state.totals["num_tokens"], "captions": state.totals["num_captions"]}
        | {"watched": 0.0},
        "best": state.best_score,
        "stale": state.epochs_without_improvement,
    }
    np.savez(
        run.path / "resume.npz",
        **{old: arrays[new] for old, new in FORMAT_1_NAMES.items()},
        **{f"optimizer/{index}": array for index, array in enumerate(optimizer)},
        position=np.frombuffer(json.dumps(position).encode(), np.uint8),
    )


def test_run_interrupted_in_later_stage_resumes_in_its_own_splits(
    backbone, tmp_path, monkeypatch, without_xla
):
    """Format 1 kept the first images under `limit`, and lower-cased the captions."""
    source = make_shapes(40, 1, 0, size=64).source | {"limit": 24}
    old_data, recipe = load_format_1_dataset(**source), tiny.recipe("nic", backbone, beam=1)
    recipe = recipe.change(epochs=1, finetune_epochs=2, finetune_rate=1e-3)
    run, step = RunDirectory(tmp_path / "resumed"), TrainStep.__call__

    def copy_run_and_step(self, shards, stage_step, global_step):
        if global_step == 7:
            shutil.copytree(tmp_path / "expected", run.path)
        return step(self, shards, stage_step, global_step)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(TrainStep, "__call__", copy_run_and_step)
        expected = tfcaption.train(recipe, old_data, tmp_path / "expected", tokenizer="normalized")
    convert_to_format_1(run)
    data = tfcaption.load_dataset(**source)
    assert data.splits != old_data.splits
    with interrupt_at_call(TrainStep, "__call__", 1):  # This upgrades run.json, but no arrays.
        tfcaption.train(recipe, data, run.path)
    assert_runs_equal(tfcaption.train(recipe, data, run.path).run, expected.run)
    assert run.load_dataset().splits == old_data.splits
