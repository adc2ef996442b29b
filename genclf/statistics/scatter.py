"""Count, mean and centred scatter matrix of each class, with missing cells."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from genclf.data.columns import distinct_rows
from genclf.data.labels import Labels
from genclf.data.limits import MAX_COVARIANCE_CELLS, MAX_COVARIANCE_WIDTH
from genclf.data.matrices import sum_of_squares
from genclf.statistics.base import Statistics, ratio, regrouped
from genclf.statistics.gap_rows import GapRows, added
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.steps import Steps, added_steps


@dataclass(frozen=True)
class Scatter(Statistics):
    count: np.ndarray  # (classes,): complete rows only, as are mean and scatter
    mean: np.ndarray  # (classes, features)
    scatter: np.ndarray  # (classes, features, features); one matrix for all if pooled
    pooled: bool
    incomplete: Rows | None = None  # points with the moments of each class and missingness pattern
    steps: Steps | None = None
    observed: Moments | None = None  # of the cells that were seen, once others have been filled in

    @classmethod
    def of(cls, values: np.ndarray, labels: Labels, pooled: bool = False) -> Self:
        n_classes, width = labels.n_classes, values.shape[1]
        values, incomplete = np.ascontiguousarray(values), None
        if math.isnan(sum_of_squares(values)):
            n_missing = np.isnan(values).sum(axis=1)
            partial = (n_missing > 0) & (n_missing < width)
            incomplete = _condense(Rows.of(values[partial], labels[partial]))
            values, labels = values[n_missing == 0], labels[n_missing == 0]

        order = labels.codes.astype(np.int16).argsort(kind="stable")  # a radix sort
        ends = np.bincount(labels.codes, minlength=n_classes).cumsum()
        deviations = values.take(order, axis=0, mode="clip")
        weights = labels.row_weights.take(order)
        mean = np.zeros((n_classes, width))
        scatter = np.zeros((0 if pooled else n_classes, width, width))
        for label, rows in enumerate(map(slice, [0, *ends], ends)):
            part = deviations[rows]
            if labels.counts[label] > 0:
                mean[label] = _centre(part, weights[rows])
            if labels.weights is not None:
                part *= np.sqrt(weights[rows, None])
            if not pooled:
                np.matmul(part.T, part, out=scatter[label])
        scatter = (deviations.T @ deviations)[None] if pooled else scatter
        return cls(labels.counts, mean, scatter, pooled, incomplete)

    def __add__(self, other: Self) -> Self:
        incomplete = self.incomplete or other.incomplete
        if self.incomplete and other.incomplete:
            incomplete = _condense(self.incomplete + other.incomplete)
        observed = self.moments + other.moments if self.observed or other.observed else None
        count, mean, scatter = added(self.arrays, other.arrays, self.pooled)
        steps = added_steps(self.steps, other.steps)
        return type(self)(count, mean, scatter, self.pooled, incomplete, steps, observed)

    def regroup(self, sources: np.ndarray) -> Self:
        if self.pooled:
            scatter = self.scatter * (sources >= 0).any()
        else:
            check_covariance_size(len(sources), self.mean.shape[1])
            scatter = regrouped(self.scatter, sources)
        incomplete = self.incomplete and self.incomplete.regroup(sources)
        count, mean = regrouped(self.count, sources), regrouped(self.mean, sources)
        incomplete = incomplete if incomplete and incomplete.size else None
        observed = self.observed and self.observed.regroup(sources)
        return type(self)(count, mean, scatter, self.pooled, incomplete, self.steps, observed)

    def select(self, features: np.ndarray) -> Self:
        scatter = self.scatter[:, features][:, :, features]
        kept = type(self)(self.count, self.mean[:, features], scatter, self.pooled)
        if rows := self.incomplete:  # some may now be complete, or empty
            kept += self.of(rows.values[:, features], rows.labels, self.pooled)
        steps = self.steps and self.steps.select(features)
        return replace(kept, steps=steps, observed=self.observed and self.observed.select(features))

    def blurred(self, share: np.ndarray, rng: np.random.Generator) -> Self:
        width, count = self.mean.shape[1], np.maximum(self.count, 1)
        n_rows = count.sum(keepdims=True) if self.pooled else count
        sd = np.sqrt(self.scatter.diagonal(axis1=1, axis2=2).clip(min=0))[:, :, None]
        # The ridge lets a singular scatter through, and is too small to matter otherwise.
        root = sd * np.linalg.cholesky(ratio(self.scatter, sd * sd.mT) + 1e-10 * np.eye(width))
        noise = rng.standard_normal(self.mean.shape) * np.sqrt(share / count / n_rows)[:, None]
        mean = self.mean + (noise.reshape(len(root), -1, width) @ root.mT).reshape(noise.shape)
        variance = ((share @ count if self.pooled else share * count) / n_rows**2 / 2)[
            :, None, None
        ]
        mixing = np.eye(width) + rng.standard_normal(root.shape) * np.sqrt(variance)
        root = root @ mixing / np.sqrt(1 + width * variance)
        return type(self)(self.count, mean, root @ root.mT, self.pooled)

    def split(self) -> tuple[Self, Rows | None]:
        return type(self)(*self.arrays, self.pooled), self.incomplete

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.count, self.mean, self.scatter

    @property
    def n_classes(self) -> int:
        return len(self.count)

    @property
    def size(self) -> int:
        return self.scatter.size + self.row_cells

    def without_rows(self) -> Self:
        if not self.incomplete:
            return self
        count, mean, scatter = (np.broadcast_to(0.0, part.shape) for part in self.arrays)
        return type(self)(count, mean, scatter, self.pooled, observed=self.moments)

    @property
    def row_cells(self) -> int:
        return self.incomplete.size if self.incomplete else 0

    @property
    def has_gaps(self) -> bool:
        return self.incomplete is not None

    @property
    def had_gaps(self) -> bool:
        return self.has_gaps or self.observed is not None

    @cached_property
    def moments(self) -> Moments:
        """Each feature on its own, from all its observed cells. Pooled scatter is shared out."""
        if self.observed:
            return self.observed
        count = self.count[:, None].repeat(self.mean.shape[1], axis=1)
        squares = self.scatter.diagonal(axis1=1, axis2=2)
        squares = squares * ratio(count, count.sum(axis=0)) if self.pooled else squares
        moments = Moments(count, self.mean, squares)
        rows = self.incomplete
        return moments + Moments.of(rows.values, rows.labels) if rows else moments

    @cached_property
    def gap_rows(self) -> GapRows:
        assert self.incomplete
        return GapRows(self.incomplete, self.pooled)

    def expected(self, loc: np.ndarray, whitener: np.ndarray) -> Self:
        """EM's expectation step: the statistics that whole rows would give, on average.

        `loc` is (classes, features), and `whitener` each covariance's inverse Cholesky factor.
        """
        if not self.incomplete:
            return self
        rows = self.gap_rows
        count, mean, scatter = rows.completed(
            loc[None], whitener[None], rows.labels.row_weights[None]
        )
        total = added(self.arrays, (count[0], mean[0], scatter[0]), self.pooled)
        return type(self)(*total, self.pooled)


def check_covariance_size(n_covariances: int, width: int) -> None:
    if width > MAX_COVARIANCE_WIDTH or n_covariances * width**2 > MAX_COVARIANCE_CELLS:
        raise ValueError(
            f"{n_covariances:,} covariance matrices of {width:,} features are past the limit of "
            f"{MAX_COVARIANCE_WIDTH:,} features and {MAX_COVARIANCE_CELLS:,} cells. Use fewer "
            "features, a shared covariance (LDA) or NaiveBayes."
        )


def _centre(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Subtract the weighted mean in place, and return it. A constant column becomes exactly 0."""
    origin = rows[weights.argmax()].copy()
    rows -= origin
    offset = weights @ rows / weights.sum()
    rows -= offset
    return origin + offset


