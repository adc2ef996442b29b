"""Leave each training row out of a conjugate block, by taking it from the statistics."""

from dataclasses import replace

import numpy as np

from genclf.data.chunks import Unseen
from genclf.data.labels import Labels
from genclf.data.table import Matrix, Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate, solve
from genclf.likelihoods.base import Block
from genclf.likelihoods.gaussian import Gaussian
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.runtime.threads import single_threaded

# A prior scaled from the data has seen the left-out row. That flatters a fit with few rows for its
# features, so there the prior is rebuilt: for each row, or for each of some folds.
_ROWS_PER_FEATURE = 10
_FEW_ROWS = 100
_MOST_REBUILDS = 1000
_REBUILD_CELLS = 2**28
_FOLDS = 20


def deal(rows: np.ndarray, codes: np.ndarray, n_folds: int) -> list[np.ndarray]:
    """At most `n_folds` folds, with each class dealt evenly among them."""
    by_class = rows[codes[rows].argsort(kind="stable")]
    return [by_class[fold::n_folds] for fold in range(min(n_folds, len(rows)))]


def by_subtraction(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> np.ndarray:
    """(rows, classes), for a conjugate block."""
    block, n_classes, rows = estimate.block, len(fit.classes), np.arange(len(table))
    gaps, few = block.statistics.has_gaps, len(rows) <= _FEW_ROWS
    scaled = block.likelihood.has_data_scaled_prior and fit.plan.name != "mle"
    rebuilds = scaled and (few or _has_seen_too_much(block, len(rows)))
    if not rebuilds and not gaps:
        return _take_out(fit, block, estimate if estimate.posterior else None, table, codes)

    work = 8 * block.statistics.size + len(rows) * len(block.columns)
    affordable = min(_MOST_REBUILDS, max(_REBUILD_CELLS // work, _FOLDS))
    if gaps or not isinstance(block.likelihood, Gaussian):
        affordable = _FEW_ROWS
    alone = np.full(len(rows), len(rows) <= affordable)
    if gaps:
        values = block.read(table, {})
        alone |= np.isnan(values).any(axis=1)  # such a row has no statistics of its own to subtract
        # The fit may not have kept every missingness pattern.
        block = replace(block, statistics=block.reduce(values, Labels(codes, None, n_classes)))
    evidence = np.zeros((len(rows), n_classes))
    with single_threaded():
        for fold in deal(rows[~alone], codes, _FOLDS if rebuilds else 1):
            prior = _without(fold, block, table, codes, n_classes) if rebuilds else block
            rebuilt = _given_all_rows(prior, block)
            evidence[fold] = _take_out(fit, rebuilt, None, table[fold], codes[fold])
        for fold in deal(rows[alone], codes, affordable if alone.sum() <= affordable else _FOLDS):
            rest = _without(fold, block, table, codes, n_classes)
            if rest.program:
                density = solve(rest, fit.plan, fit.classes).density
                evidence[fold] = rest.score(density.evidence, table[fold], {})
    return evidence


def _has_seen_too_much(block: Block, n_rows: int) -> bool:
    """Priors for counts never see the labels. That of a class's own covariance sees its rows."""
    likelihood = block.likelihood
    if isinstance(likelihood, MultivariateNormal) and not likelihood.shared:
        n_rows = 2 * n_rows // max(block.statistics.n_classes, 2)
    return isinstance(likelihood, Gaussian) and n_rows < _ROWS_PER_FEATURE * len(block.features)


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
    features = np.flatnonzero(np.isin(whole.columns, prior.columns))
    return replace(prior, statistics=whole.statistics.select(features))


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

        def left_out(values: Matrix) -> np.ndarray:
            return posterior.leave_out(
                block.likelihood.as_new(block, values), own, fit.plan.is_point
            )

        return block.score(left_out, chunk, unseen)

    with block.explaining(fit.classes):
        return fit.map_rows(of_chunk, rows, (len(fit.classes),))
