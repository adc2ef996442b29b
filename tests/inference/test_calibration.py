"""The quick form of experiments/calibration.py."""

import pandas as pd
import pytest

from experiments.calibration import QUICK_FITS, ranks, uniformity


@pytest.mark.parametrize("job", QUICK_FITS, ids=", ".join)
def test_ranks_are_uniform(job):
    table = uniformity(pd.concat([ranks(*job, seed) for seed in range(QUICK_FITS[job])]))
    assert (table["p of uniform ranks"] > 0.002).all(), table
