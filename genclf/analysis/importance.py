"""Leave each training row out of a sampled fit, by reweighting its draws."""

from functools import partial

import numpy as np

from genclf.analysis import psis
from genclf.data.chunks import Scorer, Unseen
from genclf.data.table import Table
from genclf.densities.mixtures import DrawAverage, log_sum_exp
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate
from genclf.inference.fit import Fit


def by_importance(
    fit: Fit, scorer: Scorer, n_draws: int, n_terms: int, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evidence (rows, classes) and Pareto k, from log densities (rows, draws, classes, terms).

    Each independent term's draws are weighted by the inverse of the row's own density under them.
    """
    n_classes = len(fit.classes)

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        terms = scorer(chunk, unseen).reshape(len(chunk), n_draws, n_classes, n_terms)
        labels = codes[chunk.row_numbers.start : chunk.row_numbers.stop]
        own = terms[np.arange(len(chunk)), :, labels]
        log_weights, shape = psis.smooth(-own.transpose(0, 2, 1))
        weighted = terms + log_weights.transpose(0, 2, 1)[:, :, None]
        evidence = log_sum_exp(weighted, axis=1).sum(axis=2)
        return np.column_stack([evidence, shape.max(axis=1)])

    cells = 4 * n_draws * (n_classes + 3) * n_terms
    both = fit.map_rows(of_chunk, table, (n_classes + 1,), cells=cells)
    return both[:, :-1], both[:, -1]


def block_by_importance(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    average, block = estimate.density, estimate.block
    assert isinstance(average, DrawAverage)
    kernel = average.of_draws.terms if average.by_feature else average.of_draws.log_prob
    n_terms = len(block.features) if average.by_feature else 1
    return by_importance(fit, partial(block.score, kernel), average.n_draws, n_terms, table, codes)
