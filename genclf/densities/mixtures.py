"""Densities that are sums of others: over a mixture's components, or over posterior draws."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.densities.diagonal import DiagonalNormal
from genclf.runtime.elementwise import exp_in_place
from genclf.runtime.threads import spans

_CACHE_CELLS = 2**18
_UNDERFLOW = -650.0
_LOWEST = -1e300


def log_sum_exp(terms: np.ndarray, axis: int) -> np.ndarray:
    """Overwrites `terms`."""
    peak = np.maximum(terms.max(axis=axis, keepdims=True), _LOWEST)
    terms -= peak
    with np.errstate(divide="ignore"):
        return np.log(exp_in_place(terms).sum(axis=axis)) + peak.squeeze(axis)


class Mixture(Density):
    def __init__(self, components: Density, log_weights: np.ndarray) -> None:
        self.components, self.log_weights = components, log_weights  # (classes, components)

    def log_prob(self, values: Matrix) -> np.ndarray:
        terms = self.components.log_prob(values).reshape(-1, *self.log_weights.shape)
        return log_sum_exp(terms + self.log_weights, axis=2)


class SideBySide(Density):
    """The classes of several densities, one after another."""

    def __init__(self, parts: Sequence[Density]) -> None:
        self.parts = parts

    def log_prob(self, values: Matrix) -> np.ndarray:
        return np.concatenate([part.log_prob(values) for part in self.parts], axis=1)


class DrawAverage(Density):
    """The posterior predictive from draws. `of_draws` treats each (draw, class) as a class.

    Where the posterior factorises over features, each is averaged on its own, which is far less
    noisy than averaging their product.
    """

    def __init__(self, of_draws: Density, n_draws: int, n_classes: int, by_feature: bool) -> None:
        self.of_draws, self.n_draws, self.n_classes = of_draws, n_draws, n_classes
        self.by_feature, self.thread_safe = by_feature, of_draws.thread_safe

    def log_prob(self, values: Matrix) -> np.ndarray:
        return self.terms(values).sum(axis=2)

    def terms(self, values: Matrix) -> np.ndarray:
        if values.shape[0] > 1 and not values.shape[1]:  # the label prior is the same for all rows
            return self.terms(values[:1]).repeat(len(values), axis=0)
        if self._polynomial is None:
            return self._in_logs(values)
        terms = self._of_normals(dense(values))
        underflowed = np.flatnonzero(~(terms > _UNDERFLOW).all(axis=(1, 2)))
        terms[underflowed] = self._in_logs(values[underflowed])
        return terms

    @cached_property
    def _polynomial(self) -> np.ndarray | None:
        """For independent normals, log densities in powers of x: (features, classes, 3, draws)."""
        normal = self.of_draws
        if not (self.by_feature and isinstance(normal, DiagonalNormal) and normal.expandable):
            return None
        constant, slope, curvature, common = normal.polynomial
        stacked = np.stack([constant, slope, curvature + common])
        return stacked.reshape(3, self.n_draws, self.n_classes, -1).transpose(3, 2, 0, 1).copy()

    def _of_normals(self, values: np.ndarray) -> np.ndarray:
        """One product and one exp for each draw and cell, with no guard against underflow."""
        assert isinstance(self.of_draws, DiagonalNormal) and self._polynomial is not None
        values, missing = self.of_draws.frame.tame(values)
        powers = self.of_draws.frame.centred(values, missing).T[:, :, None] ** np.arange(3)
        means = np.empty((len(values), self.n_classes, values.shape[1]))
        weights = np.full(self.n_draws, 1 / self.n_draws)
        for feature, label in np.ndindex(self._polynomial.shape[:2]):
            for rows in spans(len(values), _CACHE_CELLS // 4 // self.n_draws):
                log_densities = powers[feature, rows] @ self._polynomial[feature, label]
                means[rows, label, feature] = exp_in_place(log_densities) @ weights
        with np.errstate(divide="ignore"):
            return np.log(means if missing is None else np.where(missing[:, None], 1.0, means))

    def _in_logs(self, values: Matrix) -> np.ndarray:
        n_rows, n_terms = values.shape[0], values.shape[1] if self.by_feature else 1
        averages = np.empty((n_rows, self.n_classes, n_terms))
        tile = _CACHE_CELLS // (self.n_draws * self.n_classes * n_terms)
        tile = tile if self.by_feature and self.thread_safe else max(tile, 256)
        for rows in spans(n_rows, tile):
            score = self.of_draws.terms if self.by_feature else self.of_draws.log_prob
            terms = score(values[rows]).reshape(-1, self.n_draws, self.n_classes, n_terms)
            averages[rows] = log_sum_exp(np.require(terms, requirements="W"), axis=1)
        return averages - math.log(self.n_draws)
