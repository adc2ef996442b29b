"""Fit and predict on Dask collections. Workers send statistics, never rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from genclf.data.columns import Levels
from genclf.data.table import as_table, is_dask
from genclf.data.targets import as_label_column, read_labels
from genclf.data.weights import as_weights
from genclf.likelihoods.base import Declaration
from genclf.statistics.summary import Summary, add_all, summarise

_FAN_IN = 8


def example(collection: Any) -> Any:
    """Made-up rows with the collection's columns and types."""
    if not is_dask(collection):
        return collection
    if not isinstance(collection, da.Array):
        return collection._meta_nonempty
    rows = np.zeros((1, *collection.shape[1:]), dtype=collection.dtype)
    return sparse.csr_array(rows) if sparse.issparse(collection._meta) else rows


class Partitions:
    """Each partition's rows, labels and weights, still lazy."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.rows = _partitions(X)
        self.labels, self.weights = _aligned(y, "y", X), _aligned(sample_weight, "sample_weight", X)

    def n_classes(self) -> int:
        found = dask.compute(*map(dask.delayed(_classes_with_weight), self.labels, self.weights))
        return len(set().union(*found))

    def summarise(self, declarations: Sequence[Declaration]) -> Summary:
        shared = dask.delayed(tuple(declarations), traverse=False)
        parts = enumerate(zip(self.rows, self.labels, self.weights, strict=True))
        level = [dask.delayed(_summarise)(shared, index, *part) for index, part in parts]
        while len(level) > 1:
            level = [
                dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        counts = map(dask.delayed(_count_weighted), self.weights)
        summary, *n_weighted = dask.compute(level[0], *counts)
        if summary is None:
            raise ValueError("The table is empty: no partition has any rows.")
        return summary.as_counts(sum(n_weighted) or 1)


def _count_weighted(weights: Any) -> int:
    return int(np.count_nonzero(weights))


def predict(method: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> da.Array:
    """`method` of each partition, lazily. `like` is an empty result."""
    shared = dask.delayed(method, traverse=False)
    lengths = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * X.npartitions
    results = [
        da.from_delayed(
            dask.delayed(_predict)(shared, index, rows, like), (length, *like.shape[1:]), like.dtype
        )
        for index, (rows, length) in enumerate(zip(_partitions(X), lengths, strict=True))
    ]
    return da.concatenate(results)


def _partitions(collection: Any) -> list[Any]:
    if not isinstance(collection, da.Array):
        return collection.to_delayed()
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Unoptimised, so that X and y made from the same chunk compute it once.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _aligned(column: Any, name: str, X: Any) -> list[Any]:
    """One piece of the column for each partition of X."""
    n_partitions = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if column is None:
        return [None] * n_partitions
    if is_dask(column) and column.npartitions == n_partitions:
        sizes = [
            each.chunks[0] if isinstance(each, da.Array) else (np.nan,) for each in (X, column)
        ]
        if sizes[0] == sizes[1] or np.isnan(sum(map(sum, sizes))):
            return _partitions(column)
    lengths = X.chunks[0] if isinstance(X, da.Array) else (np.nan,)
    if np.isnan(sum(lengths)):
        lengths = dask.compute(*(rows.shape[0] for rows in _partitions(X)))
    if not is_dask(column):
        column = da.from_array(np.asarray(column), chunks=-1)
    column = column if isinstance(column, da.Array) else column.to_dask_array(lengths=True)
    column = column.copy().compute_chunk_sizes() if np.isnan(column.shape[0]) else column
    if len(column) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths):,} rows but {name} has {len(column):,}. Give one for each."
        )
    return _partitions(column.rechunk({0: tuple(lengths)}))


def _classes_with_weight(y: Any, weights: Any) -> Levels:
    labels = as_label_column(y)
    labels = labels if weights is None else labels[np.asarray(weights) > 0]
    return read_labels(labels, range(len(labels)), allow_missing=True)[1]


def _summarise(
    declarations: Sequence[Declaration], index: int, X: Any, y: Any, weights: Any
) -> Summary | None:
    with _naming(index):
        table = as_table(X)
        labels, weights = as_label_column(y, len(table)), as_weights(weights, len(table))
        if not len(table):
            return None
        declarations[0].schema.check(table, "the classifier")
        return summarise(declarations, table, labels, weights)


def _merge(*summaries: Summary | None) -> Summary | None:
    present = [summary for summary in summaries if summary]
    return add_all(present) if present else None


def _predict(
    method: Callable[[Any], np.ndarray], index: int, X: Any, like: np.ndarray
) -> np.ndarray:
    with _naming(index):
        return method(X) if X.shape[0] else like


@contextmanager
def _naming(index: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Partition {index}: {error}") from error
