"""The verdict rule, which is the same for every claim. `docs/experiments.md` describes it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from enum import StrEnum
from typing import Any

import numpy as np

from tfcaption.evaluation import Difference, Scores, paired_difference
from tfcaption.runs.comparison import HEADLINE_METRICS
from tfcaption.studies.study import Claim, System

# The number of seeds that a close difference needs for a verdict.
REQUIRED_SEED_COUNT = 3


class Verdict(StrEnum):
    """The outcome of a claim."""

    HOLDS = "holds"
    DOES_NOT_HOLD = "does not hold"
    INCONCLUSIVE = "too small to tell"
    NEEDS_SEEDS = "needs three seeds"
    NOT_RUN = "not run"


def needs_more_seeds(difference: Difference) -> bool:
    """Return whether `difference` is within twice its interval's half-width of zero."""
    return abs(difference.value) <= difference.high - difference.low


def decide_verdict(difference: Difference, seed_differences: Sequence[float]) -> Verdict:
    """Return the verdict for the mean `difference` and each seed's own.

    The interval covers only the sampling of images, so every seed must agree with its sign.
    """
    if difference.low > 0 and min(seed_differences) > 0:
        return Verdict.HOLDS
    if difference.high < 0 and max(seed_differences) < 0:
        return Verdict.DOES_NOT_HOLD
    return Verdict.INCONCLUSIVE


def judge_claim(
    claim: Claim, get_scores: Callable[[System, int], Sequence[Scores]], seeds: int | None
) -> dict[str, Any]:
    """Return a claim's entry in `StudyResult.claims`.

    Args:
        claim: The claim.
        get_scores: Returns a system's scores for its first N seeds, or none after a timeout.
        seeds: The number of seeds. `None` means one, and three if the difference is close.
    """
    differences: dict[str, Difference] = {}
    seed_differences: list[float] = []
    verdict = Verdict.NOT_RUN
    for seed_count in sorted({1, seeds or REQUIRED_SEED_COUNT}):
        method, baseline = (get_scores(x, seed_count) for x in (claim.method, claim.baseline))
        if not (method and baseline):
            break
        differences = paired_difference(method, baseline)
        # An ensemble has one score, which is broadcast against the other system's seeds.
        values = [np.array([x.values[claim.metric] for x in side]) for side in (method, baseline)]
        seed_differences = (values[0] - values[1]).tolist()
        difference = differences[claim.metric]
        if seed_count < REQUIRED_SEED_COUNT and (claim.all_seeds or needs_more_seeds(difference)):
            verdict = Verdict.NEEDS_SEEDS
            continue
        verdict = decide_verdict(difference, seed_differences)
        if seeds is None:
            break
    return {
        "method": claim.method.name,
        "baseline": claim.baseline.name,
        "oracle": claim.method.oracle,
        "kind": claim.kind,
        "protocol": claim.protocol,
        "metric": claim.metric,
        "differences": {
            metric: asdict(difference)
            for metric, difference in differences.items()
            if metric in (*HEADLINE_METRICS, claim.metric)
        },
        "by_seed": seed_differences,
        "verdict": verdict.value,
    }
