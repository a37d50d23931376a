import numpy as np
from scipy.special import expit

from tfcaption.models.confidence import fit_calibration


def test_calibration_recovers_logistic_parameters():
    generator = np.random.default_rng(0)
    agreement = generator.uniform(0, 0.5, 5000)
    cider = np.where(generator.random(5000) < expit(12 * agreement - 2), 0.6, 0.4)
    np.testing.assert_allclose(fit_calibration(agreement, cider), [12, -2], rtol=0.1)


def test_calibration_is_finite_and_increasing_on_degenerate_splits():
    for agreement, cider in (([0.2], [0]), ([0.1, 0.3], [1, 1]), ([0.1, 0.3] * 50, [1, 0] * 50)):
        slope, bias = fit_calibration(np.array(agreement), np.array(cider))
        assert 0 <= slope < 1000 and np.isfinite(bias)
