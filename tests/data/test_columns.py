import numpy as np
import pytest

from genclf.data.columns import factorize


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint32", "int64", "uint64", ">i4"])
@pytest.mark.parametrize("high", [0, 1, 7, 8, 15, 16, 31, 32, 63, 64, 127])
def test_small_integers_are_coded_by_their_rank(dtype, high):
    cells = np.append(np.random.default_rng(high).integers(high + 1, size=12), high).astype(dtype)
    levels, ranks = np.unique(cells, return_inverse=True)
    codes, found = factorize(cells.repeat(2)[::2])
    assert found == tuple(levels) and codes.tolist() == ranks.tolist()
