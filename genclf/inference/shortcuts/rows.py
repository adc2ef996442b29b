"""Rows of given classes, from a conjugate posterior's predictive distribution."""

from functools import singledispatch

import numpy as np

from genclf.data.table import Matrix
from genclf.inference.cells import cells_in_turns, in_block_form
from genclf.likelihoods.base import Block
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.likelihoods.program import Conjugate

_DRAWN_CELLS = 2**24


@singledispatch
def predictive_rows(
    program: Conjugate, block: Block, codes: np.ndarray, n_draws: int, seed: int
) -> Matrix:
    """The rows take turns among `n_draws` draws, or fewer of a large program."""
    n_draws = min(n_draws, max(_DRAWN_CELLS // max(program.n_parameters, 1), 1))
    return cells_in_turns(block, program.draw(n_draws, seed), codes, seed)


@predictive_rows.register
def _(
    program: NormalInverseWishart, block: Block, codes: np.ndarray, n_draws: int, seed: int
) -> Matrix:
    """Each row is a multivariate Student-t, as if it had a draw of its own."""
    rng, width = np.random.default_rng(seed), program.mean.shape[1]
    matrices = 0 * codes if program.shared else codes
    cells = rng.standard_normal((len(codes), width))
    for matrix in np.unique(matrices):
        rows = matrices == matrix
        cells[rows] = cells[rows] @ program.root[matrix].T
    spread = (1 + 1 / program.kappa[codes]) / rng.chisquare(program.df[matrices] - width + 1)
    cells *= np.sqrt(spread)[:, None]
    cells += program.mean[codes]
    return in_block_form(block, cells)
