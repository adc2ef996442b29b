"""Rows as class indices with weights, and sums over each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genclf.data.table import Matrix


@dataclass(frozen=True)
class Labels:
    """Each row's class index and weight."""

    codes: np.ndarray
    weights: np.ndarray | None  # None is all ones
    n_classes: int

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        weights = None if self.weights is None else self.weights[rows]
        return Labels(self.codes[rows], weights, self.n_classes)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(np.float64)

    @cached_property
    def _indicator(self) -> Matrix:
        n_rows = len(self.codes)
        cells = (self.row_weights, self.codes, np.arange(n_rows + 1))
        return sparse.csc_array(cells, shape=(self.n_classes, n_rows))

    @cached_property
    def _dense_indicator(self) -> np.ndarray:
        return (self.codes == np.arange(self.n_classes)[:, None]) * self.row_weights

    def totals(self, values: Matrix) -> np.ndarray:
        """Weighted column sums for each class: (classes, columns)."""
        if isinstance(values, np.ndarray):
            # The sparse product is quicker, but has a start-up cost and copies other layouts.
            suits_sparse = values.flags.c_contiguous and values.size > 20_000
            use_sparse = suits_sparse or self.n_classes > 32
            return (self._indicator if use_sparse else self._dense_indicator) @ values
        # Give each cell its row's class as its row, and let SciPy sum the duplicates.
        lengths = np.diff(values.indptr)
        totals = sparse.coo_array((self.n_classes, values.shape[1]))
        totals.data = values.data
        if self.weights is not None:
            totals.data = values.data * self.weights.repeat(lengths)
        totals.coords = (self.codes.astype(values.indices.dtype).repeat(lengths), values.indices)
        return totals.toarray()
