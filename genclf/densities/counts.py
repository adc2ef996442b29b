"""Densities of flags and counts. They take sparse rows as they are."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln, xlogy

from genclf.data.cells import dense, split_missing, stored, with_cells
from genclf.data.table import Matrix
from genclf.densities.base import Density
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


def row_sums(values: Matrix) -> np.ndarray:
    """(rows, 1)."""
    return np.asarray(values.sum(axis=1)).reshape(-1, 1)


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


class _Rising:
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
        total = (
            sparse.csr_array((listed.astype(np.float64), slots, counts.indptr), shape) @ self._table
        )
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


def _observed_terms(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values)[:, None], 0.0, terms)


class Flags(Density):
    def __init__(self, probs: np.ndarray) -> None:
        self.probs = probs  # (classes, features)

    @cached_property
    def _linear(self) -> Linear:
        return Linear(log_or_minus_infinity(1 - self.probs), log_or_minus_infinity(self.probs))

    def log_prob(self, values: Matrix) -> np.ndarray:
        return self._linear(*split_missing(values))

    def terms(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        chances = np.where(values[:, None] == 1, self.probs, 1 - self.probs)
        return _observed_terms(log_or_minus_infinity(chances), values)


class _IndependentCounts(Density):
    def log_prob(self, values: Matrix) -> np.ndarray:
        return self.evidence(values) - row_sums(log_factorials(split_missing(values)[0]))


class Rates(_IndependentCounts):
    """Poisson counts."""

    def __init__(self, rate: np.ndarray) -> None:
        self.rate = rate

    @cached_property
    def _linear(self) -> Linear:
        return Linear(np.zeros_like(self.rate), log_or_minus_infinity(self.rate))

    def evidence(self, values: Matrix) -> np.ndarray:
        filled, missing = split_missing(values)
        expected = self.rate.sum(axis=1) - (0.0 if missing is None else missing @ self.rate.T)
        return self._linear(filled, None) - expected

    def terms(self, values: Matrix) -> np.ndarray:
        counts = dense(values)[:, None]
        terms = xlogy(counts, self.rate) - self.rate - gammaln(counts + 1)
        return _observed_terms(terms, counts[:, 0])


class NegativeBinomials(_IndependentCounts):
    """Poisson counts whose rate is Gamma(shape, rate)."""

    def __init__(self, shape: np.ndarray, rate: np.ndarray) -> None:
        self.shape, self.rate, self._rising = shape, rate, _Rising(shape)

    @cached_property
    def _linear(self) -> Linear:
        at_zero = -self.shape * np.log1p(1 / self.rate)
        return Linear(at_zero, at_zero - np.log1p(self.rate))

    def evidence(self, values: Matrix) -> np.ndarray:
        filled, missing = split_missing(values)
        return self._rising(filled) + self._linear(filled, missing)

    def terms(self, values: Matrix) -> np.ndarray:
        counts = dense(values)[:, None]
        terms = log_negative_binomial(counts, self.shape, self.rate) - gammaln(counts + 1)
        return _observed_terms(terms, counts[:, 0])


def log_negative_binomial(counts: np.ndarray, shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Without the factorial."""
    rising = gammaln(shape + counts) - gammaln(shape)
    return rising - shape * np.log1p(1 / rate) - counts * np.log1p(rate)


class _Shares(Density):
    """Counts given their row's total. With cells missing, the others are scored given theirs."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.whole = weights, weights.sum(axis=1)  # (classes, features), (classes,)

    def observed_mass(self, missing: Matrix | None) -> np.ndarray:
        if missing is None:
            return self.whole
        return np.maximum(self.whole - missing @ self.weights.T, 1e-300)

    def log_prob(self, values: Matrix) -> np.ndarray:
        return self.evidence(values) + log_arrangements(split_missing(values)[0])

    def _with_rest_shared_out(self, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What belongs to no one feature goes to each in proportion to its count."""
        counts = split_missing(values)[0]
        shares = counts / np.maximum(row_sums(counts), 1e-300)
        with np.errstate(invalid="ignore"):
            rest = np.nan_to_num(self.log_prob(values) - terms.sum(axis=2), nan=0.0)
        return terms + rest[:, :, None] * shares[:, None]


class Multinomials(_Shares):
    @cached_property
    def _linear(self) -> Linear:
        return Linear(np.zeros_like(self.weights), log_or_minus_infinity(self.weights))

    def evidence(self, values: Matrix) -> np.ndarray:
        filled, missing = split_missing(values)
        total = self._linear(filled, None)
        if missing is not None:
            total -= row_sums(filled) * np.log(self.observed_mass(missing))
        return total

    def terms(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        terms = xlogy(split_missing(values)[0][:, None], self.weights)
        return self._with_rest_shared_out(terms, values)


class DirichletMultinomials(_Shares):
    """`weights` are the Dirichlet's concentrations."""

    @cached_property
    def _rising(self) -> _Rising:
        return _Rising(self.weights)

    def evidence(self, values: Matrix) -> np.ndarray:
        filled, missing = split_missing(values)
        mass, lengths = self.observed_mass(missing), row_sums(filled)
        if missing is None:  # few rows differ in length
            distinct, inverse = np.unique(lengths.ravel(), return_inverse=True)
            return (
                self._rising(filled) - (gammaln(mass + distinct[:, None]) - gammaln(mass))[inverse]
            )
        return self._rising(filled) - (gammaln(mass + lengths) - gammaln(mass))

    def terms(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        counts = split_missing(values)[0]
        rows, features = counts.nonzero()
        start = self.weights.T[features]
        terms = np.zeros((len(counts), *self.weights.shape))
        terms[rows, :, features] = gammaln(start + counts[rows, features, None]) - gammaln(start)
        return self._with_rest_shared_out(terms, values)
