"""One block's evidence for each training row, as if that row had not been fitted."""

from dataclasses import replace
from functools import partial

import numpy as np

from genclf.analysis import psis
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.densities.mixtures import DrawAverage, log_sum_exp
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate, solve
from genclf.inference.fit import Fit, Scorer
from genclf.likelihoods.base import Block, Unseen
from genclf.likelihoods.gaussian import Gaussian
from genclf.runtime.threads import single_threaded

# A prior scaled from the data has seen the left-out row. That flatters a fit with few rows for its
# features, so there the prior is rebuilt: for each row, or for each of some folds.
_ROWS_PER_FEATURE = 10
_ROWS_PER_CLASS = 25
_MOST_REBUILDS = 200
_REBUILD_CELLS = 2**27
_FOLDS = 20


def deal(rows: np.ndarray, codes: np.ndarray, n_folds: int) -> list[np.ndarray]:
    """At most `n_folds` folds, with each class dealt evenly among them."""
    by_class = rows[codes[rows].argsort(kind="stable")]
    return [by_class[fold::n_folds] for fold in range(min(n_folds, len(rows)))]


def by_subtraction(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> np.ndarray:
    """(rows, classes), for a conjugate block."""
    block, n_classes = estimate.block, len(fit.classes)
    everything = np.arange(len(table))
    rebuilds = (
        block.likelihood.has_data_scaled_prior and fit.plan.name != "mle" and _is_small(block, fit)
    )
    if not rebuilds and not block.statistics.has_gaps:
        return _take_out(fit, block, estimate if estimate.posterior else None, table, codes)

    if block.statistics.has_gaps:  # the fit may not have kept every missingness pattern
        block = replace(
            block, statistics=block.reduce(block.read(table, {}), Labels(codes, None, n_classes))
        )
    affordable = _affordable_rebuilds(block)
    evidence, refitted = np.empty((len(table), n_classes)), everything
    with single_threaded():
        if not rebuilds or len(table) > affordable:
            # A row with gaps has no statistics of its own to subtract.
            gapped = (
                np.isnan(block.read(table, {})).any(axis=1)
                if block.statistics.has_gaps
                else everything < 0
            )
            refitted, complete = everything[gapped], everything[~gapped]
            for fold in deal(complete, codes, min(_FOLDS, affordable) if rebuilds else 1):
                prior = _without(fold, block, table, codes, n_classes) if rebuilds else block
                evidence[fold] = _take_out(
                    fit, _given_all_rows(prior, block), None, table[fold], codes[fold]
                )
        for fold in deal(refitted, codes, affordable if len(refitted) <= affordable else _FOLDS):
            rest = _without(fold, block, table, codes, n_classes)
            score = solve(rest, fit.plan, fit.classes).density.evidence if rest.program else None
            evidence[fold] = rest.score(score, table[fold], {}) if score else 0.0
    return evidence


def _affordable_rebuilds(block: Block) -> int:
    return min(_MOST_REBUILDS, max(_REBUILD_CELLS // block.statistics.size, 10))


def _is_small(block: Block, fit: Fit) -> bool:
    n_rows = fit.class_weights.sum()
    if not isinstance(block.likelihood, Gaussian):  # priors for counts never see the labels
        return n_rows <= _affordable_rebuilds(block)
    return n_rows < max(
        _ROWS_PER_FEATURE * len(block.features),
        min(_ROWS_PER_CLASS * len(fit.classes), _MOST_REBUILDS),
    )


def _without(
    fold: np.ndarray, block: Block, table: Table, codes: np.ndarray, n_classes: int
) -> Block:
    weights = np.ones(len(table))
    weights[fold] = 0.0
    statistics = block.declaration.summarise(table, Labels(codes, weights, n_classes))
    return block.likelihood.bind(block.declaration, statistics)


def _given_all_rows(prior: Block, whole: Block) -> Block:
    """One block's prior, with the other's statistics for the same features."""
    if len(prior.columns) == len(whole.columns):
        return replace(prior, statistics=whole.statistics)
    return replace(
        prior,
        statistics=whole.statistics.select(np.flatnonzero(np.isin(whole.columns, prior.columns))),
    )


def _take_out(
    fit: BlockFit, block: Block, estimate: Estimate | None, table: Table, codes: np.ndarray
) -> np.ndarray:
    if block.program is None:
        return np.zeros((len(table), len(fit.classes)))
    posterior = (estimate or solve(block, fit.plan, fit.classes)).posterior
    assert posterior
    rows = table.renumbered()

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        own = codes[chunk.row_numbers.start : chunk.row_numbers.stop]
        return block.score(
            lambda values: posterior.leave_out(
                block.likelihood.as_new(block, values), own, fit.plan.is_point
            ),
            chunk,
            unseen,
        )

    with block.explaining(fit.classes):
        return fit.map_rows(of_chunk, rows, (len(fit.classes),))


def by_importance(
    fit: Fit, scorer: Scorer, n_draws: int, n_terms: int, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evidence (rows, classes) and Pareto k, from log densities (rows, draws, classes, terms).

    Each independent term's draws are weighted by the inverse of the row's own density under them.
    """
    n_classes = len(fit.classes)

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        terms = scorer(chunk, unseen).reshape(len(chunk), n_draws, n_classes, n_terms)
        own = terms[
            np.arange(len(chunk)), :, codes[chunk.row_numbers.start : chunk.row_numbers.stop]
        ]
        log_weights, shape = psis.smooth(-own.transpose(0, 2, 1))
        evidence = log_sum_exp(terms + log_weights.transpose(0, 2, 1)[:, :, None], axis=1).sum(
            axis=2
        )
        return np.column_stack([evidence, shape.max(axis=1)])

    both = fit.map_rows(
        of_chunk, table, (n_classes + 1,), cells=4 * n_draws * (n_classes + 3) * n_terms
    )
    return both[:, :-1], both[:, -1]


def block_by_importance(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    average, block = estimate.density, estimate.block
    assert isinstance(average, DrawAverage)
    kernel = average.of_draws.terms if average.by_feature else average.of_draws.log_prob
    n_terms = len(block.features) if average.by_feature else 1
    return by_importance(fit, partial(block.score, kernel), average.n_draws, n_terms, table, codes)
