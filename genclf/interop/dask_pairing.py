"""Cut labels and weights into the partitions of a Dask table, each beside its own rows.

Dask optimises each collection alone. That can fuse partitions, and can run a shuffle once for X
and again for y, with the rows in another order. So the pieces here come from one graph.
"""

import re
from collections.abc import Sequence
from operator import getitem
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import Drop, Projection, are_co_aligned
from dask.dataframe.dask_expr.io import FromPandas
from dask.task_spec import Task
from dask.tokenize import tokenize

from genclf.data.columns import as_array
from genclf.data.table import is_dask
from genclf.data.targets import as_label_column

Pieces = list[Any]  # one for each partition, lazy or in memory

# The last step of each way in which Dask moves rows between partitions.
_SHUFFLE = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
_ONE_FRAME = "Keep them in one Dask frame, and pass its columns: fit(df[features], df[label])."


def paired(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """The rows, labels and weights of each partition."""
    columns = {"y": y if is_dask(y) or isinstance(y, pd.Series) else as_array(as_label_column(y))}
    if is_dask(sample_weight) or np.ndim(sample_weight):
        columns["sample_weight"] = sample_weight
    rows, labels, *weights = _of_one_frame(X, list(columns.values())) or _aligned(X, columns)
    return list(
        zip(rows, labels, weights[0] if weights else [sample_weight] * len(rows), strict=True)
    )


def partitions(collection: Any, optimise: bool) -> Pieces:
    if not isinstance(collection, da.Array):
        return collection.to_delayed(optimize_graph=optimise)
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Unoptimised, so that X and y made from the same chunk compute it once.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def shuffles(collection: Any) -> frozenset[str]:
    """The steps still to run that decide the order of the rows. Persisting leaves none."""
    if not is_dask(collection):
        return frozenset()
    graph = collection.__dask_graph__()
    steps = (key for key, step in graph.items() if isinstance(step, Task | tuple))
    return frozenset(key[0] for key in steps if isinstance(key, tuple) and _SHUFFLE.match(key[0]))


def _is_frame(collection: Any) -> bool:
    return isinstance(collection, dd.DataFrame | dd.Series)


def _of_one_frame(X: Any, columns: Sequence[Any]) -> list[Pieces] | None:
    """Plain columns of one frame can be optimised together, so that no others are read."""
    if not all(map(_is_frame, (X, *columns))):
        return None
    sources = [_without_selection(each.expr) for each in (X, *columns)]
    if len({source._name for source in sources}) > 1 or sources[0].ndim != 2:
        return None
    selections = [list(each.columns) if each.ndim == 2 else each.name for each in (X, *columns)]
    needed = {name for each in (X, *columns) for name in each.expr.columns}
    frame = dd.dask_expr.new_collection(sources[0])
    whole = partitions(frame[[name for name in frame.columns if name in needed]], optimise=True)
    return [[dask.delayed(getitem)(part, chosen) for part in whole] for chosen in selections]


def _without_selection(expression: Any) -> Any:
    while isinstance(expression, Projection | Drop):
        expression = expression.frame
    return expression


def _aligned(X: Any, columns: dict[str, Any]) -> list[Pieces]:
    everything = [X, *columns.values()]
    if all(map(_is_frame, everything)) and are_co_aligned(*(each.expr for each in everything)):
        rows, *others = (partitions(each, optimise=False) for each in everything)
        return [rows, *(_checked(rows, *each) for each in zip(others, columns, strict=True))]

    is_shuffled = bool(shuffles(X))
    rows, lengths = partitions(X, optimise=not is_shuffled), None
    pieces = [rows]
    for name, column in columns.items():
        if isinstance(column, pd.Series) and (is_shuffled or _sorted_index(X)):
            column = dd.from_pandas(column, npartitions=1)  # sorted as X was
        if not _has_order_of(X, column):
            pieces.append(_by_index(X, rows, column, name))
            continue
        lengths = lengths or _lengths(X, rows)
        cut = _by_position(column, lengths, name, optimise=not is_shuffled)
        is_indexed = _is_frame(X) and _is_frame(column)
        pieces.append(_checked(rows, cut, name) if is_indexed else cut)
    return pieces


def _has_order_of(X: Any, column: Any) -> bool:
    """Whether both have had their rows moved in the same way, or not at all."""
    if shuffles(X) != shuffles(column):
        return False
    # An array that was made from a frame does not show whether that frame was sorted.
    return any(map(_is_derived_array, (X, column))) or _sorted_index(X) == _sorted_index(column)


def _is_derived_array(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not any(
        name.startswith("array-") for name in collection.dask.layers
    )


def _sorted_index(collection: Any) -> str | None:
    """A token of the pandas index that `from_pandas` had to sort, if it did."""
    if not _is_frame(collection):
        return None
    source = collection.expr
    while source.dependencies():
        source = source.dependencies()[0]
    if not isinstance(source, FromPandas) or not source.sort:
        return None
    index = source.operand("frame").index
    return None if index.is_monotonic_increasing else tokenize(index)


def _lengths(collection: Any, pieces: Pieces) -> tuple[int, ...]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*(piece.shape[0] for piece in pieces))


def _by_position(column: Any, lengths: tuple[int, ...], name: str, optimise: bool) -> Pieces:
    if is_dask(column):
        pieces = partitions(column, optimise)
        own = _lengths(column, pieces)
    else:
        pieces = [as_array(as_label_column(column))]
        own = (len(pieces[0]),)
    if sum(own) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths):,} rows but {name} has {sum(own):,}. Give one for each."
        )
    if own == lengths:
        return pieces
    ends, cut = np.cumsum(own), []
    starts = ends - own
    for stop, length in zip(np.cumsum(lengths).tolist(), lengths, strict=True):
        start = stop - length
        overlapping = np.flatnonzero((starts < stop) & (ends > start)).tolist() or [0]
        spans = [slice(max(start - starts[i], 0), stop - starts[i]) for i in overlapping]
        spans = spans if length else [slice(0)]
        if is_dask(column):
            cut.append(dask.delayed(_joined)([pieces[i] for i in overlapping], spans))
        else:
            cut.append(pieces[0][spans[0]])
    return cut


