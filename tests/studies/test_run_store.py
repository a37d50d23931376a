import keras
import numpy as np
import pytest
import tiny

import tfcaption
from tfcaption import InputError
from tfcaption.studies import Claim, RunDirectory, Study, StudyRunner, System
from tfcaption.training.pipeline import train_model

DECODER_SOURCE = "class Variant(keras.Layer):\n    def call(self, inputs): return inputs * {}"


def define_decoder(factor):
    """Define a class without a source file, as a notebook cell does."""
    namespace = {"keras": keras, "__name__": "__main__"}
    exec(DECODER_SOURCE.format(factor), namespace)
    return namespace["Variant"]


def get_run_paths(study, data, **options):
    runner = StudyRunner(study, data, **options)
    return {runner.store.get_path(system, 0) for system in study.systems}


def test_studies_share_runs_of_equal_recipes(paper_studies, shapes_data, shapes_source):
    paths = {name: get_run_paths(study, shapes_data) for name, study in paper_studies.items()}
    assert paths["soft"] < paths["hard"] < paths["adaptive"]
    assert len(paths["semantic"]) == len(paper_studies["semantic"].systems)
    assert paths["eca"].isdisjoint(paths["hard"])
    assert paths["soft"].isdisjoint(get_run_paths(paper_studies["soft"], f"{shapes_source},seed=1"))


def test_edited_decoder_gets_new_run(shapes_data):
    def create_study(factor):
        variant = System("variant", "soft", decoder=define_decoder(factor))
        return Study("x", [Claim(variant, System("soft", "soft"))])

    first, same, edited = (get_run_paths(create_study(x), shapes_data) for x in (2, 2, 3))
    assert first == same and len(first) == 2
    assert len(first & edited) == 1


def test_indistinguishable_decoders_are_refused(shapes_data):
    systems = [System(name, "soft", decoder=define_decoder(2)) for name in "ab"]
    with pytest.raises(InputError, match="same name and code"):
        StudyRunner(Study("x", [Claim(*systems)]), shapes_data)


@pytest.mark.parametrize(("setting", "value"), [("backbone", "a.keras"), ("features", ".")])
def test_replaced_file_gets_new_runs(paper_studies, shapes_data, tmp_path, setting, value):
    paths = set()
    for content in ("first", "second"):
        (tmp_path / "a.keras").write_text(content)
        settings = {setting: str(tmp_path / value)}
        paths |= get_run_paths(paper_studies["soft"], shapes_data, settings=settings)
    assert len(paths) == 4


def test_run_continued_from_ablation_equals_direct_run(
    paper_studies, shapes_data, backbone, tmp_path, capsys
):
    study, data = paper_studies["best"], shapes_data.limit(8)
    ablation, best, _ = study.systems
    settings = tiny.SETTINGS | {"feature_units": 32, "attention_units": 16, "beam": 2}
    settings |= {"backbone": backbone, "epochs": 1, "self_critical_epochs": 1}
    store = StudyRunner(study, data, runs=tmp_path, settings=settings).store
    store.train_run(best, 1)
    assert capsys.readouterr().err.count("Epoch 1 (train)") == 1
    continued, direct = RunDirectory(store.get_path(best, 1)), RunDirectory(tmp_path / "direct")
    assert continued.read_history()[:-1] == RunDirectory(store.get_path(ablation, 1)).read_history()

    train_model(store.recipes[best].change(seed=1), data, direct)
    assert continued.read_metadata() == direct.read_metadata()
    losses = [[row["loss"] for row in run.read_history()] for run in (continued, direct)]
    assert losses[0] == losses[1]
    np.testing.assert_equal(continued.read_weights(), direct.read_weights())

    # An existing run is never replaced by a copy, even if it cannot resume.
    (continued.path / "resume.npz").unlink()
    with pytest.raises(tfcaption.InputError, match=r"resume\.npz"):
        StudyRunner(study, data, runs=tmp_path, settings=settings).store.train_run(best, 1)
    np.testing.assert_equal(continued.read_weights(), direct.read_weights())
