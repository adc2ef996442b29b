"""What all statistics can do."""

from abc import ABC, abstractmethod
from typing import Self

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
    def has_gaps(self) -> bool:
        """Whether rows lack some of a set of dependent features, so there is no closed form."""
        return False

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
