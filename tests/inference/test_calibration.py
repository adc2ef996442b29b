"""The quick form of experiments/calibration.py."""

import pandas as pd
import pytest

from experiments.calibration import QUICK_FITS, ranks, uniformity


@pytest.mark.parametrize("case", [name for name, n_fits in QUICK_FITS.items() if n_fits])
def test_ranks_are_uniform(case):
    table = uniformity(pd.concat([ranks(case, seed) for seed in range(QUICK_FITS[case])]))
    assert (table["p of uniform ranks"] > 0.002).all(), table
