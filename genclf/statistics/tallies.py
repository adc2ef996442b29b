"""How often each category, or each combination of categories, occurs in each class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from genclf.data.cells import Coded
from genclf.data.columns import Levels, distinct_rows, positions
from genclf.data.labels import Labels
from genclf.data.limits import MAX_JOINT_CELLS, check_table_size
from genclf.data.ordering import some_of, union
from genclf.statistics.base import Statistics, regrouped
from genclf.statistics.rows import Rows


@dataclass(frozen=True)
class Tally(Statistics):
    levels: tuple[Levels, ...]
    counts: tuple[np.ndarray, ...]  # for each feature: (classes, levels)

    @classmethod
    def of(cls, cells: Coded, labels: Labels) -> Self:
        n_classes, all_levels, all_counts = labels.n_classes, [], []
        check_table_size(n_classes, sum(map(len, cells.levels)))
        after_missing = labels.codes + n_classes  # the first slots take the code -1
        for codes, levels in zip(cells.codes.T, cells.levels, strict=True):
            places = np.multiply(codes, n_classes, dtype=np.intp)
            places += after_missing
            flat = np.bincount(places, labels.weights, (len(levels) + 1) * n_classes)
            counts = flat.reshape(-1, n_classes)[1:].T.astype(np.float64, order="C")
            if labels.weights is not None:  # a level seen only at weight 0 was not seen
                seen = np.flatnonzero(counts.any(axis=0))
                levels, counts = some_of(levels, seen), counts[:, seen]
            all_levels.append(levels)
            all_counts.append(counts)
        return cls(tuple(all_levels), tuple(all_counts))

    def __add__(self, other: Self) -> Self:
        levels = _union(self.levels, other.levels)
        return type(self)(levels, tuple(map(np.add, self.over(levels), other.over(levels))))

    def over(self, levels: tuple[Levels, ...]) -> list[np.ndarray]:
        """The counts laid out for a superset of the levels."""
        return [
            counts if own == wanted else regrouped(counts.T, positions(wanted, own)).T
            for counts, own, wanted in zip(self.counts, self.levels, levels, strict=True)
        ]

    def regroup(self, sources: np.ndarray) -> Self:
        check_table_size(len(sources), sum(map(len, self.levels)))
        return type(self)(self.levels, tuple(regrouped(part, sources) for part in self.counts))

    def select(self, features: np.ndarray) -> Self:
        levels = tuple(self.levels[feature] for feature in features)
        return type(self)(levels, tuple(self.counts[feature] for feature in features))

    @property
    def n_classes(self) -> int:
        return len(self.counts[0])

    @property
    def size(self) -> int:
        return sum(counts.size for counts in self.counts)


@dataclass(frozen=True)
class Combinations(Statistics):
    """The occupied cells of a joint table, those with missing categories included."""

    levels: tuple[Levels, ...]
    cells: Rows  # distinct (class, codes) with their total weight; a code of -1 is missing

    @classmethod
    def of(cls, cells: Coded, labels: Labels) -> Self:
        levels = Tally.of(cells, labels).levels
        return cls._merged(levels, Rows.of(cells.among(levels)[0], labels))

    @classmethod
    def _merged(cls, levels: tuple[Levels, ...], rows: Rows) -> Self:
        labels = rows.labels
        check_joint_size(labels.n_classes, levels)
        group, example = distinct_rows(np.column_stack([labels.codes, rows.values]))
        weights = np.bincount(group, labels.row_weights).astype(np.float64)
        totals = Labels(labels.codes[example], weights, labels.n_classes)
        return cls(levels, Rows(rows.values[example], totals))

    def __add__(self, other: Self) -> Self:
        levels = _union(self.levels, other.levels)
        return self._merged(levels, self._over(levels) + other._over(levels))

    def _over(self, levels: tuple[Levels, ...]) -> Rows:
        return Rows(Coded(self.cells.values, self.levels).among(levels)[0], self.cells.labels)

    def regroup(self, sources: np.ndarray) -> Self:
        return type(self)(self.levels, self.cells.regroup(sources))

    def select(self, features: np.ndarray) -> Self:
        levels = tuple(self.levels[feature] for feature in features)
        return type(self)(levels, Rows(self.cells.values[:, features], self.cells.labels))

    @property
    def n_classes(self) -> int:
        return self.cells.n_classes

    @property
    def size(self) -> int:
        return self.cells.size

    @property
    def margins(self) -> Tally:
        return Tally.of(Coded(self.cells.values, self.levels), self.cells.labels)

    def split(self) -> tuple[Self, Rows | None]:
        if not self.has_gaps:
            return self, None
        values, labels = self.cells.values, self.cells.labels
        whole = values.min(axis=1) >= 0
        lacking = ~whole & (values >= 0).any(axis=1)
        gaps = Rows(np.where(values < 0, np.nan, values)[lacking], labels[lacking])
        return type(self)(self.levels, Rows(values[whole], labels[whole])), gaps

    @property
    def has_gaps(self) -> bool:
        missing = self.cells.values[:, [len(found) > 1 for found in self.levels]] < 0
        return bool((missing.any(axis=1) & ~missing.all(axis=1)).any())


def check_joint_size(n_classes: int, levels: tuple[Levels, ...]) -> None:
    n_cells = math.prod(max(len(found), 1) for found in levels)
    if n_classes * n_cells > MAX_JOINT_CELLS:
        raise ValueError(
            f"The joint table is too large: {len(levels)} columns make about "
            f"10^{math.log10(n_cells):.1f} combinations for each of {n_classes} classes, and the "
            f"limit is {MAX_JOINT_CELLS:,} cells. Use fewer columns, or NaiveBayes."
        )


def _union(first: tuple[Levels, ...], second: tuple[Levels, ...]) -> tuple[Levels, ...]:
    return tuple(union(a, b) for a, b in zip(first, second, strict=True))
