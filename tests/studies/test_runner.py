import math
import subprocess
import sys
from pathlib import Path

import pytest

from tfcaption import InputError
from tfcaption.studies import StudyRunner, Verdict

ROOT = Path(__file__).parents[2]
HOLDS, FAILS, INCONCLUSIVE, NEEDS_SEEDS, NOT_RUN = Verdict


def get_verdicts(result):
    return [(len(claim["by_seed"]), claim["verdict"]) for claim in result.claims]


@pytest.mark.parametrize(
    ("name", "correct_counts", "seeds", "expected"),
    [
        ("hard", {"nic": 0, "hard": 39, "soft": 40}, None, [(1, HOLDS), (3, INCONCLUSIVE)]),
        ("hard", {"nic": 40, "hard": 1, "soft": 0}, 1, [(1, FAILS), (1, NEEDS_SEEDS)]),
        ("hard", {"nic": 40, "hard": 1, "soft": 0}, 2, [(2, FAILS), (2, NEEDS_SEEDS)]),
        ("hard", {"nic": 0, "hard": 39, "soft": 40}, 4, [(4, HOLDS), (4, INCONCLUSIVE)]),
        ("eca", {"eca": 40, "hard": 0}, None, [(1, HOLDS), (3, HOLDS)]),
    ],
)
def test_seed_counts_and_verdicts(
    create_scripted_runner, paper_studies, name, correct_counts, seeds, expected
):
    result = create_scripted_runner(paper_studies[name], correct_counts, seeds=seeds).run()
    assert get_verdicts(result) == expected
    assert not result.timed_out


@pytest.mark.parametrize(
    ("max_runs", "expected"),
    [
        (2, [(1, NEEDS_SEEDS), (0, NOT_RUN)]),
        (3, [(1, NEEDS_SEEDS), (1, HOLDS)]),
        (6, [(1, NEEDS_SEEDS), (1, HOLDS)]),
        (7, [(3, INCONCLUSIVE), (1, HOLDS)]),
    ],
)
def test_timeout_covers_first_seeds_first(
    create_scripted_runner, paper_studies, max_runs, expected
):
    result = create_scripted_runner(paper_studies["hard"], {"soft": 0}, max_runs=max_runs).run()
    assert get_verdicts(result) == expected
    assert len(result.systems) == min(max_runs, 3)
    assert result.timed_out == (max_runs < 7)


def test_kind_trains_only_its_systems(create_scripted_runner, paper_studies):
    study, correct_counts = paper_studies["adaptive"], {"global only": 0, "soft": 0}
    runner = create_scripted_runner(study, correct_counts, kind="ablation")
    assert runner.run().claims == create_scripted_runner(study, correct_counts).run().claims[3:]
    assert {name for name, _ in runner.trained_runs}.isdisjoint({"nic", "soft", "hard"})


def test_ensemble_is_compared_with_each_member(create_scripted_runner, paper_studies):
    result = create_scripted_runner(paper_studies["best"], {"ensemble of three seeds": 40}).run()
    ensemble = result.systems[-1]
    assert ensemble["runs"] == ["seed0", "seed1", "seed2"]
    assert get_verdicts(result)[1] == (3, HOLDS)
    assert [check["passed"] for check in ensemble["checks"]] == [False, True]


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("split", "train"), ("seeds", 0), ("seeds", [0, 1]), ("minutes", -1), ("minutes", math.nan)],
)
def test_invalid_option_is_refused(paper_studies, parameter, value):
    with pytest.raises(InputError, match=f"`{parameter}` must be"):
        StudyRunner(paper_studies["soft"], "no such dataset", **{parameter: value})


def test_import_does_not_load_tensorflow():
    code = "import sys, experiments.tables; assert not {'tensorflow', 'keras'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
