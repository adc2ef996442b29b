"""Count and sum of each feature in each class, for counts, flags and words."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.data.columns import Levels, in_order, positions
from genclf.data.labels import Labels
from genclf.data.limits import check_table_size
from genclf.data.matrices import split_missing
from genclf.data.table import Matrix
from genclf.statistics.base import Statistics, regrouped


@dataclass(frozen=True)
class Sums(Statistics):
    count: np.ndarray  # (classes, features), or (classes, 1) while no cell is missing
    total: np.ndarray  # (classes, features)
    log_base: float = 0.0  # the part of the log likelihood that no parameter touches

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
        return type(self)(count, total, self.log_base + other.log_base)

    def regroup(self, sources: np.ndarray) -> Self:
        check_table_size(len(sources), self.total.shape[1])
        count, total = regrouped(self.count, sources), regrouped(self.total, sources)
        return type(self)(count, total, self.log_base * bool((sources >= 0).any()))

    @property
    def n_classes(self) -> int:
        return len(self.total)

    @property
    def size(self) -> int:
        return self.total.size


@dataclass(frozen=True)
class WordSums(Statistics):
    """Sums whose features are a vocabulary that grows."""

    vocabulary: Levels
    sums: Sums

    def __add__(self, other: Self) -> Self:
        vocabulary = in_order(self.vocabulary + other.vocabulary)
        return type(self)(vocabulary, self._over(vocabulary) + other._over(vocabulary))

    def _over(self, vocabulary: Levels) -> Sums:
        check_table_size(len(self.sums.total), len(vocabulary))
        total = regrouped(self.sums.total.T, positions(vocabulary, self.vocabulary)).T
        return Sums(self.sums.count, total, self.sums.log_base)

    def regroup(self, sources: np.ndarray) -> Self:
        return type(self)(self.vocabulary, self.sums.regroup(sources))

    @property
    def n_classes(self) -> int:
        return self.sums.n_classes

    @property
    def size(self) -> int:
        return self.sums.size
