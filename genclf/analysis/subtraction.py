"""Leave each training row out of a conjugate block, by taking it from the statistics."""

from collections.abc import Callable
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

# A prior scaled from the data has seen the left-out row. That flatters a fit or class with few rows
# for its features, so there the prior is rebuilt: for each row, or for each of some folds.
_ROWS_PER_FEATURE = 10
_FEW_ROWS = 100
_SMALL_CLASS = 30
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
    gaps = block.statistics.has_gaps
    scaled = block.likelihood.has_data_scaled_prior and fit.plan.name != "mle"
    exposed = _sways_prior(block, codes) if scaled or gaps else np.zeros(len(rows), dtype=bool)
    solved = estimate if estimate.posterior and not gaps else None
    if not exposed.any() and not gaps:
        return _take_out(fit, block, solved, table, codes)

    work = 8 * block.statistics.size + exposed.sum() * len(block.columns)
    affordable = min(_MOST_REBUILDS, max(_REBUILD_CELLS // work, _FOLDS))
    if gaps or not isinstance(block.likelihood, Gaussian):
        affordable = _FEW_ROWS
    alone = exposed & (exposed.sum() <= affordable)
    labels = Labels(codes, None, n_classes)
    if gaps:
        values = block.read(table, {})
        alone |= np.isnan(values).any(axis=1)  # such a row has no statistics of its own to subtract
        # The fit may not have kept every missingness pattern.
        block = replace(block, statistics=block.reduce(values, labels))
    without = _rebuilder(block, table, labels, exposed | alone)
    evidence = np.zeros((len(rows), n_classes))
    if len(plain := rows[~exposed & ~alone]):
        evidence[plain] = _take_out(fit, block, solved, table[plain], codes[plain])
    with single_threaded():
        for fold in deal(rows[exposed & ~alone], codes, _FOLDS):
            rebuilt = _given_all_rows(without(fold), block)
            evidence[fold] = _take_out(fit, rebuilt, None, table[fold], codes[fold])
        for fold in deal(rows[alone], codes, affordable if alone.sum() <= affordable else _FOLDS):
            if (rest := without(fold)).program:
                density = solve(rest, fit.plan, fit.classes).density
                evidence[fold] = rest.score(density.evidence, table[fold], {})
    return evidence


def _sways_prior(block: Block, codes: np.ndarray) -> np.ndarray:
    """For each row. Priors for counts never see labels; a class's own spread sees its rows."""
    likelihood, enough = block.likelihood, _ROWS_PER_FEATURE * len(block.features)
    sways = np.full(len(codes), len(codes) <= _FEW_ROWS)
    if isinstance(likelihood, Gaussian):
        sways |= len(codes) < enough
        if not likelihood.shared:
            correlated = isinstance(likelihood, MultivariateNormal)
            sways |= (np.bincount(codes) < max(_SMALL_CLASS, enough * correlated))[codes]
    return sways


def _rebuilder(
    block: Block, table: Table, labels: Labels, movable: np.ndarray
) -> Callable[[np.ndarray], Block]:
    """From a fold of the movable rows to the block without it. The others are summed once."""
    declaration, rows = block.declaration, np.flatnonzero(movable)
    settled = None
    if not movable.all():
        settled = declaration.summarise(
            table, Labels(labels.codes, 1.0 - movable, labels.n_classes)
        )
        table = table[rows]

    def without(fold: np.ndarray) -> Block:
        weights = np.ones(len(rows))
        weights[rows.searchsorted(fold)] = 0.0
        statistics = declaration.summarise(
            table, Labels(labels.codes[rows], weights, labels.n_classes)
        )
        return block.likelihood.bind(declaration, settled + statistics if settled else statistics)

    return without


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
