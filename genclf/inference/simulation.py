"""Simulate rows from a fit's posterior predictive."""

import numpy as np

from genclf.data.table import Matrix
from genclf.inference.block_fit import BlockFit
from genclf.inference.cells import turns
from genclf.inference.closed_form import Estimate
from genclf.likelihoods.tracing import Fixed, as_tensors, n_points, take
from genclf.runtime.pyro_state import isolated

_MAX_DRAWS = 200


def simulate(
    fit: BlockFit, n_rows: int, label: int | None, seed: int
) -> tuple[np.ndarray, list[Matrix]]:
    """Class indices, and each block's cells.

    Rows take turns among posterior draws in the same order in every block, since unlabeled rows
    tie the blocks' draws together.
    """
    rng, n_draws = np.random.default_rng(seed), min(n_rows, _MAX_DRAWS)
    prior, *likelihoods = fit.estimates
    codes = _labels(prior, n_rows, n_draws, rng) if label is None else np.full(n_rows, label)
    cells = [each.simulate(codes, n_draws, int(rng.integers(2**31))) for each in likelihoods]
    order = rng.permutation(n_rows)
    return codes[order], [part[order] for part in cells]


def _labels(prior: Estimate, n_rows: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    points, codes = prior.draws(n_draws, int(rng.integers(2**31))), np.empty(n_rows, dtype=np.intp)
    with isolated(int(rng.integers(2**31))):
        for index, rows in enumerate(turns(n_rows, n_points(points))):
            with Fixed(as_tensors(take(points, index))):
                codes[rows] = prior.block.program().sample((rows.stop - rows.start,)).numpy()
    return codes
