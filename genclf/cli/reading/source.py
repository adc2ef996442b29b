"""What every file format gives the reader: named columns of text cells, in batches."""

import difflib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from genclf.cli.reading.cells import loose

BATCH_CELLS = 500_000
BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Batch:
    cells: dict[int, pa.Array]  # by column position; trimmed strings, never null
    rows: np.ndarray  # where the user finds each row in the file
    progress: float  # the share of the file read so far
    orders: dict[int, list[str]] = field(default_factory=dict)  # of ordered categoricals


class Source(Protocol):
    names: list[str]
    stored_kinds: dict[int, str]  # what the format itself says of a column
    usual_decimal: str | None
    empty_rows: int  # skipped in the latest pass

    def batches(self, columns: Sequence[int], keep_gaps: bool = False) -> Iterator[Batch]:
        """With `keep_gaps`, a row of empty cells between other rows counts as a row."""


def read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Split the next batch on another core while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def find_column(names: Sequence[str], wanted: str) -> int:
    """The position of a column. An exact name wins over one that differs in case or spaces."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if name_key(name) == name_key(wanted)]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(
            f"Columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}. Rename one."
        )
    by_key = {name_key(name): name for name in names}
    if near := difflib.get_close_matches(name_key(wanted), by_key, n=1):
        raise ValueError(f"The file has no column {wanted!r}. Did you mean {by_key[near[0]]!r}?")
    raise ValueError(f"The file has no column {wanted!r}. Its header has {listed(names)}.")


def name_key(name: str) -> str:
    return loose(name).replace("_", "")


def listed(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name[:40]) for name in names[:limit]) + more