def _joined(pieces: Pieces, spans: Sequence[slice]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate([piece[span] for piece, span in zip(pieces, spans, strict=False)])
    return pd.concat([piece.iloc[span] for piece, span in zip(pieces, spans, strict=False)])


def _checked(rows: Pieces, pieces: Pieces, name: str) -> Pieces:
    return [dask.delayed(_check_order)(*pair, name) for pair in zip(rows, pieces, strict=True)]


def _check_order(rows: Any, column: Any, name: str) -> Any:
    mine, theirs = rows.index, column.index
    if len(mine) == len(theirs) and not mine.equals(theirs):
        is_reordered = mine.isin(theirs).all() and theirs.isin(mine).all()
        # Files number their rows from 0 each, so an index cut elsewhere can look reordered.
        if is_reordered and not (_counts_rows(mine) and _counts_rows(theirs)):
            raise ValueError(
                f"X and {name} have the same index in different orders, so it is not clear "
                f"whether to pair them by position or by index. {_ONE_FRAME}"
            )
    return column


def _counts_rows(index: pd.Index) -> bool:
    return index.dtype.kind == "i" and bool(((np.diff(index) == 1) | (index[1:] == 0)).all())


def _by_index(X: Any, rows: Pieces, column: Any, name: str) -> Pieces:
    """Rows that were moved apart can only be paired by a sorted index that both call the same."""
    if not (
        all(_is_frame(each) and each.known_divisions for each in (X, column))
        and X.index.name is not None
        and X.index.name == column.index.name
        and (X.divisions[0], X.divisions[-1]) == (column.divisions[0], column.divisions[-1])
    ):
        raise ValueError(
            f"The rows of X cannot be paired with {name}: a merge, shuffle, sort or set_index, or "
            "from_pandas without sort=False, has moved the rows of one and not of the other in "
            f"the same way. {_ONE_FRAME} To make arrays of a frame, persist it first."
        )
    pieces = partitions(column.repartition(divisions=list(X.divisions)), optimise=False)
    return [dask.delayed(_reindexed)(*pair, name) for pair in zip(rows, pieces, strict=True)]


def _reindexed(rows: Any, column: Any, name: str) -> Any:
    is_unique = rows.index.is_unique and column.index.is_unique
    if not is_unique or len(rows) != len(column) or not rows.index.isin(column.index).all():
        raise ValueError(
            f"The rows of X cannot be paired with {name}: they were sorted apart, and the index "
            f"{rows.index.name!r} does not have each value once in both. {_ONE_FRAME}"
        )
    return column.reindex(rows.index)
