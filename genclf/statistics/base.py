"""What all statistics can do."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np


class Statistics(ABC):
    """An immutable summary of some rows. Two with the same classes add to that of all the rows."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def regroup(self, sources: np.ndarray) -> Self:
        """Statistics whose class i is this one's class `sources[i]`, or empty where that is -1."""

    def without_rows(self) -> "Statistics":
        """What a fit keeps. If it is not `self`, it only serves to recognise the rows again."""
        return self

    @property
    def row_cells(self) -> int:
        """How many cells of incomplete rows it holds until they are filled in."""
        return 0

    @property
    def has_gaps(self) -> bool:
        """Whether rows lack some of a set of dependent features, so there is no closed form."""
        return False

    @property
    def had_gaps(self) -> bool:
        """Whether it has gaps, or had some that have been filled in."""
        return self.has_gaps

    def blurred(self, share: np.ndarray, rng: np.random.Generator) -> Self:
        """With the noise that `share` (classes,) of its rows would bring if they were drawn afresh.

        Otherwise two versions of the sums that differ in one row would give that row away.
        """
        return self

    def split(self) -> tuple[Self, Any]:
        """The statistics of the rows without gaps, and the others as `Rows`, if there are any."""
        return self, None

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many numbers are held."""


def regrouped(array: np.ndarray, sources: np.ndarray) -> np.ndarray:
    moved = np.zeros((len(sources), *array.shape[1:]))
    moved[sources >= 0] = array[sources[sources >= 0]]
    return moved


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, for a numerator that is 0 wherever the denominator is."""
    return numerator / np.where(denominator == 0, 1.0, denominator)


def dealt_at_random(weights: np.ndarray, probs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal each row's weight out, a unit at a time. `probs` is (..., outcomes, rows)."""
    units = np.ceil(weights - 1).clip(min=0)  # all but the last, which may be a fraction
    uniform = rng.random((*probs.shape[:-2], 1, len(weights)))
    chosen = (probs[..., :-1, :].cumsum(axis=-2) <= uniform).sum(axis=-2, keepdims=True)
    dealt = (chosen == np.arange(probs.shape[-2])[:, None]) * (weights - units)
    if units.any():
        dealt += rng.multinomial(units.astype(np.int64), probs.mT).mT
    return dealt
