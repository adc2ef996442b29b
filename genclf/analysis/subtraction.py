"""Leave each training row out of a conjugate block, by taking it from the statistics.

That is exact under a stated prior. A default prior has seen the row, and so has EM's guess at the
other rows' missing cells. Those are worked out again: without each row where that is affordable,
and otherwise without the rows that sway them most, or without each of some folds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genclf.data.chunks import Unseen
from genclf.data.labels import Labels
from genclf.data.matrices import dense
from genclf.data.table import Matrix, Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate, solve
from genclf.likelihoods.base import Block
from genclf.likelihoods.gaussian import Gaussian
from genclf.likelihoods.joint_categorical import JointCategorical
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.program import Conjugate
from genclf.runtime.threads import single_threaded
from genclf.statistics.base import Statistics

_MOST_REBUILDS, _COSTLY_REBUILDS = 600, 100
_REBUILD_CELLS = 2**28
_ROWS_PER_FEATURE, _SMALL_CLASS = 10, 30  # with fewer, every row sways the prior
_SWAY = 0.25  # the change in a row's own log odds, on leaving it out, that earns it a rebuild
_FOLDS, _EM_FOLDS, _QUICK_EM_CELLS = 20, 4, 2**12


def deal(rows: np.ndarray, codes: np.ndarray, n_folds: int) -> list[np.ndarray]:
    """At most `n_folds` folds, with each class dealt evenly among them."""
    by_class = rows[codes[rows].argsort(kind="stable")]
    return [by_class[fold::n_folds] for fold in range(min(n_folds, len(rows)))]


def by_subtraction(
    fit: BlockFit, estimate: Estimate, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A conjugate block's evidence (rows, classes), and whether every row's equals a refit's."""
    block, rows = estimate.block, np.arange(len(table))
    leaver, gaps = _Leaver(fit, block, table, codes), block.statistics.had_gaps
    scaled = block.likelihood.has_data_scaled_prior and fit.plan.name != "mle"
    # The other families take the row out of their default priors themselves.
    if not gaps and not (scaled and isinstance(block.likelihood, Gaussian | JointCategorical)):
        return leaver.taken_out(block, leaver.posterior(estimate), None), True
    if len(rows) <= leaver.affordable(len(rows)):
        return leaver.refitted(rows), not gaps
    if gaps:
        is_small = len(rows) * len(block.columns) <= _QUICK_EM_CELLS
        return leaver.in_folds(rows, _FOLDS if is_small else _EM_FOLDS), False

    evidence = leaver.taken_out(block, leaver.posterior(estimate), None)
    if isinstance(block.likelihood, Gaussian):
        scarce = _has_few_rows_for_its_features(block, codes)
        sway = np.where(scarce, 0.0, leaver.sway(estimate, evidence))
        odd = _with_a_value_of_their_own(block, table)
        sway[odd], scarce[odd] = np.inf, False
        alone = np.flatnonzero(sway > _SWAY)
        alone = alone[sway[alone].argsort()][-min(leaver.affordable(0), _COSTLY_REBUILDS) :]
        if (n_scarce := int(scarce.sum())) <= leaver.affordable(n_scarce):
            alone = np.append(alone, rows[scarce])
        else:
            evidence[scarce] = leaver.in_folds(rows[scarce], _FOLDS)
        if len(alone := np.sort(alone)):
            evidence[alone] = leaver.refitted(alone)
    return evidence, False


def _has_few_rows_for_its_features(block: Block, codes: np.ndarray) -> np.ndarray:
    """For each row: whether the table, or the row's class if that has its own spread, is small."""
    likelihood, enough = block.likelihood, _ROWS_PER_FEATURE * len(block.features)
    assert isinstance(likelihood, Gaussian)
    scarce = np.full(len(codes), len(codes) < enough)
    if not likelihood.shared:
        correlated = isinstance(likelihood, MultivariateNormal)
        scarce |= (np.bincount(codes) < max(_SMALL_CLASS, enough * correlated))[codes]
    return scarce


