"""Simulate a block's cells at given parameter values, through its Pyro program."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

from genclf.data.table import Matrix
from genclf.distributions.observed import ClassConditional
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Fixed, Points, as_tensors, n_points, take
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import spans

_CELLS = 2**20
_STREAM = 1  # apart from the random numbers that drew the parameters


def turns(n_rows: int, n_draws: int) -> list[slice]:
    """The consecutive rows that each draw serves. Some are empty if there are more draws."""
    return [slice(i * n_rows // n_draws, (i + 1) * n_rows // n_draws) for i in range(n_draws)]


def cells_in_turns(block: Block, points: Points, codes: np.ndarray, seed: int) -> Matrix:
    """One simulated row for each class index."""
    rng, parts = np.random.default_rng([seed, _STREAM]), []
    with isolated(int(rng.integers(2**31))):
        for index, rows in enumerate(turns(len(codes), n_points(points))):
            if rows.stop > rows.start:
                with Fixed(as_tensors(take(points, index))):
                    per_class = block.program()
                parts.append(cells_given(codes[rows], block, per_class, rng))
    return stacked(parts)


def cells_given(
    codes: np.ndarray, block: Block, per_class: Any, rng: np.random.Generator
) -> Matrix:
    """One simulated row of a block for each class index."""
    parts = []
    for rows in spans(len(codes), _CELLS // len(block.features)):
        if isinstance(per_class, torch.distributions.Multinomial):
            # The model takes each row's total as given, so it is drawn around its class's mean.
            sums = block.statistics
            mean_totals = sums.total.sum(axis=1) / sums.count[:, 0].clip(min=1e-300)
            totals = rng.poisson(mean_totals[codes[rows]])
            cells = rng.multinomial(totals, per_class.probs.numpy()[codes[rows]]).astype(np.float64)
        else:
            cells = ClassConditional(per_class, torch.from_numpy(codes[rows])).sample().numpy()
        parts.append(in_block_form(block, cells))
    return stacked(parts)


def in_block_form(block: Block, cells: np.ndarray) -> Matrix:
    is_sparse = block.likelihood.kind == "text" or block.declaration.schema.container == "sparse"
    return sparse.csr_array(cells) if is_sparse else cells


def stacked(parts: Sequence[Any]) -> Matrix:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)
