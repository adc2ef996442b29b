"""Fit, predict and score on Dask collections. Workers send summaries of bounded size."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from genclf.data.columns import Column, Levels
from genclf.data.strays import row_of
from genclf.data.table import Table, as_table, is_dask
from genclf.data.targets import as_label_column, read_labels
from genclf.data.weights import as_weights, count_weighted
from genclf.inference.forgetting import Forgetter
from genclf.interop.dask_history import shuffles, sorted_index
from genclf.interop.dask_pairing import paired, partitions
from genclf.statistics.summary import Summary, add_all, summarise

OfPartition = Callable[[Table, Column, np.ndarray | None], Any]  # of rows, labels and weights
Summarised = tuple[Summary, int]  # with the number of rows that have weight

_FAN_IN = 8
_UNSETTLED_ORDER = (
    "X comes from a merge, shuffle, sort or set_index, which Dask may run again with the rows in "
    "another order, so these predictions may not line up with X, and frame.assign(...) of them "
    "can fail. The frame must be persisted first: frame = frame.persist(). Or predict inside its "
    "map_partitions."
)
_SORTED_BY_INDEX = (
    "from_pandas sorted X by its index, so these predictions are in the order of the Dask frame, "
    "not of the pandas one. To keep that order, use from_pandas(..., sort=False)."
)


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
        self._given = X, y, sample_weight

    @cached_property
    def _parts(self) -> list[tuple[Any, Any, Any]]:
        return paired(*self._given)  # may read the table, so it waits for the settings' checks

    def n_classes(self) -> int:
        found = (dask.delayed(_classes_with_weight)(*part[1:]) for part in self._parts)
        return len(set().union(*dask.compute(*found)))

    def summarise(self, forgetter: Forgetter) -> Summary:
        level = self._each(partial(_summarise, forgetter))
        merge = partial(dask.delayed(_merge), dask.delayed(forgetter, traverse=False))
        while len(level) > 1:
            level = [merge(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        if (merged := level[0].compute()) is None:
            raise ValueError("The table is empty: no partition has any rows.")
        summary, n_weighted = merged
        return summary.as_counts(n_weighted)

    def results(self, function: OfPartition) -> list[Any]:
        """Of the partitions that have rows."""
        return [result for result in dask.compute(*self._each(function)) if result is not None]

    def row_of(self, name: str, value: str) -> str | None:
        """Where a value first stands in a column, at the cost of another pass."""
        rows = dask.compute(*self._each(lambda table, *_: row_of(table, name, value)))
        return next((f"{row} of partition {index}" for index, row in enumerate(rows) if row), None)

    def _each(self, function: OfPartition) -> list[Any]:
        shared = dask.delayed(function, traverse=False)
        return [
            dask.delayed(_apply)(shared, index, *part) for index, part in enumerate(self._parts)
        ]


def predict(method: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> da.Array:
    """`method` of each partition, lazily. `like` is an empty result."""
    if shuffles(X):
        warnings.warn(_UNSETTLED_ORDER, stacklevel=3)
    elif sorted_index(X):
        warnings.warn(_SORTED_BY_INDEX, stacklevel=3)
    parts = partitions(X, optimise=True)
    if isinstance(X, da.Array):
        lengths = X.chunks[0]
    else:
        lengths = (np.nan,) * X.npartitions
        if len(parts) != X.npartitions:  # fused, so they would not line up with X's
            parts = partitions(X, optimise=False)
    shared = dask.delayed(method, traverse=False)
    results = [
        da.from_delayed(
            dask.delayed(_predict)(shared, index, rows, like), (length, *like.shape[1:]), like.dtype
        )
        for index, (rows, length) in enumerate(zip(parts, lengths, strict=True))
    ]
    return da.concatenate(results)


def _classes_with_weight(y: Any, sample_weight: Any) -> Levels:
    labels = as_label_column(y)
    if (weights := as_weights(sample_weight, len(labels))) is not None:
        labels = labels[weights > 0]
    return read_labels(labels, range(len(labels)), allow_missing=True)[1]


def _apply(function: OfPartition, index: int, X: Any, y: Any, sample_weight: Any) -> Any:
    with _naming(index):
        table = as_table(X)
        labels, weights = as_label_column(y, len(table)), as_weights(sample_weight, len(table))
        return function(table, labels, weights) if len(table) else None


def _summarise(
    forgetter: Forgetter, table: Table, labels: Column, weights: np.ndarray | None
) -> Summarised:
    forgetter.declarations[0].schema.check(table, "the classifier")
    summary = summarise(forgetter.declarations, table, labels, weights)
    return forgetter.bounded(summary), count_weighted(weights, len(table))


def _merge(forgetter: Forgetter, *parts: Summarised | None) -> Summarised | None:
    if not (present := [part for part in parts if part]):
        return None
    summaries, counts = zip(*present, strict=True)
    return forgetter.bounded(add_all(summaries)), sum(counts)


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
