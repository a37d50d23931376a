"""Caption metrics, their confidence intervals, and the reward for self-critical training."""

from tfcaption.evaluation.bootstrap import Difference, intervals, paired_difference
from tfcaption.evaluation.cider_reward import CiderReward
from tfcaption.evaluation.matching import Id
from tfcaption.evaluation.metrics import METRICS, Scores, score

__all__ = [
    "METRICS",
    "CiderReward",
    "Difference",
    "Id",
    "Scores",
    "intervals",
    "paired_difference",
    "score",
]
