"""The papers' studies and their commands, on tiny runs that the tests share."""

import ast
import json
import re
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
import tiny
from PIL import Image

import tfcaption
from experiments import control, grounding, preset, tables
from experiments.command import RESULTS_DIRECTORY, run_study_command
from tfcaption.papers.soft import SoftDecoder
from tfcaption.studies import (
    Claim,
    RunDirectory,
    Study,
    StudyResult,
    StudyRunner,
    System,
    measure_grounding,
)
from tfcaption.studies.scoring import HUMAN_BASELINE, NEAREST_BASELINE
from tfcaption.utils.files import check_output_path

SETTINGS = tiny.SETTINGS | {"feature_units": 32, "attention_units": 16, "epochs": 1, "beam": 2}


class NormalizedDecoder(SoftDecoder):
    def __init__(self, vocabulary_size, **kwargs):
        super().__init__(vocabulary_size, **kwargs)
        self.normalization = keras.layers.LayerNormalization()

    def prepare(self, inputs, noise):
        return super().prepare(inputs | {"regions": self.normalization(inputs["regions"])}, noise)


@pytest.fixture(scope="module", autouse=True)
def hide_java():
    """METEOR takes longer to start than these runs take to train."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        yield


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def arguments(directory, shapes_source, backbone):
    paths = ["--runs", str(directory), "--results", str(directory)]
    settings = [f"{name}={value}" for name, value in (SETTINGS | {"backbone": backbone}).items()]
    return ["--data", shapes_source, *paths, "--one-seed", "--set", *settings]


@pytest.fixture(scope="module")
def results_path(paper_studies, arguments, directory):
    assert run_study_command(paper_studies["soft"], arguments) == 0
    [path] = directory.glob("*.json")
    return path


@pytest.fixture(scope="module")
def run_paths(results_path, directory):
    systems = StudyResult.load(results_path).systems[:2]
    return {system["name"]: directory / "shapes-en" / system["runs"][0] for system in systems}


def test_modules_import_public_names_only():
    modules = {
        node.module
        for path in RESULTS_DIRECTORY.parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tfcaption")
    }
    assert modules == {"tfcaption", "tfcaption.cli", "tfcaption.studies"}


def test_paper_studies_declare_valid_recipes_on_one_backbone(paper_studies):
    for name, study in paper_studies.items():
        recipes = study.create_recipes({"epochs": "3"}).values()
        assert study.name == name
        assert {(x.backbone, x.epochs) for x in recipes} == {(study.settings["backbone"], 3)}
        assert all((claim.kind == "bound") == claim.method.oracle for claim in study.claims)


def test_committed_results_files_are_replaceable_by_their_commands(paper_studies, shapes_data):
    paths = sorted(RESULTS_DIRECTORY.glob("*.json"))
    assert paths
    for path in paths:
        check_output_path(path)
        result = StudyResult.load(path)
        data = replace(shapes_data, name=result.data, language=result.language)
        settings = dict(result.changes)
        options = {"kind": settings.pop("kind", None), "split": result.split}
        runner = StudyRunner(paper_studies[result.study], data, settings=settings, **options)
        assert runner.get_results_filename() == path.name


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["eca=false"], "no setting 'eca'"),
        (["epochs"], "KEY=VALUE"),
        (["--minutes", "-1"], "--minutes must be 0 or more"),
        (["epochs=9", "--minutes", "0"], "No run of this study is finished, and --minutes 0"),
    ],
)
def test_invalid_command_exits_with_status_2(paper_studies, arguments, capsys, extra, message):
    assert run_study_command(paper_studies["soft"], [*arguments, *extra]) == 2
    assert message in capsys.readouterr().err


def test_study_scores_equal_validation_scores(results_path, run_paths, capsys):
    result = StudyResult.load(results_path)
    nic, soft, nearest, human = result.systems
    assert [x["name"] for x in result.systems] == ["nic", "soft", NEAREST_BASELINE, HUMAN_BASELINE]
    [epoch] = RunDirectory(run_paths["soft"]).read_history()
    assert soft["figures"]["Bleu_1"] == pytest.approx(epoch["Bleu_1"], rel=1e-4)
    difference = soft["figures"]["CIDEr"] - nic["figures"]["CIDEr"]
    assert result.claims[0]["by_seed"] == pytest.approx([difference], abs=1e-4)
    assert nearest["figures"]["copied"] == 1
    assert "refs:4" in human["signature"]
    assert tables.main([str(results_path)]) == 0
    row = r"\| soft \| shapes, val \| ours, (with or )?without the brevity penalty \|"
    assert re.search(row, capsys.readouterr().out)


def test_repeated_command_reuses_runs_and_scores(
    paper_studies, arguments, results_path, run_paths, directory, monkeypatch
):
    def read_outputs():
        return results_path.read_bytes(), RunDirectory(run_paths["soft"]).read_history()

    expected = read_outputs()
    with monkeypatch.context() as patch:
        patch.setattr(tfcaption, "load", None)
        patch.setattr("tfcaption.training.pipeline.train_model", None)
        assert run_study_command(paper_studies["soft"], arguments) == 0
    assert read_outputs() == expected

    shutil.rmtree(directory / "shapes-en" / "scores")
    results_path.unlink()
    assert run_study_command(paper_studies["soft"], [*arguments, "--minutes", "0"]) == 0
    assert read_outputs() == expected


def test_custom_decoder_study_excludes_training_duplicates(
    run_paths, shapes_data, backbone, directory, tmp_path
):
    train, test = shapes_data.splits["train"], shapes_data.splits["test"]
    Image.open(train[0].image).save(tmp_path / "copy.bmp")
    copy = replace(train[0], id="copy", image=tmp_path / "copy.bmp")
    data = replace(shapes_data, splits={**shapes_data.splits, "test": (copy, *test)})
    variant, soft = System("variant", "soft", decoder=NormalizedDecoder), System("soft", "soft")
    settings = SETTINGS | {"backbone": backbone, "tokenizer": "normalized"}
    study = Study("x", [Claim(variant, soft)], settings=settings)
    result = StudyRunner(study, data, runs=directory, split="test", seeds=1).run()

    assert result.systems[0]["runs"] == [run_paths["soft"].name]
    variant_run = RunDirectory(directory / "shapes-en" / result.systems[1]["runs"][0])
    assert variant_run.read_metadata().decoder == "NormalizedDecoder"
    assert len(result.systems) == 4
    assert all(f"|images:{len(test)}|" in system["signature"] for system in result.systems)
    assert "Excluded images of the test split: 1." in result.format_report()


def test_keyword_oracle_similar_protocol_and_control(
    paper_studies, run_paths, shapes_data, backbone, directory, capsys
):
    study = paper_studies["keyword"]
    settings = SETTINGS | {"backbone": backbone, "keyword_units": 32, "beam": 2}
    runner = StudyRunner(study, shapes_data, runs=directory, seeds=1, settings=settings)
    systems = {(x["name"], x["protocol"]): x for x in runner.run().systems}
    own, similar = systems["keyword", "own"], systems["keyword", "similar"]
    oracle = systems["keyword, true keywords", "own"]
    assert oracle["oracle"] and oracle["runs"] == own["runs"] == similar["runs"]
    assert own["figures"]["distinct"] == similar["figures"]["distinct"]
    assert own["figures"]["Bleu_1"] != similar["figures"]["Bleu_1"]
    assert (HUMAN_BASELINE, "similar") not in systems

    assert control.main([str(runner.directory / own["runs"][0]), "--limit", "2", "--json"]) == 0
    measured = json.loads(capsys.readouterr().out)
    assert (measured["images"], measured["held"]["require"]) == (2, 1)
    assert 1 <= measured["distinct_candidates"] <= measured["candidates"]
    assert control.main([str(run_paths["nic"])]) == 2
    assert "Expected a run of the paper keyword" in capsys.readouterr().err


def test_uniform_attention_is_at_chance_level(run_paths, monkeypatch, capsys):
    captioner = tfcaption.load(run_paths["soft"])
    decoder = captioner.bundles[0].decoder
    for weight in decoder.attention.weights:
        weight.assign(0 * weight)
    [token_id] = captioner.vocabulary.encode(["circle"])
    decoder.output_bias.assign(100 * np.eye(len(captioner.vocabulary))[token_id])
    result = measure_grounding(captioner)
    assert result.words > 0 and result.not_in_scene > 0
    assert result.on_box == result.on_box_shapes == pytest.approx(result.chance)
    assert result.beta_function is None

    assert grounding.main([str(run_paths["nic"]), "--limit", "2"]) == 2
    assert "no attention over image regions" in capsys.readouterr().err
    monkeypatch.setattr(grounding, "measure_grounding", lambda *_, **__: result)
    assert grounding.main([str(run_paths["soft"])]) == 0
    assert f"| soft | {result.words} | {result.not_in_scene} |" in capsys.readouterr().out


def test_preset_command_writes_float16_weights(run_paths, tmp_path):
    assert preset.main([str(run_paths["nic"]), str(tmp_path / "preset")]) == 0
    weights = RunDirectory(tmp_path / "preset").read_weights()
    assert {array.dtype.name for array in weights.values()} == {"float16"}
