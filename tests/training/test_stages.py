import numpy as np
import pytest

from tfcaption.recipes import recipe
from tfcaption.training.stages import Stage, create_schedule, list_stages


def list_rates(name, num_steps):
    schedule = create_schedule(name, 2, num_steps)
    return np.array([schedule(step) for step in range(num_steps)])


def test_constant_schedule():
    assert create_schedule("constant", 0.25, 10) == 0.25


@pytest.mark.parametrize(("num_steps", "num_full"), [(1, 1), (9, 5), (10, 6)])
def test_halved_schedule_halves_after_five_ninths(num_steps, num_full):
    assert list_rates("halved", num_steps).tolist() == [2] * num_full + [1] * (num_steps - num_full)


def test_cosine_schedule_warms_up_linearly_then_decays():
    expected = np.r_[np.linspace(0.4, 2, 6)[:5], 1 + np.cos(np.pi * np.arange(95) / 95)]
    np.testing.assert_allclose(list_rates("cosine", 100), expected, atol=1e-6)


@pytest.mark.parametrize("num_steps", [1, 2, 21])
def test_short_cosine_schedule_has_no_zero_rate(num_steps):
    rates = list_rates("cosine", num_steps)
    assert rates.min() > 0
    assert rates.max() == 2


def test_stages_follow_recipe():
    assert list_stages(recipe("nic", epochs=3)) == [Stage("train", 3, 4e-3)]
    assert list_stages(recipe("best", epochs=3, finetune_epochs=2, learning_rate=1)) == [
        Stage("train", 3, 1),
        Stage("finetune", 2, 0.05, 1e-5),
        Stage("self_critical", 6, 2e-4, share=0.4),
    ]
