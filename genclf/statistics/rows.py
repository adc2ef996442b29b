"""Rows kept whole, for likelihoods that have no fixed-size summary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.data.labels import Labels
from genclf.statistics.base import Statistics
from genclf.statistics.moments import Moments
from genclf.statistics.steps import Steps


@dataclass(frozen=True)
class Rows(Statistics):
    values: np.ndarray  # (rows, features)
    labels: Labels

    @classmethod
    def of(cls, values: np.ndarray, labels: Labels) -> Self:
        kept = labels.row_weights > 0
        return cls(values[kept], labels[kept])

    def __add__(self, other: Self) -> Self:
        codes = np.concatenate([self.labels.codes, other.labels.codes])
        weights = np.concatenate([self.labels.row_weights, other.labels.row_weights])
        labels = Labels(codes, weights, self.labels.n_classes)
        return type(self)(np.concatenate([self.values, other.values]), labels)

    def regroup(self, sources: np.ndarray) -> Self:
        targets = np.full(self.labels.n_classes, -1)
        targets[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
        codes = targets[self.labels.codes]
        weights = np.where(codes < 0, 0.0, self.labels.row_weights)
        return self.of(self.values, Labels(codes, weights, len(sources)))

    @property
    def n_classes(self) -> int:
        return self.labels.n_classes

    @property
    def size(self) -> int:
        return self.values.size

    def without_rows(self) -> Moments:
        return Moments.of(self.values, self.labels)

    @property
    def steps(self) -> Steps:
        return Steps.of(self.values, None, self.labels.row_weights @ ~np.isnan(self.values))

    def select(self, features: np.ndarray) -> Self:
        return type(self)(self.values[:, features], self.labels)
