"""The rows that a network trains on, and those it holds out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from genclf.data.design import Design
from genclf.data.labels import Labels
from genclf.data.table import Matrix, Table
from genclf.runtime.threads import spans

MAX_CROSS_VALIDATED_ROWS = 2000
N_FOLDS = 5
MAX_HELD_OUT_ROWS = 20_000
MIN_HELD_OUT_CLASS = 3  # a class with fewer rows cannot spare one
MAX_COUNTED_ROWS = 200
MAX_REPEATS = 20_000
BLOCK_CELLS = 2**20

Batch = tuple[Matrix, np.ndarray, np.ndarray | None]  # terms, class indices, weights of mean 1


class TrainingRows:
    """Standardised float32 rows, kept in memory if they fit and read from the table if not."""

    def __init__(self, design: Design, table: Table, labels: Labels) -> None:
        self._design, self._table = design, table
        self._kept: Matrix | None = None
        if design.is_worth_keeping(len(table), np.float32):
            self._kept = self._read(table)
            if len(table) <= MAX_CROSS_VALIDATED_ROWS:
                order, labels = _in_standard_order(self._kept, labels)
                self._kept = self._kept[order]
        self.codes, self.weights = labels.codes, None
        if labels.weights is not None and labels.weights.min() < labels.weights.max():
            self.weights = (labels.weights / labels.weights.mean()).astype(np.float32)

    def __len__(self) -> int:
        return len(self.codes)

    def _read(self, table: Table) -> Matrix:
        design = self._design
        chunks = design.chunks(table)
        parts = (design.standardise(design.encode(table[rows], {})) for rows in chunks)
        if design.is_sparse:
            return sparse.vstack([part.astype(np.float32) for part in parts], format="csr")
        terms = np.empty((len(table), design.width), np.float32)
        for rows, part in zip(chunks, parts, strict=True):
            terms[rows] = part
        return terms

    def batches(self, rows: np.ndarray, size: int) -> Iterator[Batch]:
        """These rows in their order, gathered many batches at a time."""
        width = 256 if self._design.is_sparse else self._design.width
        batches = spans(len(rows), size)
        for group in spans(len(batches), BLOCK_CELLS // (size * width + 1)):
            start = batches[group.start].start
            block = rows[start : batches[group.stop - 1].stop]
            terms = self._read(self._table[block]) if self._kept is None else self._kept[block]
            codes = self.codes[block]
            weights = None if self.weights is None else self.weights[block]
            for batch in batches[group]:
                part = slice(batch.start - start, batch.stop - start)
                yield terms[part], codes[part], None if weights is None else weights[part]

    def held_out(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Stratified sets of rows: the folds of a small table, or one tenth of a large one."""
        order = rng.permutation(len(self))
        # Classes are taken as they first appear, so that their names do not matter.
        order = order[np.argsort(pd.factorize(self.codes[order])[0], kind="stable")]
        order = order[np.bincount(self.codes)[self.codes[order]] >= MIN_HELD_OUT_CLASS]
        if len(self) <= MAX_CROSS_VALIDATED_ROWS:
            folds = [order[fold::N_FOLDS] for fold in range(N_FOLDS)]
        else:
            folds = [order[:: max(10, len(self) // MAX_HELD_OUT_ROWS)]]
        return [fold for fold in folds if len(fold)]


def _in_standard_order(terms: Matrix, labels: Labels) -> tuple[np.ndarray, Labels]:
    """Order a small table by its content, so that the order it came in does not matter.

    A few rows with whole weights are a table of counts. They are repeated, because holding out
    such a row whole would hide all that is known of its case.
    """
    key = terms @ np.random.default_rng(0).normal(size=terms.shape[1])
    order = np.lexsort((labels.row_weights, labels.codes, key.round(9)))
    labels = labels[order]
    weights = labels.weights
    if weights is None or len(order) > MAX_COUNTED_ROWS or (weights % 1).any():
        return order, labels
    repeats = np.ceil(weights * min(1, MAX_REPEATS / weights.sum())).astype(np.intp)
    shared = (weights / repeats).repeat(repeats)
    return order.repeat(repeats), Labels(labels.codes.repeat(repeats), shared, labels.n_classes)
