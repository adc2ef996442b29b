"""The order that an ordered categorical declares, kept through batches that lack some levels."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from genclf.data.columns import Column, Levels, as_array, in_order, positions, recode

Steps = tuple[tuple[Any, Any], ...]  # (a level, the next one)


class OrderedLevels(tuple[Any, ...]):
    """The levels that occurred, with the steps of the whole scale that they are from."""

    steps: Steps

    def __new__(cls, levels: Iterable[Any], steps: Steps = ()) -> Self:
        self = super().__new__(cls, levels)
        self.steps = steps
        return self

    @property
    def scale(self) -> Levels:
        """Every declared level, and then any others that occurred."""
        return tuple(dict.fromkeys((*_scale(self.steps), *self)))


def declared_order(column: Column) -> Levels:
    """The levels of an ordered Categorical, Enum or Arrow dictionary. Other columns have none."""
    if isinstance(column, np.ndarray):
        return ()
    if isinstance(column, nw.Series):
        if isinstance(column.dtype, nw.Enum):
            return column.dtype.categories
        if column.dtype != nw.Categorical or not column.implementation.is_pyarrow():
            return ()
    column = as_array(column)
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    return tuple(column.dtype.categories.tolist()) if is_ordered else ()


def ranks(levels: Levels, order: Levels) -> np.ndarray:
    """The positions of the levels, from first to last in `order`. Those that it lacks go last."""
    places = positions(levels, order)
    return np.argsort(np.where(places < 0, len(order), places), kind="stable")


def reordered(codes: np.ndarray, levels: Levels, order: Levels) -> tuple[np.ndarray, Levels]:
    """The same cells, with their levels in a declared order if there is one."""
    if not order:
        return codes, levels
    first_to_last = ranks(levels, order)
    ordered = OrderedLevels((levels[index] for index in first_to_last), tuple(pairwise(order)))
    return recode(codes, first_to_last.argsort()), ordered


def some_of(levels: Levels, kept: Iterable[int]) -> Levels:
    chosen = tuple(levels[index] for index in kept)
    return OrderedLevels(chosen, levels.steps) if isinstance(levels, OrderedLevels) else chosen


def union(first: Levels, second: Levels) -> Levels:
    """The levels of both, in every order that either declares."""
    own, other = getattr(first, "steps", ()), getattr(second, "steps", ())
    if first == second and own == other:
        return first
    levels, steps = in_order(first + second), tuple(dict.fromkeys(own + other))
    if not steps:
        return levels
    return OrderedLevels((levels[index] for index in ranks(levels, _scale(steps))), steps)


def _scale(steps: Steps) -> Levels:
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for level, following in steps:
        sorter.add(following, level)
    try:
        return tuple(sorter.static_order())
    except CycleError:  # batches that contradict each other declare no order
        return ()
