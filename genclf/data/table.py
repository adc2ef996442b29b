"""One view of arrays, frames and sparse matrices that can be cut into chunks of rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genclf.data.columns import Column, Kind, kind_of, spells_number, to_numbers, unwrap, viewed

Matrix = Any  # (rows, columns): a float64 array with NaN where missing, or a CSR array


class Table(ABC):
    """Rows of a user's table. Nothing is copied or converted until a chunk is read."""

    container: str
    names: tuple[Any, ...] | None = None
    n_columns: int
    fewest_rows = 256  # in a chunk, so that what each chunk costs anyway stays small
    row_numbers: Any  # a range or an array: each row's position in the user's table

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        part = copy(self)
        if isinstance(self.row_numbers, range) and not isinstance(rows, slice):
            part.row_numbers = self.row_numbers.start + rows
        else:
            part.row_numbers = self.row_numbers[rows]
        part._keep(rows)
        return part

    def renumbered(self, first: int = 0) -> Self:
        part = copy(self)
        part.row_numbers = range(first, first + len(self))
        return part

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    def cell(self, row: int, column: int) -> str:
        """Where a cell is, for an error message."""
        return f"column {self.name(column)!r}, row {self.row_numbers[row]}"

    @property
    def cells_per_row(self) -> float:
        return self.n_columns

    @abstractmethod
    def _keep(self, rows: slice | np.ndarray) -> None: ...

    @abstractmethod
    def kinds(self, columns: np.ndarray) -> list[Kind]: ...

    @abstractmethod
    def column(self, column: int) -> Column: ...

    def columns_at(self, columns: np.ndarray) -> Iterable[Column]:
        return map(self.column, columns.tolist())

    @abstractmethod
    def numbers(self, columns: np.ndarray) -> Matrix:
        """The cells as float64, unchecked and possibly a view of the user's own memory."""


class ArrayTable(Table):
    def __init__(
        self, values: Matrix, container: str = "numpy", names: tuple[Any, ...] | None = None
    ) -> None:
        self.values = values
        self.names = names
        self.container = container
        self.n_columns = values.shape[1]
        self.row_numbers = range(values.shape[0])

    def _keep(self, rows: slice | np.ndarray) -> None:
        self.values = self.values[rows]

    def kinds(self, columns: np.ndarray) -> list[Kind]:
        kind: Kind = "boolean" if self.values.dtype == bool else "number"
        return [kind] * len(columns)

    def column(self, column: int) -> Column:
        return self.values[:, column]

    def columns_at(self, columns: np.ndarray) -> Iterable[Column]:
        values = self.values
        is_integers = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
        if (
            is_integers
            and 2 * len(columns) > self.n_columns
            and 0 <= np.bitwise_or.reduce(values, axis=None) < 256
        ):
            return values.astype(np.uint8).T[columns]  # as bytes, the columns stay in the cache
        return super().columns_at(columns)

    def numbers(self, columns: np.ndarray) -> Matrix:
        whole = len(columns) == self.n_columns and (columns[1:] > columns[:-1]).all()
        return (self.values if whole else self.values[:, columns]).astype(np.float64, copy=False)


class SparseTable(ArrayTable):
    def _keep(self, rows: slice | np.ndarray) -> None:
        if not isinstance(rows, slice):
            return super()._keep(rows)
        # SciPy copies a slice, and its constructor copies a view of a large array.
        whole = self.values
        starts = whole.indptr[rows.start : rows.stop + 1]
        self.values = sparse.csr_array((len(starts) - 1, self.n_columns), dtype=whole.dtype)
        self.values.data = whole.data[starts[0] : starts[-1]]
        self.values.indices = whole.indices[starts[0] : starts[-1]]
        self.values.indptr = starts - starts[0]
        self.values.has_canonical_format = True

    @property
    def cells_per_row(self) -> float:
        return 1 + self.values.nnz / max(len(self), 1)

    def column(self, column: int) -> Column:
        return self.values[:, [column]].toarray().ravel()


