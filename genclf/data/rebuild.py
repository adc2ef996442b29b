"""Put simulated cells back into the form of the training table."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from genclf.data.columns import Column, Levels
from genclf.data.ordering import OrderedLevels
from genclf.data.schema import Schema
from genclf.data.table import Matrix


def decode_categories(codes: np.ndarray, levels: Levels) -> Column:
    cells = np.array([*levels, None], dtype=object)[np.fmax(codes, -1).astype(np.intp)]
    if isinstance(levels, OrderedLevels):
        return pd.Categorical(cells, levels.scale, ordered=True)
    return np.asarray(pd.Series(cells, dtype=object).infer_objects())


def decode_words(counts: Matrix, vocabulary: Levels) -> np.ndarray:
    words = np.array(vocabulary, dtype=object)[counts.indices].repeat(counts.data.astype(np.intp))
    ends = np.asarray(counts.sum(axis=1), dtype=np.intp).cumsum()
    return np.array([" ".join(row) for row in np.split(words, ends[:-1])], dtype=object)


def as_training_table(schema: Schema, columns: dict[int, Column], n_rows: int) -> Any:
    """Columns that the model does not use are left missing."""
    cells = [columns.get(column, np.full(n_rows, np.nan)) for column in range(schema.n_columns)]
    if schema.names is None:
        return np.column_stack(cells)
    named = dict(zip(schema.names, cells, strict=True))
    if schema.container == "pandas":
        return pd.DataFrame(named)
    backend: Any = schema.container
    series = {name: _as_series(column, backend) for name, column in named.items()}
    return nw.from_dict(series, backend=backend).to_native()


def _as_series(column: Column, backend: Any) -> Any:
    if not isinstance(column, pd.Categorical):
        return column
    if backend == "pyarrow":
        return pa.array(column)
    cells = column.to_numpy(dtype=object, na_value=None).tolist()
    dtype = nw.Enum(column.categories.tolist())
    return nw.new_series("", cells, dtype, backend=backend).to_native()


def as_sparse_table(schema: Schema, parts: list[tuple[np.ndarray, Matrix]]) -> Matrix:
    """From (columns, cells) pairs."""
    cells = sparse.hstack([sparse.csr_array(values) for _, values in parts], format="coo")
    columns = np.concatenate([columns for columns, _ in parts])[cells.col]
    return sparse.csr_array((cells.data, (cells.row, columns)), (cells.shape[0], schema.n_columns))
