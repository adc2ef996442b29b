"""Put simulated cells back into the form of the training table."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from genclf.data.columns import Levels
from genclf.data.schema import Schema
from genclf.data.table import Matrix


def decode_categories(codes: np.ndarray, levels: Levels) -> np.ndarray:
    cells = np.array([*levels, None], dtype=object)[np.fmax(codes, -1).astype(np.intp)]
    return np.asarray(pd.Series(cells, dtype=object).infer_objects())


def decode_words(counts: Matrix, vocabulary: Levels) -> np.ndarray:
    words = np.array(vocabulary, dtype=object)[counts.indices].repeat(counts.data.astype(np.intp))
    ends = np.asarray(counts.sum(axis=1), dtype=np.intp).cumsum()
    return np.array([" ".join(row) for row in np.split(words, ends[:-1])], dtype=object)


def as_training_table(schema: Schema, columns: dict[int, np.ndarray], n_rows: int) -> Any:
    """Columns that the model does not use are left missing."""
    cells = [columns.get(column, np.full(n_rows, np.nan)) for column in range(schema.n_columns)]
    if schema.names is None:
        return np.column_stack(cells)
    named = dict(zip(schema.names, cells, strict=True))
    if schema.container == "pandas":
        return pd.DataFrame(named)
    backend: Any = schema.container
    return nw.from_dict(named, backend=backend).to_native()


def as_sparse_table(schema: Schema, parts: list[tuple[np.ndarray, Matrix]]) -> Matrix:
    """From (columns, cells) pairs."""
    cells = sparse.hstack([sparse.csr_array(values) for _, values in parts], format="coo")
    columns = np.concatenate([columns for columns, _ in parts])[cells.col]
    return sparse.csr_array((cells.data, (cells.row, columns)), (cells.shape[0], schema.n_columns))
