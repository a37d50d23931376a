import pytest

from tfcaption.evaluation import Difference
from tfcaption.studies import Verdict
from tfcaption.studies.verdicts import decide_verdict, needs_more_seeds


@pytest.mark.parametrize(
    ("difference", "seed_differences", "expected"),
    [
        ((3, 1, 5), [3], Verdict.HOLDS),
        ((-3, -5, -1), [-2, -3, -4], Verdict.DOES_NOT_HOLD),
        ((1, -1, 3), [1, 1, 1], Verdict.INCONCLUSIVE),
        ((2, 0, 4), [2], Verdict.INCONCLUSIVE),
        ((3, 1, 5), [5, 5, -1], Verdict.INCONCLUSIVE),
        ((-3, -5, -1), [-5, -5, 1], Verdict.INCONCLUSIVE),
    ],
)
def test_verdict_requires_interval_and_every_seed(difference, seed_differences, expected):
    assert decide_verdict(Difference(*difference), seed_differences) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [(0, True), (3.9, True), (4.1, False), (-4.1, False)]
)
def test_difference_within_interval_width_needs_more_seeds(value, expected):
    assert needs_more_seeds(Difference(value, value - 2, value + 2)) == expected
