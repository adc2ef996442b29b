"""Sums of log terms over the cells of counts, which skip the zeros of a sparse row."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from genclf.data.matrices import row_sums, stored, with_cells
from genclf.data.table import Matrix
from genclf.runtime.threads import spans

_LOG_FACTORIALS = gammaln(np.arange(256) + 1.0)
_TABLE_CELLS = 2**22


def log_factorials(counts: Matrix) -> Matrix:
    """Of each cell, none of which may be missing."""
    cells = stored(counts)
    if cells.max(initial=0) < len(_LOG_FACTORIALS):
        whole = cells.astype(np.uint8)
        if (whole == cells).all():
            return with_cells(counts, _LOG_FACTORIALS.take(whole))
    return with_cells(counts, gammaln(cells + 1))


def total_log_factorial(counts: Matrix, weights: np.ndarray | None) -> float:
    """Over all cells, each with its row's weight."""
    if weights is not None:
        return float(weights @ row_sums(log_factorials(counts))[:, 0])
    cells = stored(counts).ravel(order="K")
    if sparse.issparse(counts):  # most are 1
        cells = cells.take(np.flatnonzero(cells != 1))
    return float(log_factorials(cells).sum())


def log_arrangements(counts: Matrix) -> np.ndarray:
    """The multinomial coefficient of each row: (rows, 1)."""
    return gammaln(row_sums(counts) + 1) - row_sums(log_factorials(counts))


def log_or_minus_infinity(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(values)


class Linear:
    """The sum over observed cells of `at_zero + x * (at_one - at_zero)`, for each class.

    A log of 0 would make NaN in a matrix product, so those are counted on the side.
    """

    def __init__(self, at_zero: np.ndarray, at_one: np.ndarray) -> None:
        never_zero, never_one = np.isneginf(at_zero), np.isneginf(at_one)
        self.vetoes = None
        if never_zero.any() or never_one.any():
            self.vetoes = Linear(never_zero.astype(np.float64), never_one.astype(np.float64))
            at_zero, at_one = np.where(never_zero, 0.0, at_zero), np.where(never_one, 0.0, at_one)
        self.at_zero, self.slope = at_zero, np.subtract(at_one.T, at_zero.T, order="C")
        self.intercept = at_zero.sum(axis=1)

    def __call__(self, filled: Matrix, missing: Matrix | None) -> np.ndarray:
        total = filled @ self.slope
        total += self.intercept
        if missing is not None:
            total -= missing @ self.at_zero.T
        if self.vetoes:
            total[self.vetoes(filled, missing) > 0] = -np.inf
        return total


class Rising:
    """The sum over cells of log gamma(start + x) - log gamma(start), for each class."""

    def __init__(self, start: np.ndarray) -> None:
        self.start = start.T  # (features, classes)
        self.depth = int(np.clip(_TABLE_CELLS // start.size, 1, 64))

    @cached_property
    def _table(self) -> np.ndarray:
        """Small whole counts are looked up: (depth * features, classes)."""
        table = np.add(self.start, np.arange(self.depth)[:, None, None], order="C")
        np.log(table, out=table)
        for count in range(1, self.depth):
            table[count] += table[count - 1]
        return table.reshape(-1, self.start.shape[1])

    def __call__(self, counts: Matrix) -> np.ndarray:
        counts = counts if sparse.issparse(counts) else sparse.csr_array(counts)
        cells, (width, n_classes) = counts.data, self.start.shape
        whole = cells.clip(1, self.depth).astype(counts.indices.dtype)
        listed = whole == cells
        slots = whole * width
        slots += counts.indices
        slots -= width
        shape = (counts.shape[0], len(self._table))
        lookups = sparse.csr_array((listed.astype(np.float64), slots, counts.indptr), shape)
        total = lookups @ self._table
        others = np.flatnonzero(~listed)
        for span in spans(len(others), 2**20 // n_classes):
            # Large counts are of a few common words, so each (feature, count) is worked out once.
            index = others[span]
            which, pairs = pd.factorize(counts.indices[index] + 1j * cells[index])
            start = self.start[pairs.real.astype(np.intp)]
            parts = (np.ones(len(index)), which, index.searchsorted(counts.indptr))
            rising = gammaln(start + pairs.imag[:, None]) - gammaln(start)
            total += sparse.csr_array(parts, (len(total), len(pairs))) @ rising
        return total
