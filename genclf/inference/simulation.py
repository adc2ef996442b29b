"""Simulate rows from a fit's posterior predictive, through the Pyro programs."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from genclf.data.table import Matrix
from genclf.distributions.observed import ClassConditional
from genclf.inference.block_fit import BlockFit
from genclf.inference.uncertainty import affordable_draws
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Fixed, as_tensors, n_points, take
from genclf.model import run
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import spans

_MAX_DRAWS = 200


def simulate(
    fit: BlockFit, n_rows: int, label: int | None, seed: int
) -> tuple[np.ndarray, list[Matrix]]:
    """Class indices, and each block's cells. Rows take turns among posterior draws."""
    points = fit.draws(max(affordable_draws(fit, min(n_rows, _MAX_DRAWS)), 1), seed)
    rng, pieces = np.random.default_rng(seed), []
    with isolated(seed):
        for index, rows in enumerate(spans(n_rows, -(-n_rows // n_points(points)))):
            with Fixed(as_tensors(take(points, index))):
                prior, *likelihoods = (run(block) for block in fit.model.blocks)
            size = (rows.stop - rows.start,)
            codes = prior.sample(size).numpy() if label is None else np.full(size, label)
            pairs = zip(fit.model.blocks[1:], likelihoods, strict=True)
            pieces.append([codes, *(cells_given(codes, *pair, rng) for pair in pairs)])
    order = rng.permutation(n_rows)
    codes, *cells = (_stacked(parts)[order] for parts in zip(*pieces, strict=True))
    return codes, cells


def cells_given(
    codes: np.ndarray, block: Block, per_class: Any, rng: np.random.Generator
) -> Matrix:
    """One simulated row of a block for each class index."""
    width, parts = len(block.features), []
    for rows in spans(len(codes), 2**20 // (width * per_class.batch_shape[0])):
        if isinstance(per_class, torch.distributions.Multinomial):
            # The model takes each row's total as given, so it is drawn around its class's mean.
            sums = block.statistics
            mean_totals = sums.total.sum(axis=1) / sums.count[:, 0].clip(min=1e-300)
            totals = rng.poisson(mean_totals[codes[rows]])
            cells = rng.multinomial(totals, per_class.probs.numpy()[codes[rows]]).astype(np.float64)
        else:
            cells = ClassConditional(per_class, torch.from_numpy(codes[rows])).sample().numpy()
        is_sparse = (
            block.likelihood.kind == "text" or block.declaration.schema.container == "sparse"
        )
        parts.append(sparse.csr_array(cells) if is_sparse else cells)
    return _stacked(parts)


def _stacked(parts: Any) -> Matrix:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)
