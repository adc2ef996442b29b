"""Densities of flags and counts. They take sparse rows as they are."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from genclf.data.matrices import dense, row_sums, split_missing
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.densities.count_sums import (
    Linear,
    Rising,
    log_arrangements,
    log_factorials,
    log_or_minus_infinity,
)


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
        self.shape, self.rate, self._rising = shape, rate, Rising(shape)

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
    def _rising(self) -> Rising:
        return Rising(self.weights)

    def evidence(self, values: Matrix) -> np.ndarray:
        filled, missing = split_missing(values)
        mass, lengths = self.observed_mass(missing), row_sums(filled)
        if missing is None:  # few rows differ in length
            distinct, inverse = np.unique(lengths.ravel(), return_inverse=True)
            of_lengths = gammaln(mass + distinct[:, None]) - gammaln(mass)
            return self._rising(filled) - of_lengths[inverse]
        return self._rising(filled) - (gammaln(mass + lengths) - gammaln(mass))

    def terms(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        counts = split_missing(values)[0]
        rows, features = counts.nonzero()
        start = self.weights.T[features]
        terms = np.zeros((len(counts), *self.weights.shape))
        terms[rows, :, features] = gammaln(start + counts[rows, features, None]) - gammaln(start)
        return self._with_rest_shared_out(terms, values)
