"""Count and sum of each feature in each class, for counts, flags and words."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.data.labels import Labels
from genclf.data.limits import check_table_size
from genclf.data.matrices import split_missing
from genclf.data.table import Matrix
from genclf.statistics.base import Statistics, regrouped

_ROUNDING = 1e-11


def remainder(whole: np.ndarray, part: np.ndarray | float) -> np.ndarray:
    """The difference, and exactly 0 where nothing but rounding error is left."""
    left = whole - part
    return left * (left > _ROUNDING * whole)


@dataclass(frozen=True)
class Sums(Statistics):
    count: np.ndarray  # (classes, features), or (classes, 1) while no cell is missing
    total: np.ndarray  # (classes, features)
    log_base: float = 0.0  # the part of the log likelihood that no parameter touches
    # The `outcomes` of rows that are in no class's sums, such as unlabeled ones.
    other_outcomes: np.ndarray | None = None

    @classmethod
    def of(cls, values: Matrix, labels: Labels, log_base: float = 0.0) -> Self:
        check_table_size(labels.n_classes, values.shape[1])
        filled, missing = split_missing(values)
        count = labels.counts[:, None]
        if missing is not None:
            count = np.maximum(count - labels.totals(missing), 0.0)
        return cls(count, labels.totals(filled), log_base)

    def __add__(self, other: Self) -> Self:
        count, total = self.count + other.count, self.total + other.total
        others = [each.other_outcomes for each in (self, other) if each.other_outcomes is not None]
        outcomes = np.logical_or.reduce(others) if others else None
        return type(self)(count, total, self.log_base + other.log_base, outcomes)

    def regroup(self, sources: np.ndarray) -> Self:
        check_table_size(len(sources), self.total.shape[1])
        count, total = regrouped(self.count, sources), regrouped(self.total, sources)
        if (sources >= 0).any():
            return type(self)(count, total, self.log_base, self.other_outcomes)
        return type(self)(count, total, 0.0, self.outcomes)

    def select(self, features: np.ndarray) -> Self:
        """`log_base` stays, which is right if the other features were always 0."""
        count = self.count if self.count.shape[1] == 1 else self.count.take(features, axis=1)
        return type(self)(count, self.total.take(features, axis=1), self.log_base)

    def noes_and_yeses(self) -> np.ndarray:
        """(classes, 2, features), for flags."""
        return np.stack([np.maximum(self.count - self.total, 0.0), self.total], axis=1)

    @property
    def ever_positive(self) -> np.ndarray:
        found = self.total.max(axis=0, initial=0.0) > 0
        return found if self.other_outcomes is None else found | self.other_outcomes[1]

    @property
    def outcomes(self) -> np.ndarray:
        """(2, features): whether each flag was ever false, and whether it was ever true."""
        count, total = self.count.sum(axis=0), self.total.sum(axis=0)
        found = np.array([total < count * (1 - _ROUNDING), total > 0])
        return found if self.other_outcomes is None else found | self.other_outcomes

    @property
    def n_classes(self) -> int:
        return len(self.total)

    @property
    def size(self) -> int:
        return self.total.size
