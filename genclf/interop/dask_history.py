"""What the graph of a Dask collection shows about the order of its rows."""

import re
from collections.abc import Hashable
from typing import Any

import dask.array as da
import dask.dataframe as dd
from dask.dataframe.dask_expr._expr import Sample
from dask.dataframe.dask_expr._merge import Merge
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues
from dask.dataframe.dask_expr.io import FromGraph, FromPandas
from dask.delayed import Delayed
from dask.task_spec import Alias, Task
from dask.tokenize import tokenize

from genclf.data.table import is_dask

# The last step of each way in which Dask moves rows between partitions.
_SHUFFLE = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
# A key is named after the steps that were fused into it. That is all that persisting leaves.
_MOVED = re.compile(
    r"\b((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin|blockwisemerge|sort_index|sample)-"
)
_READ = re.compile(r"\b(read|from_?(pandas|map))")
_OF_FRAME = re.compile(r"\b(values|frompandas)-")


def is_frame(collection: Any) -> bool:
    return isinstance(collection, dd.DataFrame | dd.Series)


def shuffles(collection: Any) -> frozenset[str]:
    """The steps still to run that may order the rows anew each time. Persisting leaves none."""
    return frozenset(filter(_SHUFFLE.match, _steps(collection)))


def reorderings(collection: Any) -> frozenset[str]:
    """The sorts, samples and merges still to run, even those that stay within a partition."""
    if is_frame(collection):
        return frozenset(step._name for step in collection.expr.walk() if _reorders(step))
    return frozenset(filter(_MOVED.search, _steps(collection) if is_of_frame(collection) else ()))


def sorted_index(collection: Any) -> str | None:
    """A token of the pandas index that `from_pandas` had to sort, if it did."""
    if not is_frame(collection):
        return None
    source = collection.expr
    while source.dependencies():
        source = source.dependencies()[0]
    if not isinstance(source, FromPandas) or not source.sort:
        return None
    index = source.operand("frame").index
    return None if index.is_monotonic_increasing else tokenize(index)


def persisted(collection: Any) -> frozenset[str]:
    """The names of the computed results that it starts from, whose own graphs are gone."""
    if is_frame(collection):
        sources = collection.expr.find_operations(FromGraph)
        return frozenset(key[0] for source in sources for key in source.operand("keys"))
    return frozenset(key[0] for key in _held(collection))


def was_persisted_with(frame: Any, column: Hashable) -> bool:
    return any(column in source.columns for source in frame.expr.find_operations(FromGraph))


def check_persisted(frame: Any) -> None:
    """Dask can fuse the files of a frame as it persists it, and still count them all."""
    for source in frame.expr.find_operations(FromGraph):
        if len(source.operand("keys")) < source.npartitions:
            raise ValueError(
                "Dask lost count of this frame's partitions as it persisted some columns of "
                "Parquet files, and cannot compute it. Persist the whole frame, or none of it."
            )


def was_moved(collection: Any) -> bool:
    """Whether it shows that rows were moved before it was persisted. Not all moves show."""
    is_table = is_frame(collection) or is_of_frame(collection)
    return is_table and any(map(_MOVED.search, persisted(collection)))


def was_only_read(collection: Any) -> bool:
    """Whether it was persisted in the order of its source."""
    return all(map(_READ.search, persisted(collection))) and not was_moved(collection)


def is_derived_array(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not any(
        name.startswith("array-") for name in collection.dask.layers
    )


def is_of_frame(collection: Any) -> bool:
    """Whether it is an array that was made from a frame."""
    return isinstance(collection, da.Array) and any(
        _OF_FRAME.search(key[0]) for key in collection.dask if _is_partition(key)
    )


def held_partitions(array: da.Array) -> list[list[Delayed]]:
    """The partitions of each source in memory. Those of a frame still have their index."""
    keys = sorted(_held(array))
    return [
        [Delayed(key, array.dask, layer=array.name) for key in keys if key[0] == name]
        for name in sorted({key[0] for key in keys})
    ]


def _reorders(step: Any) -> bool:
    if isinstance(step, Merge):  # looking up columns in one small table keeps the order
        return step.how in ("right", "outer") or step.right.npartitions > 1
    return isinstance(step, BaseSetIndexSortValues | Sample)


def _steps(collection: Any) -> set[str]:
    return {key[0] for key, step in _graph(collection) if isinstance(step, Task | tuple)}


def _held(collection: Any) -> list[Any]:
    return [key for key, step in _graph(collection) if not isinstance(step, Task | tuple | Alias)]


def _graph(collection: Any) -> list[tuple[Any, Any]]:
    graph = collection.__dask_graph__() if is_dask(collection) else {}
    return [(key, step) for key, step in graph.items() if _is_partition(key)]


def _is_partition(key: Any) -> bool:
    return isinstance(key, tuple) and isinstance(key[0], str)
