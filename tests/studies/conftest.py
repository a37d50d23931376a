from importlib import import_module
from pathlib import Path

import pytest

import tfcaption
from tfcaption.studies import StudyRunner
from tfcaption.studies.run_store import TrainingTimeoutError
from tfcaption.studies.score_cache import Measurement

IMAGE_COUNT = 40


class ScriptedRunner(StudyRunner):
    """Instead of training, each system copies the references of a given number of images.

    Args:
        correct_counts: That number, by system name; 20 by default.
        max_runs: The number of runs after which training times out.
    """

    def __init__(self, study, data, correct_counts, max_runs=100, **options):
        super().__init__(study, data, **options)
        self.correct_counts, self.max_runs, self.trained_runs = correct_counts, max_runs, set()

    def _measure_runs(self, system, seeds, protocol):
        required_runs = self.trained_runs | {(system.name, seed) for seed in seeds}
        if len(required_runs) > self.max_runs:
            raise TrainingTimeoutError
        self.trained_runs = required_runs
        references = {i: [f"a{i} b{i} c{i} d{i}"] for i in range(IMAGE_COUNT)}
        correct_count = self.correct_counts.get(system.name, 20)
        captions = {i: text if i < correct_count else "wrong" for i, [text] in references.items()}
        scores = tfcaption.score(captions, references, metrics=["Bleu", "ROUGE_L", "CIDEr"])
        statistics = {"copied": 0.0, "distinct": 0.8, "dangling": 0.01, "minutes": 1.0}
        return Measurement(scores, statistics, tuple(Path(f"seed{seed}") for seed in seeds))

    def _measure_baselines(self, system, protocol):
        return {}


@pytest.fixture(scope="session")
def paper_studies():
    names = ("soft", "hard", "semantic", "adaptive", "eca", "keyword", "capdec", "best")
    return {name: import_module(f"experiments.{name}").STUDY for name in names}


@pytest.fixture(scope="session")
def shapes_source():
    return "shapes:train=24,val=8,test=8,size=32"


@pytest.fixture(scope="session")
def shapes_data(shapes_source):
    return tfcaption.load_dataset(shapes_source)


@pytest.fixture
def create_scripted_runner(shapes_data, tmp_path):
    def create_runner(study, correct_counts, **options):
        return ScriptedRunner(study, shapes_data, correct_counts, runs=tmp_path, **options)

    return create_runner
