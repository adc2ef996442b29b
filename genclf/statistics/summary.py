"""The one pass over the rows: each chunk becomes a summary, and summaries add."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from genclf.data.columns import Column, Levels, in_order, positions
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.data.targets import check_class_count, read_labels
from genclf.data.weights import are_shares
from genclf.runtime.threads import map_in_order, spans
from genclf.statistics.base import Statistics, regrouped
from genclf.statistics.variants import Variants

_CHUNK_CELLS = 2**20
_LARGEST_CHUNK_CELLS = 2**22


class Summariser(Protocol):
    @property
    def reads_categories(self) -> bool: ...

    def summarise(self, table: Table, labels: Labels) -> Statistics: ...


@dataclass(frozen=True)
class Summary:
    """All that a fit needs to know of some rows. It carries its own classes and categories."""

    classes: Levels
    class_rows: np.ndarray  # (classes,): the number of rows
    class_weights: np.ndarray  # (classes,): their total weight
    statistics: tuple[Statistics, ...]  # one for each block
    variants: Variants | None = None  # of the cells and labels that have been filled in
    is_filled_in: bool = False  # whether its incomplete rows have given way to sums
    has_unlabeled: bool = False  # whether such rows have been shared out among the classes

    def __add__(self, other: "Summary") -> "Summary":
        if self.classes != other.classes:
            classes = in_order(self.classes + other.classes)
            check_class_count(len(classes))
            return self.over(classes) + other.over(classes)
        statistics = tuple(a + b for a, b in zip(self.statistics, other.statistics, strict=True))
        rows, weights = self.class_rows + other.class_rows, self.class_weights + other.class_weights
        variants = None
        if self.variants or other.variants:
            variants = self._variants.plus(other._variants)
        has_unlabeled = self.has_unlabeled or other.has_unlabeled
        return Summary(self.classes, rows, weights, statistics, variants, False, has_unlabeled)

    @property
    def _variants(self) -> Variants:
        return self.variants or Variants.of_certain(self.parts)

    @property
    def parts(self) -> tuple[np.ndarray | Statistics, ...]:
        return self.class_weights, *self.statistics

    @property
    def row_cells(self) -> int:
        """How many cells of incomplete rows it holds."""
        return 0 if self.is_filled_in else sum(part.row_cells for part in self.statistics)

    @property
    def gives_away_rows(self) -> bool:
        """Whether it holds incomplete rows, or beside its variants the sums of the last few."""
        return bool(self.row_cells or (self.variants and not self.is_filled_in))

    def of_blocks(self, blocks: list[int]) -> "Summary":
        statistics = tuple(self.statistics[block] for block in blocks)
        variants = self.variants and self.variants.of_blocks(blocks)
        return replace(self, statistics=statistics, variants=variants)

    def as_counts(self, n_weighted_rows: int) -> "Summary":
        """A whole table's summary, scaled up if its weights turned out to be shares."""
        if not are_shares(self.class_weights.sum()):
            return self
        scaled = self
        for bit in f"{n_weighted_rows:b}"[1:]:  # statistics only add, so multiply by doubling
            scaled = scaled + scaled + self if bit == "1" else scaled + scaled
        return replace(scaled, class_rows=self.class_rows)

    def over(self, classes: Levels) -> "Summary":
        """The same statistics under another list of classes."""
        if classes == self.classes:
            return self
        return self._regroup(classes, positions(classes, self.classes))

    def emptied(self) -> "Summary":
        """The same classes and categories, with no rows."""
        return self._regroup(self.classes, np.full(len(self.classes), -1))

    def _regroup(self, classes: Levels, sources: np.ndarray) -> "Summary":
        rows, weights = regrouped(self.class_rows, sources), regrouped(self.class_weights, sources)
        statistics = tuple(part.regroup(sources) for part in self.statistics)
        variants = self.variants and self.variants.regroup(sources)
        flags = self.is_filled_in, self.has_unlabeled
        return Summary(classes, rows, weights, statistics, variants, *flags)

    @property
    def seen_classes(self) -> Levels:
        return tuple(self.classes[index] for index in np.flatnonzero(self.class_weights))

    @property
    def layout(self) -> tuple[object, ...]:
        """What decides the shapes of a model's parameters."""
        return self.seen_classes, *(getattr(part, "levels", None) for part in self.statistics)

    @property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.statistics)


def summarise(
    blocks: Sequence[Summariser],
    table: Table,
    y: Column,
    weights: np.ndarray | None = None,
    skip_unlabeled: bool = False,
) -> Summary:
    def of_chunk(rows: slice) -> Summary:
        chunk = table if rows.stop - rows.start == len(table) else table[rows]
        codes, classes = read_labels(y[rows], chunk.row_numbers, skip_unlabeled)
        chunk_weights = None if weights is None else weights[rows]
        labelled = codes >= 0
        if not labelled.all():
            chunk_weights = labelled * (1.0 if chunk_weights is None else chunk_weights)
        labels = Labels(codes.clip(min=0), chunk_weights, max(len(classes), 1))
        summary = summarise_coded(blocks, chunk, labels, classes or (None,))
        rows_seen = np.bincount(labels.codes, labelled, labels.n_classes)
        return replace(summary, class_rows=rows_seen).over(classes)

    return add_all(map_in_order(of_chunk, spans(len(table), _chunk_rows(blocks, table, y))))


def summarise_coded(
    blocks: Sequence[Summariser], table: Table, labels: Labels, classes: Levels
) -> Summary:
    statistics = tuple(block.summarise(table, labels) for block in blocks)
    rows = np.bincount(labels.codes, minlength=labels.n_classes).astype(np.float64)
    return Summary(classes, rows, labels.counts, statistics)


def add_all(
    summaries: Iterable[Summary], bounded: Callable[[Summary], Summary] = lambda summary: summary
) -> Summary:
    """Add as they come. Summaries that grow wait for one of their size, to stay near linear."""
    stack: list[Summary] = []
    for summary in summaries:
        while stack and stack[-1].size <= 2 * summary.size:
            summary = stack.pop() + summary
        stack.append(bounded(summary))
    return sum(reversed(stack[:-1]), stack[-1])


def _chunk_rows(blocks: Sequence[Summariser], table: Table, y: Column) -> int:
    """Chunks fit the cache, unless their statistics would then outweigh them."""
    # Categories are read a column at a time, and threads only overlap on long columns.
    cells = _CHUNK_CELLS * (2 if all(block.reads_categories for block in blocks) else 1)
    rows = int(cells / max(table.cells_per_row, 8))
    if len(table) <= rows:
        return len(table)
    n_classes = len(read_labels(y[:: max(len(table) // 4096, 1)], range(0), allow_missing=True)[1])
    wanted = max(200 * n_classes, 2 * table.n_columns)
    return max(rows, min(wanted, int(_LARGEST_CHUNK_CELLS / table.cells_per_row)))