def _condense(rows: Rows) -> Rows | None:
    """Swap each large group of one class and pattern for a few points with the same moments."""
    if not rows.size:
        return None
    observed, codes, weights = ~np.isnan(rows.values), rows.labels.codes, rows.labels.row_weights
    group, example = distinct_rows(np.column_stack([codes, np.packbits(observed, axis=1)]))
    sizes, widths = np.bincount(group), observed[example].sum(axis=1)
    large = sizes > 2 * widths
    if not large.any():
        return rows
    order, ends, small = group.argsort(kind="stable"), sizes.cumsum(), ~large[group]
    parts = [(rows.values[small], codes[small], weights[small])]
    for index in np.flatnonzero(large):
        members, width = order[ends[index] - sizes[index] : ends[index]], widths[index]
        features, weight = observed[members[0]], weights[members]
        cells = rows.values[members][:, features]
        mean = _centre(cells, weight)
        root: Any = np.linalg.qr(cells * np.sqrt(weight * width / weight.sum())[:, None], mode="r")
        points = np.full((2 * width, len(features)), np.nan)
        points[:, features] = mean + np.concatenate([root, -root])
        shares = np.full(2 * width, weight.sum() / (2 * width))
        parts.append((points, np.full(2 * width, codes[members[0]]), shares))
    values, codes, weights = map(np.concatenate, zip(*parts, strict=True))
    return Rows(values, Labels(codes, weights, rows.labels.n_classes))
