import numpy as np
import pytest
from scipy.optimize import linprog

from experiments import separators


def signed_rows(rng, rows, features):
    """Uncentred rows, as in the paper, whose cone of separators is thin and oblique."""
    X = rng.random((rows, features))
    sides = np.where(X[:, 0] > np.median(X[:, 0]), 1, -1)
    return np.c_[X, np.ones(rows)] * sides[:, None]


def test_separability_agrees_with_a_linear_program():
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        signed = np.c_[rng.integers(2, size=(9, 5)), np.ones(9)] * rng.choice([-1, 1], (9, 1))
        feasible = linprog(np.zeros(6), -signed, -np.ones(9), bounds=(None, None)).success
        plane = separators.widest(signed)
        assert (plane is not None) == feasible
        assert plane is None or (signed @ plane).min() == pytest.approx(1)
        found.append(feasible)
    assert 0 < sum(found) < len(found)


@pytest.mark.parametrize(("rows", "features"), [(2, 1), (4, 8), (8, 3)])
def test_the_chains_agree_with_rejection_sampling(rows, features):
    rng, chains = np.random.default_rng(0), 2000
    signed = signed_rows(rng, rows, features)
    exact = rng.standard_normal((1_000_000, features + 1))
    exact = exact[(exact @ signed.T > 0).all(axis=1)]
    start = np.tile(separators.widest(signed), (chains, 1))
    planes = separators.sample(np.tile(signed, (chains, 1, 1)), start, rng)
    assert (planes @ signed.T > 0).all()
    for power in (1, 2):
        ours, theirs = planes**power, exact**power
        error = np.sqrt(ours.var(axis=0) / len(ours) + theirs.var(axis=0) / len(theirs))
        assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 4 * error).all()


def test_longer_chains_change_nothing_in_a_narrow_cone():
    rng, chains = np.random.default_rng(0), 200
    signed = signed_rows(rng, 80, 20)
    widest = separators.widest(signed)
    cosines = []
    for sweeps in (separators.SWEEPS, 5 * separators.SWEEPS):
        sets, start = np.tile(signed, (chains, 1, 1)), np.tile(widest, (chains, 1))
        planes = separators.sample(sets, start, rng, sweeps)
        cosines.append(planes @ widest / np.linalg.norm(planes, axis=1) / np.linalg.norm(widest))
    short, long = cosines
    assert abs(short.mean() - long.mean()) < 4 * np.sqrt((short.var() + long.var()) / chains)
