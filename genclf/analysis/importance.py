"""Leave each training row out of a sampled fit, by reweighting its draws."""

from functools import partial

import numpy as np
from scipy.special import softmax

from genclf.analysis import psis
from genclf.data.chunks import Scorer, Unseen
from genclf.data.table import Table
from genclf.densities.averager import Averager
from genclf.densities.draw_average import DrawAverage
from genclf.densities.mixtures import log_sum_exp
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate
from genclf.inference.fit import Fit

_EVEN_SHARE = 0.25  # of the groups: weights with a larger effective size have no heavy tail


def by_importance(
    fit: Fit, scorer: Scorer, averager: Averager, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evidence (rows, classes) and Pareto k, from log densities (rows, draws, classes, terms).

    Each part's draws are weighted by the inverse of the row's own density under them. A group's
    weight is the product over parts of its share of those weights.
    """
    n_classes, n_draws, n_groups = len(fit.classes), averager.n_draws, averager.n_groups

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        n_rows = len(chunk)
        terms = averager.by_part(scorer(chunk, unseen).reshape(n_rows, n_draws, n_classes, -1))
        labels = codes[chunk.row_numbers.start : chunk.row_numbers.stop]
        own = terms[np.arange(n_rows), :, labels]
        log_weights, shapes = psis.smooth(-own.transpose(0, 2, 1))
        log_weights = log_weights.transpose(0, 2, 1)[:, :, None]

        def by_group(logs: np.ndarray) -> np.ndarray:
            in_groups = logs.reshape(n_rows, n_groups, -1, *logs.shape[2:])
            return log_sum_exp(in_groups, axis=2).sum(axis=3)  # (rows, groups, classes)

        evidence, shape = by_group(terms + log_weights), shapes.max(axis=1)
        if n_groups > 1:
            of_groups = by_group(log_weights)[:, :, 0]
            smoothed, group_shape = _smooth_groups(of_groups)
            evidence += (smoothed - of_groups)[:, :, None]
            shape = np.maximum(shape, group_shape)
        return np.column_stack([log_sum_exp(evidence, axis=1), shape])

    n_terms = 1 if averager.n_parts == 1 else len(averager.parts)
    cells = 4 * n_draws * (n_classes + 3) * n_terms
    both = fit.map_rows(of_chunk, table, (n_classes + 1,), cells=cells)
    return both[:, :-1], both[:, -1]


def _smooth_groups(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few dozen groups give a noisy Pareto k, so it counts only if their weights are uneven."""
    log_weights, shape = psis.smooth(log_ratios)
    effective = 1 / np.square(softmax(log_ratios, axis=1)).sum(axis=1)
    return log_weights, np.where(effective > _EVEN_SHARE * log_ratios.shape[1], -np.inf, shape)


def block_by_importance(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    average = estimate.density
    assert isinstance(average, DrawAverage)
    scorer = partial(estimate.block.score, average.by_draw)
    return by_importance(fit, scorer, average.averager, table, codes)