def _with_a_value_of_their_own(block: Block, table: Table) -> np.ndarray:
    """The rows that are one of a coarse column's very few odd values, and so decide its step."""
    head = block.read(table[0 : min(len(table), 100)], {})
    ordered = np.sort(head, axis=0)
    coarse = np.flatnonzero((ordered[1:] > ordered[:-1]).sum(axis=0) < len(head) // 4)
    odd = [np.empty(0, dtype=np.intp)]
    for column in block.columns[coarse]:
        codes = pd.factorize(dense(table.numbers(column[None]))[:, 0])[0]
        rows = np.flatnonzero((np.bincount(codes + 1)[codes + 1] == 1) & (codes >= 0))
        odd.append(rows if len(rows) <= 2 else rows[:0])
    return np.concatenate(odd)


@dataclass(frozen=True)
class _Leaver:
    """The ways to score training rows as new. Each takes sorted rows, and gives (rows, classes)."""

    fit: BlockFit
    block: Block
    table: Table
    codes: np.ndarray

    def affordable(self, n_rows: int) -> int:
        """How many times the block can be rebuilt from so many rows."""
        block = self.block
        costly = block.statistics.had_gaps or block.likelihood.kind == "text"
        work = 8 * block.statistics.size + n_rows * self.table.cells_per_row
        most = _COSTLY_REBUILDS if costly else _MOST_REBUILDS
        return int(min(most, max(_REBUILD_CELLS // work, _FOLDS)))

    def posterior(self, estimate: Estimate) -> Conjugate:
        posterior = estimate.posterior or self._solved(self.block).posterior
        assert posterior
        return posterior

    def sway(self, estimate: Estimate, left_out: np.ndarray) -> np.ndarray:
        """How much each row raised the odds of its own class by being in the fit."""
        density = (estimate if estimate.posterior else self._solved(self.block)).density

        def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
            rows = slice(chunk.row_numbers.start, chunk.row_numbers.stop)
            change = self.block.score(density.evidence, chunk, unseen) - left_out[rows]
            return change.max(axis=1) - change.min(axis=1)

        return self.fit.map_rows(of_chunk, self.table.renumbered(), ())

    def refitted(self, rows: np.ndarray) -> np.ndarray:
        evidence, without = np.zeros((len(rows), len(self.fit.classes))), self._rebuilder(rows)
        with single_threaded():
            for place in range(len(rows)):
                if (rest := without(np.array([place]))).program:
                    kernel = self._solved(rest).density.evidence
                    evidence[place] = rest.score(kernel, self.table[rows[place, None]], {})
        return evidence

    def in_folds(self, rows: np.ndarray, n_folds: int) -> np.ndarray:
        """A fold's rows leave a posterior of all rows, whose prior and guesses never saw them."""
        evidence, without = np.zeros((len(rows), len(self.fit.classes))), self._rebuilder(rows)
        whole = self.block.statistics
        if whole.had_gaps:  # the fit has not kept them
            labels = Labels(self.codes, None, len(self.fit.classes))
            whole = self.block.reduce(self.block.read(self.table, {}), labels)
        for fold in deal(np.arange(len(rows)), self.codes[rows], n_folds):
            rest = without(fold, keep_levels=True)
            if rest.program:
                kept = np.flatnonzero(np.isin(self.block.columns, rest.columns))
                statistics = whole if len(kept) == len(self.block.columns) else whole.select(kept)
                guess = self._solved(rest, 1e-2).posterior if statistics.has_gaps else None
                posterior = self._solved(replace(rest, statistics=statistics), 1.0, guess).posterior
                assert posterior
                evidence[fold] = self.taken_out(rest, posterior, rows[fold])
        return evidence

    def taken_out(self, block: Block, posterior: Conjugate, rows: np.ndarray | None) -> np.ndarray:
        """With the prior held fixed. None is all the rows."""
        table, codes = self.table, self.codes
        table, codes = (table, codes) if rows is None else (table[rows], codes[rows])

        def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
            own = codes[chunk.row_numbers.start : chunk.row_numbers.stop]

            def left_out(values: Matrix) -> np.ndarray:
                values = block.likelihood.as_new(block, values)
                return posterior.leave_out(values, own, self.fit.plan.is_point)

            return block.score(left_out, chunk, unseen)

        with block.explaining(self.fit.classes):
            return self.fit.map_rows(of_chunk, table.renumbered(), (len(self.fit.classes),))

    def _solved(
        self, block: Block, tolerance: float | None = None, start: Conjugate | None = None
    ) -> Estimate:
        return solve(block, self.fit.plan, self.fit.classes, None, start, tolerance)

    def _rebuilder(self, movable: np.ndarray) -> Callable[..., Block]:
        """From some positions among the movable rows, to the block without them."""
        declaration, n_classes = self.block.declaration, len(self.fit.classes)
        table, settled = self.table, None
        if len(movable) < len(table):  # the others are summed once
            weights = np.ones(len(table))
            weights[movable] = 0.0
            settled = declaration.summarise(table, Labels(self.codes, weights, n_classes))
            table = table[movable]

        def summarised(weights: np.ndarray | None) -> Statistics:
            return declaration.summarise(table, Labels(self.codes[movable], weights, n_classes))

        def without(places: np.ndarray, keep_levels: bool = False) -> Block:
            weights = np.ones(len(movable))
            weights[places] = 0.0
            statistics = settled + summarised(weights) if settled else summarised(weights)
            if keep_levels and declaration.reads_categories:
                statistics += summarised(None).regroup(np.full(n_classes, -1))
            return self.block.likelihood.bind(declaration, statistics)

        return without
