"""R-hat and bulk ESS against ArviZ's."""

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

from genclf.engines.diagnostics import r_hat_and_ess

CHAINS = {
    "independent": lambda noise: noise,
    "sticky": lambda noise: lfilter([1], [1, -0.8], noise),
    "antithetic": lambda noise: lfilter([1], [1, 0.3], noise),
    "heavy tails": lambda noise: np.exp(4 * lfilter([1], [1, -0.5], noise)),
    "one is shifted": lambda noise: noise + np.eye(4, 1),
    "one is wider": lambda noise: noise * [[3], [1], [1], [1]],
    "drifting": lambda noise: noise + np.linspace(0, 2, noise.shape[-1]),
    "rejections": lambda noise: noise.repeat(3, axis=-1)[..., : noise.shape[-1]],
    "two values": lambda noise: (noise > 1.0) * 1.0,
}


@pytest.mark.parametrize("length", [400, 501])
@pytest.mark.parametrize("kind", CHAINS)
def test_they_equal_arviz(kind, length):
    draws = CHAINS[kind](np.random.default_rng(0).normal(size=(5, 4, length)))
    r_hat, ess = r_hat_and_ess(draws)
    np.testing.assert_allclose(r_hat, [az.rhat(each) for each in draws], atol=5e-4)
    expected = np.array([az.ess(each) for each in draws])
    # The sums of autocorrelations end differently. ArviZ may add one that is only noise, with a
    # deviation of about ESS ** -0.5. Where they never fade, it omits the last 3.5 lags.
    found_sum, expected_sum = draws[0].size / ess, draws[0].size / expected
    allowed = np.maximum(3 / np.sqrt(expected), expected_sum * 3.5 / (length // 2))
    np.testing.assert_array_less(np.abs(found_sum - expected_sum), allowed)


def test_a_constant_raises_no_alarm_and_a_short_run_does():
    draws = np.random.default_rng(0).normal(size=(2, 4, 100))
    draws[0] = 3.0
    r_hat, ess = r_hat_and_ess(draws)
    assert (r_hat[0], ess[0]) == (1, np.inf) and ess[1] == pytest.approx(400, rel=0.3)
    r_hat, ess = r_hat_and_ess(draws[1:, :, :5])
    assert (r_hat[0], ess[0]) == (np.inf, 0)
