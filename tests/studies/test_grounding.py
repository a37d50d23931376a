import numpy as np
import pytest

from tfcaption.plots.explanation import Explanation
from tfcaption.studies.grounding import compute_attention_inside

ATTENTION = np.array([[0.25, 0.25, 0.25, 0.25], [0.4, 0.3, 0.2, 0.1]])
BOXES = np.array([[0, 0.5, 0.25, 0.75], [0.25, 0.25, 0.75, 1], [0.5, 0, 1, 1]])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"grid": (2, 2)}, 0.4 * 0.5 + 0.3),
        ({"grid": (2, 2), "hard": True}, 0.5),
        ({"grid": (1, 4)}, 0.6 * 0.5),
        ({"boxes": BOXES}, 0.4 * 0.375 + 0.3 + 0.2 * 0.5),
    ],
)
def test_region_counts_by_its_area_inside_the_box(fields, expected):
    box = np.array([0.0, 0.25, 0.5, 1.0])
    fraction = compute_attention_inside(Explanation(ATTENTION, **fields), 1, box)
    assert fraction == pytest.approx(expected)
