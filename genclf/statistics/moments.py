"""Count, mean and centred sum of squares of each feature in each class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.data.labels import Labels
from genclf.data.matrices import sum_of_squares
from genclf.statistics.base import Statistics, ratio, regrouped
from genclf.statistics.steps import Steps, added_steps


@dataclass(frozen=True)
class Moments(Statistics):
    count: np.ndarray  # (classes, features), as are the others; missing cells do not count
    mean: np.ndarray
    scatter: np.ndarray
    steps: Steps | None = None  # only the default priors need them

    @classmethod
    def of(cls, values: np.ndarray, labels: Labels) -> Self:
        # Measuring from one of the class's own rows avoids cancellation, and leaves a constant
        # column a scatter of exactly 0.
        origin = _origins(values, labels)
        if values.flags.c_contiguous:
            shifted = origin.take(labels.codes, axis=0, mode="clip")
        else:
            shifted = np.ascontiguousarray(origin.T).take(labels.codes, axis=1, mode="clip").T
        np.subtract(values, shifted, out=shifted)
        first = labels.totals(shifted)
        count = labels.counts[:, None].repeat(values.shape[1], axis=1)
        if math.isnan(sum_of_squares(first)):
            missing = np.isnan(shifted)
            np.copyto(shifted, 0.0, where=missing)
            count, first = labels.totals((~missing).astype(np.float64)), labels.totals(shifted)
        second = labels.totals(np.square(shifted, out=shifted))
        offset = ratio(first, count)
        mean = np.where(count > 0, origin + offset, 0.0)
        return cls(count, mean, np.maximum(second - first * offset, 0.0))

    def __add__(self, other: Self) -> Self:
        count = self.count + other.count
        step, share = other.mean - self.mean, ratio(other.count, count)
        scatter = self.scatter + other.scatter + self.count * share * step * step
        steps = added_steps(self.steps, other.steps)
        return type(self)(count, self.mean + share * step, scatter, steps)

    def regroup(self, sources: np.ndarray) -> Self:
        count, mean, scatter = (regrouped(part, sources) for part in self._arrays)
        return type(self)(count, mean, scatter, self.steps)

    def blurred(self, share: np.ndarray, rng: np.random.Generator) -> Self:
        noise = rng.standard_normal((2, *self.mean.shape)) * np.sqrt(share)[:, None]
        count = np.maximum(self.count, 1)
        mean = self.mean + noise[0] * np.sqrt(self.scatter) / count
        return type(self)(self.count, mean, self.scatter * np.exp(noise[1] * np.sqrt(2 / count)))

    def select(self, features: np.ndarray) -> Self:
        count, mean, scatter = (part[:, features] for part in self._arrays)
        return type(self)(count, mean, scatter, self.steps and self.steps.select(features))

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.count, self.mean, self.scatter

    @property
    def moments(self) -> Self:
        return self

    @property
    def n_classes(self) -> int:
        return len(self.count)

    @property
    def size(self) -> int:
        return 3 * self.count.size

    @property
    def varies(self) -> np.ndarray:
        """Which features took more than one value."""
        lower = (self.count > 0) & (self.mean < self.highest_mean)
        return np.logical_or.reduce(lower | (self.scatter > 0))

    @property
    def highest_mean(self) -> np.ndarray:
        """Of each feature, among the classes; NaN if it was never observed."""
        return np.fmax.reduce(np.where(self.count > 0, self.mean, np.nan))


def _origins(values: np.ndarray, labels: Labels) -> np.ndarray:
    """For each class and feature, the observed cell with most weight: (classes, features)."""
    rows = np.arange(len(values)) if labels.weights is None else labels.weights.argsort()
    heaviest = np.zeros(labels.n_classes, dtype=np.intp)
    heaviest[labels.codes[rows]] = rows  # the last write wins
    origin = values[heaviest]
    for feature in np.flatnonzero(np.isnan(origin).any(axis=0)):
        observed = rows[~np.isnan(values[rows, feature])]
        origin[:, feature] = 0.0
        origin[labels.codes[observed], feature] = values[observed, feature]
    return origin
