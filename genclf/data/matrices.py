"""Work on the cells of a dense or sparse matrix alike."""

import math

import numpy as np
from scipy import sparse

from genclf.data.table import Matrix


def stored(values: Matrix) -> np.ndarray:
    """The cells that a matrix holds in memory."""
    return values if isinstance(values, np.ndarray) else values.data


def dense(values: Matrix) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def with_cells(values: Matrix, cells: np.ndarray) -> Matrix:
    """The same matrix with other stored cells."""
    if isinstance(values, np.ndarray):
        return cells
    changed = sparse.csr_array(values.shape)
    changed.data, changed.indices, changed.indptr = cells, values.indices, values.indptr
    return changed


def sum_of_squares(values: Matrix) -> float:
    """The quickest pass over the cells: finite only if none is missing, infinite or huge."""
    cells = stored(values).ravel(order="K")
    return float(np.vdot(cells, cells))


def split_missing(values: Matrix) -> tuple[Matrix, Matrix | None]:
    """The values with zeros for NaN, and ones where they were missing (None if nowhere)."""
    if not math.isnan(sum_of_squares(values)):
        return values, None
    missing = np.isnan(stored(values))
    filled = np.where(missing, 0.0, stored(values))
    return with_cells(values, filled), with_cells(values, missing.astype(np.float64))


def by_cell(values: Matrix, per_column: np.ndarray) -> np.ndarray:
    """A value for each column, lined up with the stored cells."""
    return per_column if isinstance(values, np.ndarray) else per_column[values.indices]


def row_sums(values: Matrix) -> np.ndarray:
    """(rows, 1)."""
    return np.asarray(values.sum(axis=1)).reshape(-1, 1)
