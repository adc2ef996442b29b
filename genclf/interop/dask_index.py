"""Compare the indexes of two partitioned tables without gathering either."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

_MODULUS = 2**64


@dataclass(frozen=True)
class IndexDigest:
    """A few numbers for each partition, from which those of the whole index follow."""

    lengths: tuple[int, ...]
    names: tuple[Hashable, ...]
    values: int  # a hash that ignores the order
    order: int  # a hash that does not, but ignores where the partitions are cut
    counts: bool  # 0, 1, 2, ..., perhaps from 0 again, as each file's rows are numbered
    ascends: bool  # within each partition, as such a count still does after a filter
    is_distinct: bool  # within each partition
    ends: tuple[int, int] | None  # the first and last values, of integers only
    restarts: bool = False  # from one partition to the next

    @property
    def is_row_number(self) -> bool:
        """Such an index may have been made afresh, so it need not name the same rows elsewhere."""
        return self.counts and not any(name is not None for name in self.names)

    @property
    def identifies_rows(self) -> bool:
        return self.is_distinct and not (self.ascends and self.restarts)

    def equals(self, other: "IndexDigest") -> bool:
        return self.values == other.values and self.order == other.order


def digests(*tables: Sequence[Any]) -> list[IndexDigest | None]:
    """One for each list of partitions, from one pass. None where they have no index."""
    lazy = [
        [dask.delayed(_digest)(part) if dask.is_dask_collection(part) else None for part in parts]
        for parts in tables
    ]
    found = [
        [digest or _digest(part) for digest, part in zip(computed, parts, strict=True)]
        for computed, parts in zip(dask.compute(*lazy), tables, strict=True)
    ]
    return [reduce(_joined, filter(None, each)) if all(each) else None for each in found]


def counts_rows(index: pd.Index) -> bool:
    return _is_integer(index) and bool(((np.diff(index) == 1) | (index[1:] == 0)).all())


def _is_integer(index: pd.Index) -> bool:
    return index.dtype.kind == "i" and not index.hasnans


def _digest(part: Any) -> IndexDigest | None:
    if not isinstance(part, pd.DataFrame | pd.Series):
        return None
    index = part.index
    # Plus one, because 0 hashes to 0, and its place would then not count.
    hashes = pd.util.hash_pandas_object(index).to_numpy() + np.uint64(1)
    is_integer = _is_integer(index)
    return IndexDigest(
        lengths=(len(index),),
        names=tuple(index.names),
        values=int(hashes.sum()),
        order=int((hashes * np.arange(len(index), dtype=np.uint64)).sum()),
        counts=index.empty or counts_rows(index),
        ascends=index.is_monotonic_increasing
        or (is_integer and bool(((np.diff(index) > 0) | (index[1:] == 0)).all())),
        is_distinct=index.is_unique,
        ends=(int(index[0]), int(index[-1])) if is_integer and len(index) else None,
    )


def _joined(a: IndexDigest, b: IndexDigest) -> IndexDigest:
    ends, follows, restarts = a.ends or b.ends, True, False
    if a.ends and b.ends:
        ends = a.ends[0], b.ends[1]
        follows, restarts = b.ends[0] in (0, a.ends[1] + 1), b.ends[0] <= a.ends[1]
    return IndexDigest(
        lengths=a.lengths + b.lengths,
        names=a.names if any(a.lengths) else b.names,
        values=(a.values + b.values) % _MODULUS,
        order=(a.order + b.order + sum(a.lengths) * b.values) % _MODULUS,
        counts=a.counts and b.counts and follows,
        ascends=a.ascends and b.ascends,
        is_distinct=a.is_distinct and b.is_distinct,
        ends=ends,
        restarts=a.restarts or restarts,
    )
