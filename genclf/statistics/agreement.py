"""Whether two statistics could be of the same rows."""

from functools import singledispatch
from typing import Any

import numpy as np

from genclf.statistics.base import Statistics, ratio
from genclf.statistics.moments import Moments
from genclf.statistics.scatter import Scatter
from genclf.statistics.sums import Sums
from genclf.statistics.tallies import Combinations, Tally


@singledispatch
def differing_features(fitted: Statistics, given: Any) -> np.ndarray:
    """A flag for each feature."""
    raise NotImplementedError


@differing_features.register
def _(fitted: Moments, given: Moments) -> np.ndarray:
    scatter = fitted.scatter.sum(axis=0)
    count = fitted.count.sum(axis=0)
    slack = 1e-6 * np.sqrt(ratio(scatter, count)) + 1e-13 * np.abs(fitted.mean)
    moved = (np.abs(fitted.mean - given.mean) > slack) | ~np.isclose(fitted.count, given.count)
    rounding = count * (1e-12 * np.abs(fitted.mean).max(axis=0)) ** 2
    return moved.any(axis=0) | ~np.isclose(scatter, given.scatter.sum(axis=0), 1e-3, rounding)


@differing_features.register
def _(fitted: Scatter, given: Scatter) -> np.ndarray:
    return differing_features(fitted.moments, given.moments)


@differing_features.register
def _(fitted: Sums, given: Sums) -> np.ndarray:
    return ~np.isclose(fitted.total, given.total, rtol=1e-9).all(axis=0)


@differing_features.register
def _(fitted: Tally, given: Tally) -> np.ndarray:
    pairs = zip(fitted.counts, given.over(fitted.levels), strict=True)
    return np.array([not np.allclose(*pair, rtol=1e-9) for pair in pairs])


@differing_features.register
def _(fitted: Combinations, given: Combinations) -> np.ndarray:
    return differing_features(fitted.margins, given.margins)
