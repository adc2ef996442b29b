"""Cut labels and weights into the partitions of a Dask table, each beside its own rows.

Dask optimises each collection alone. That can fuse partitions, and can run a shuffle once for X
and again for y, with the rows in another order. So the pieces here come from one graph.
"""

from collections.abc import Sequence
from operator import getitem
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import Drop, Projection, are_co_aligned

from genclf.data.columns import as_array
from genclf.data.table import is_dask
from genclf.data.targets import as_label_column
from genclf.interop import dask_history as history
from genclf.interop.dask_history import is_frame, reorderings, shuffles, sorted_index
from genclf.interop.dask_index import IndexDigest, counts_rows, digests

Pieces = list[Any]  # one for each partition, lazy or in memory

_ONE_FRAME = "Keep them in one Dask frame, and pass its columns: fit(df[features], df[label])."
_PERSIST_WHOLE = "If you persist, persist the whole frame before you take its columns."


def paired(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """The rows, labels and weights of each partition."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]  # keeps the index
    columns = {"y": y if is_dask(y) or isinstance(y, pd.Series) else as_array(as_label_column(y))}
    if is_dask(sample_weight) or np.ndim(sample_weight):
        columns["sample_weight"] = sample_weight
    rows, labels, *weights = _of_one_frame(X, list(columns.values())) or _aligned(X, columns)
    return list(
        zip(rows, labels, weights[0] if weights else [sample_weight] * len(rows), strict=True)
    )


def partitions(collection: Any, optimise: bool) -> Pieces:
    if not isinstance(collection, da.Array):
        history.check_persisted(collection)
        return collection.to_delayed(optimize_graph=optimise)
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Unoptimised, so that X and y made from the same chunk compute it once.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _of_one_frame(X: Any, columns: Sequence[Any]) -> list[Pieces] | None:
    """Plain columns of one frame can be optimised together, so that no others are read."""
    if not all(map(is_frame, (X, *columns))):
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
    if (
        all(map(is_frame, everything))
        and are_co_aligned(*(each.expr for each in everything))
        and len(set(map(reorderings, everything))) == 1
    ):
        rows, *others = (partitions(each, optimise=False) for each in everything)
        return [rows, *(_checked(rows, *each) for each in zip(others, columns, strict=True))]

    is_shuffled = bool(shuffles(X))
    rows, lengths = partitions(X, optimise=not is_shuffled), None
    pieces = [rows]
    for name, column in columns.items():
        if isinstance(column, pd.Series) and (is_shuffled or sorted_index(X)):
            column = dd.from_pandas(column, npartitions=1)  # sorted as X was
        if not _has_order_of(X, column):
            pieces.append(_by_index(X, rows, column, name))
            continue
        own = partitions(column, optimise=not is_shuffled) if is_dask(column) else [column]
        if is_frame(X) and (is_frame(column) or isinstance(column, pd.Series)):
            pieces.append(_by_evidence(X, rows, column, own, name))
            continue
        _check_without_index(X, column, name)
        lengths = lengths or _lengths(X, rows)
        pieces.append(_by_position(column, own, lengths, name))
    return pieces


def _has_order_of(X: Any, column: Any) -> bool:
    """Whether both have been shuffled, or sorted by `from_pandas`, alike or not at all."""
    if shuffles(X) != shuffles(column):
        return False
    # An array that was made from a frame does not show whether that frame was sorted.
    is_hidden = any(map(history.is_derived_array, (X, column)))
    return is_hidden or sorted_index(X) == sorted_index(column)


def _by_evidence(X: Any, rows: Pieces, column: Any, own: Pieces, name: str) -> Pieces:
    """Both have an index, which shows what a graph cannot, such as a sort that was persisted."""
    mine, theirs = digests(rows, own)
    assert mine and theirs
    _check_lengths(mine.lengths, theirs.lengths, name)
    if _is_in_order(X, mine, column, theirs):
        cut = _by_position(column, own, mine.lengths, name, theirs.lengths)
        return _checked(rows, cut, name) if is_dask(column) else cut
    if (
        isinstance(column, pd.Series)
        and (mine.values, mine.names) == (theirs.values, theirs.names)
        and not (mine.is_row_number or theirs.is_row_number)
        and column.index.is_unique
    ):
        whole = dask.delayed(column, traverse=False)
        return [dask.delayed(_looked_up)(part, whole) for part in rows]
    raise _unpaired(name, "their indexes do not show that they have the same rows in one order")


def _is_in_order(X: Any, mine: IndexDigest, column: Any, theirs: IndexDigest) -> bool:
    is_equal = mine.equals(theirs)
    if mine.values == theirs.values and not is_equal and not (mine.counts and theirs.counts):
        return False
    is_same = is_equal and mine.names == theirs.names
    if reorderings(X) != reorderings(column):
        return is_same and mine.identifies_rows and not mine.is_row_number
    held = history.persisted(X), history.persisted(column)
    if held[0] == held[1]:
        return True
    sides = [side for side, names in zip([(X, mine), (column, theirs)], held, strict=True) if names]
    if is_same and mine.identifies_rows:
        return True
    if len(sides) == 2:  # each may have run the same merge, and numbered the rows as they came
        return history.was_only_read(X) and history.was_only_read(column)
    collection, digest = sides[0]
    if is_same:  # a column that was left out of a persisted merge comes from another run of it
        if isinstance(column, pd.Series) and history.was_persisted_with(X, column.name):
            return True
        if isinstance(column, pd.Series) and mine.is_row_number:
            return history.was_only_read(X)
        return not history.was_moved(collection)
    has_own_name = mine.names != theirs.names and digest.names != (None,)
    return digest.ascends and not has_own_name and not history.was_moved(collection)


def _check_without_index(X: Any, column: Any, name: str) -> None:
    for moved, other in ((X, column), (column, X)):
        if reorderings(moved) and not (reorderings(other) or history.is_of_frame(other)):
            raise _unpaired(name, "a sort, sample or merge has moved the rows of only one")
    are_moved = history.was_moved(X) and history.was_moved(column)
    if are_moved and not history.persisted(X) & history.persisted(column):
        raise _unpaired(name, "they were persisted apart after their rows were moved")
    if isinstance(column, pd.Series) and history.is_of_frame(X) and not _fits_source(X, column):
        raise _unpaired(
            name, f"X is an array, made from a frame that may not be in the order of {name}'s index"
        )


def _fits_source(X: da.Array, column: pd.Series) -> bool:
    """Whether the column is in the order of the frame in memory that X was made from, if any."""
    theirs, *sources = digests([column], *history.held_partitions(X))
    assert theirs
    for source in sources:
        if source and sum(source.lengths) == len(column):
            if source.values == theirs.values:
                return source.equals(theirs) or (source.counts and theirs.counts)
            return source.ascends and not history.was_moved(X)
    return not sources or theirs.ascends  # from_pandas would have sorted any other index


def _unpaired(name: str, cause: str) -> ValueError:
    return ValueError(
        f"The rows of X cannot be paired with {name}: {cause}. {_ONE_FRAME} {_PERSIST_WHOLE} "
        "from_pandas sorts by the index unless given sort=False. If you know that the orders "
        f"agree, persist X and pass {name} as a NumPy array."
    )


def _looked_up(rows: Any, column: pd.Series) -> Any:
    return as_array(as_label_column(column.reindex(rows.index)))


def _lengths(collection: Any, pieces: Pieces) -> tuple[int, ...]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*(piece.shape[0] for piece in pieces))


def _check_lengths(lengths: tuple[int, ...], own: tuple[int, ...], name: str) -> None:
    if sum(own) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths):,} rows but {name} has {sum(own):,}. Give one for each."
        )


def _by_position(
    column: Any, pieces: Pieces, lengths: tuple[int, ...], name: str, own: tuple[int, ...] = ()
) -> Pieces:
    if is_dask(column):
        own = own or _lengths(column, pieces)
    else:
        pieces = [as_array(as_label_column(column))]
        own = (len(pieces[0]),)
    _check_lengths(lengths, own, name)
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
        if is_reordered and not (counts_rows(mine) and counts_rows(theirs)):
            raise ValueError(
                f"X and {name} have the same index in different orders, so it is not clear "
                f"whether to pair them by position or by index. {_ONE_FRAME}"
            )
    return column


def _by_index(X: Any, rows: Pieces, column: Any, name: str) -> Pieces:
    """Rows that were moved apart can only be paired by a sorted index that both call the same."""
    if not (
        all(is_frame(each) and each.known_divisions for each in (X, column))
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
