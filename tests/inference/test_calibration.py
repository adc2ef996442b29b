"""The quick form of experiments/calibration.py."""

import pytest

from experiments.calibration import QUICK_FITS, uniformity


@pytest.mark.parametrize("case", [name for name, n_fits in QUICK_FITS.items() if n_fits])
def test_ranks_are_uniform(case):
    table = uniformity(case, QUICK_FITS[case])
    assert (table["p of uniform ranks"] > 0.002).all(), table
