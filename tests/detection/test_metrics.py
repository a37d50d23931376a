import pytest

from tfcaption.data import Box
from tfcaption.detection.metrics import score_boxes


def test_scores_match_worked_examples(capsys):
    dog, flea = Box(0, 0, 40, 40, label="dog"), Box(90, 90, 5, 5, label="flea")
    shifted, miss = Box(10, 0, 40, 40, 0.5, "dog"), Box(200, 0, 40, 40, 0.9, "dog")
    # An IoU of 0.6 passes three of AP's ten thresholds. The flea counts for AP, not for recall.
    expected = {"AP": 0.15, "AP50": 0.5, "recall": 1}
    assert score_boxes([[shifted]], [[dog, flea]]) == pytest.approx(expected)
    expected = {"AP": 0.3 / 11, "AP50": 1 / 11, "recall": 0}
    assert score_boxes([[miss] * 10 + [shifted]], [[dog]]) == pytest.approx(expected)
    assert score_boxes([[]], [[dog]]) == {"AP": 0, "AP50": 0, "recall": 0}
    assert score_boxes([[flea]], [[flea]])["recall"] is None
    assert capsys.readouterr().out == ""
