"""The step in which each column is recorded: 1 for flags and counts, 0 for a fine measurement.

A column is coarse if it has few different values, or if they lie on a short, evenly spaced scale.
Both are known exactly from batches, in any order and any unit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.statistics.base import ratio

_FEW_VALUES = 8
_MOST_STEPS = 256  # from a scale's lowest value to its highest
_OFF_SCALE = 1e-3  # in steps; it allows for the rounding of float32
_FIRST_ROWS = 64  # enough to show that most fine columns are fine


@dataclass(frozen=True)
class Steps:
    # (features, 8), sorted and padded with NaN. A column with few values has them all here; a
    # scale has its first, second and last mark; a fine column has nothing.
    marks: np.ndarray
    has_many: np.ndarray  # (features,)
    count: np.ndarray  # (features,): the weight of the observed cells, with or without a label

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, count: np.ndarray) -> Self:
        if weights is not None and not weights.all():
            values = values[weights > 0]
        unknown = np.zeros(values.shape[1], dtype=bool)
        if len(values) <= 4 * _FIRST_ROWS:
            return cls(*_marks(values.T.copy(), unknown), count)
        marks, has_many = _marks(values[:_FIRST_ROWS].T.copy(), unknown)
        coarse = np.flatnonzero(~has_many | ~np.isnan(marks[:, 0]))
        if len(coarse):
            cells = values if len(coarse) == len(marks) else values.take(coarse, axis=1)
            sample, is_enough = _sample_of_whole_numbers(cells)
            marks[coarse], has_many[coarse] = _marks(sample, unknown[coarse])
            if len(rest := coarse[~is_enough]):
                marks[rest], has_many[rest] = _marks(values.T[rest], unknown[rest])
        return cls(marks, has_many, count)

    def __add__(self, other: Self) -> Self:
        if self._is_fine.all():
            return type(self)(self.marks, self.has_many, self.count + other.count)
        points = np.concatenate([self.marks, other.marks], axis=1)
        points[self._is_fine | other._is_fine] = np.nan
        # A scale's second mark is computed, so it need not equal the recorded value bit for bit.
        slack = _OFF_SCALE * np.fmin(self._scale_step, other._scale_step)
        merged = _marks(points, self.has_many | other.has_many, np.nan_to_num(slack)[:, None])
        return type(self)(*merged, self.count + other.count)

    def select(self, features: np.ndarray) -> Self:
        return type(self)(self.marks[features], self.has_many[features], self.count[features])

    @property
    def _is_fine(self) -> np.ndarray:
        return self.has_many & np.isnan(self.marks[:, 0])

    @property
    def _scale_step(self) -> np.ndarray:
        return np.where(self.has_many, self.marks[:, 1] - self.marks[:, 0], np.nan)

    @property
    def step(self) -> np.ndarray:
        """(features,). Few values give their median gap, as far as ties show that they are few."""
        gaps = self.marks[:, 1:] - self.marks[:, :-1]
        if self.has_many.all():
            return np.fmax(gaps[:, 0], 0.0)
        ordered, n_gaps = np.sort(gaps), (gaps > 0).sum(axis=1)
        features = np.arange(len(gaps))
        median = (ordered[features, (n_gaps - 1) // 2] + ordered[features, n_gaps // 2]) / 2
        tied = np.maximum(1 - ratio(n_gaps + 1.0, self.count), 0.0)
        return np.fmax(np.where(self.has_many, gaps[:, 0], median * np.sqrt(tied)), 0.0)


def added_steps(first: Steps | None, second: Steps | None) -> Steps | None:
    return first + second if first and second else first or second


def _sample_of_whole_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's first values and extremes, and whether the rest can add nothing to them.

    That spares flags and counts a sort of all their rows.
    """
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int16)
    same = whole == values
    is_whole = same.all() or same.all(axis=0)
    # Reducing long rows is far quicker than reducing short ones, so 32 rows are taken as one.
    fold = 32 if whole.flags.c_contiguous else 1
    n_folded = len(whole) // fold * fold
    folded = whole[:n_folded].reshape(-1, fold * whole.shape[1])
    extremes = np.reshape([folded.min(axis=0), folded.max(axis=0)], (-1, whole.shape[1]))
    sample = np.vstack([whole[: 2 * _FIRST_ROWS], extremes, whole[n_folded:]])
    sample = np.sort(sample.T.astype(np.float64, order="C"))
    gaps = sample[:, 1:] - sample[:, :-1]
    is_scale = ((gaps > 0).sum(axis=1) >= _FEW_VALUES) & (gaps == 1).any(axis=1)
    return sample, is_whole & (is_scale | (gaps.max(axis=1) <= 1))


def _marks(
    points: np.ndarray, has_many: np.ndarray, slack: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The marks and `has_many`, from each feature's values (features, n), which are overwritten."""
    points.sort(axis=1)
    if points.shape[1] > 4 * _FIRST_ROWS:
        points = _those_after_gaps(points, points[:, 1:] > points[:, :-1])
    gaps = points[:, 1:] - points[:, :-1]
    apart = gaps > slack + 1e-15 * np.abs(points[:, 1:])
    has_many = has_many | (apart.sum(axis=1) >= _FEW_VALUES)
    marks = np.full((len(points), _FEW_VALUES), np.nan)
    if not points.shape[1]:
        return marks, has_many
    if not has_many.all():
        few = _those_after_gaps(points[~has_many], apart[~has_many])
        marks[~has_many, : few.shape[1]] = few
    low, high = points[:, 0], np.fmax.reduce(points, axis=1)
    smallest = gaps.min(axis=1, where=apart, initial=np.inf)
    scales = np.flatnonzero(has_many & (high - low < (_MOST_STEPS + 0.5) * smallest))
    if len(scales):
        low, high = low[scales], high[scales]
        n_steps = _fewest_steps((points[scales] - low[:, None]) / (high - low)[:, None])
        found = np.column_stack([low, low + ratio(high - low, n_steps), high])
        marks[scales[n_steps > 0], :3] = found[n_steps > 0]
    return marks, has_many


def _those_after_gaps(points: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Each feature's first point and those that are `apart` from the last, padded with NaN."""
    n_gaps = apart.sum(axis=1)
    distinct = np.full((len(points), n_gaps.max(initial=0) + 1), np.nan)
    distinct[:, 0] = points[:, 0]
    distinct[:, 1:][np.arange(distinct.shape[1] - 1) < n_gaps[:, None]] = points[:, 1:][apart]
    return distinct


def _fewest_steps(fractions: np.ndarray) -> np.ndarray:
    """For each feature, the least n that makes whole numbers of n times its fractions, or 0."""
    n_steps, factors = np.ones(len(fractions)), np.arange(1, _MOST_STEPS + 1)
    while True:
        places = fractions * n_steps[:, None]
        off = np.abs(places - np.rint(places)) > _OFF_SCALE
        unsettled = np.flatnonzero(off.any(axis=1))
        if not len(unsettled):
            return n_steps
        multiples = places[unsettled, off[unsettled].argmax(axis=1), None] * factors
        whole = np.abs(multiples - np.rint(multiples)) <= _OFF_SCALE
        n_steps[unsettled] *= factors[whole.argmax(axis=1)] * whole.any(axis=1)
        n_steps[n_steps > _MOST_STEPS] = 0