class FrameTable(Table):
    fewest_rows = 1024

    def __init__(
        self, columns: Sequence[Column], names: Sequence[Any] | None, n_rows: int, container: str
    ) -> None:
        self.columns = list(columns)
        self.names = None if names is None else tuple(names)
        self.container = container
        self.n_columns = len(self.columns)
        self.row_numbers = range(n_rows)
        # Chunks share these, so that a column's kind is that of the whole column.
        self._whole_columns = self.columns
        self._kinds: dict[int, Kind] = {}

    def _keep(self, rows: slice | np.ndarray) -> None:
        self.columns = [column[rows] for column in self.columns]

    def kinds(self, columns: np.ndarray) -> list[Kind]:
        wanted = columns.tolist()
        for column in wanted:
            if column not in self._kinds:
                self._kinds[column] = kind_of(self._whole_columns[column], self.name(column))
        return [self._kinds[column] for column in wanted]

    def column(self, column: int) -> Column:
        return self.columns[column]

    def numbers(self, columns: np.ndarray) -> Matrix:
        values = np.empty((len(columns), len(self)))
        for out, column, kind in zip(values, columns.tolist(), self.kinds(columns), strict=True):
            cells = self.columns[column]
            out[:] = self._numeric_categories(column) if kind == "category" else to_numbers(cells)
        return values.T

    def _numeric_categories(self, column: int) -> np.ndarray:
        cells = np.asarray(self.columns[column], dtype=object)
        words = [
            row for row, cell in enumerate(cells) if isinstance(cell, str | bytes | pd.Interval)
        ]
        if words:
            row = next((row for row in words if not spells_number(cells[row])), words[0])
            raise ValueError(
                f"Numbers are needed, but {self.cell(row, column)} holds {cells[row]!r}. Convert "
                "the column to numbers, with NaN for a missing cell, or model it as Categorical."
            )
        return to_numbers(cells)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and type(X).__module__.startswith("dask")


def as_table(X: Any) -> Table:
    """View NumPy, pandas, Polars, Arrow, torch, SciPy sparse or nested-list input as a table."""
    if isinstance(X, Table):
        return X
    if is_dask(X):
        raise ValueError(
            "This needs all the rows in memory, and will not gather a Dask collection. Call "
            ".compute() on a sample of it. Only fit, of a classifier with statistics, score and "
            "the predict methods work on Dask."
        )
    if isinstance(X, pd.DataFrame):
        return _from_pandas(X)
    if isinstance(X, torch.Tensor):
        X = from_tensor(X)
    if sparse.issparse(X):
        return _from_sparse(X)
    if not isinstance(X, np.ndarray | list):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise ValueError("This table is lazy. Collect it first.")
        if isinstance(frame, nw.DataFrame):
            container = str(frame.implementation)
            columns = list(map(viewed, frame.iter_columns()))
            return FrameTable(columns, frame.columns, len(frame), container)
    return _from_array(X)


def from_tensor(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        cells = tensor.to_sparse_coo().coalesce()
        return sparse.coo_array((cells.values().numpy(), cells.indices().numpy()), tensor.shape)
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _from_pandas(frame: pd.DataFrame) -> Table:
    if not frame.columns.is_unique:
        repeated = [name for name, count in Counter(frame.columns).items() if count > 1]
        raise ValueError(f"Column name {repeated[0]!r} is used twice. Rename or drop one of them.")
    names, dtypes = tuple(frame.columns.tolist()), set(frame.dtypes)
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    if is_numeric and len(dtypes) == 1:
        first_row = frame.iloc[:1]
        if np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()):  # one array, so no copy
            return ArrayTable(frame.to_numpy(), "pandas", names)
    return FrameTable([unwrap(column) for _, column in frame.items()], names, len(frame), "pandas")


def _from_sparse(matrix: Any) -> Table:
    _check_array(matrix)
    if matrix.format != "csr":
        matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows = sparse.csr_array(matrix)
    rows.has_canonical_format = True
    return SparseTable(rows, "sparse")


def _from_array(X: Any) -> Table:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64 if X.dtype.kind in "fiu" else object), np.nan)
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows of X differ in length. Use None for a missing cell.") from error
    if values.dtype.names:
        return as_table(pd.DataFrame(values))
    if values.dtype.kind in "US" and not isinstance(X, np.ndarray):
        values = np.asarray(X, dtype=object)  # NumPy would turn the numbers into strings
    if values.ndim == 1 and len(values) and pd.api.types.infer_dtype(values) == "string":
        values = values[:, None]
    _check_array(values)
    if values.dtype.kind in "fiub":
        return ArrayTable(values)
    return FrameTable(list(values.T), None, len(values), "numpy")


def _check_array(values: Any) -> None:
    if values.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {values.shape}. Reshape your "
            "data: reshape(-1, 1) for a single column, or reshape(1, -1) for a single row."
        )
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Split X into real and imaginary columns.")
