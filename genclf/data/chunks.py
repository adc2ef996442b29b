"""Score a table chunk by chunk, and warn once of the categories that a fit never saw."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from genclf.data.table import Table
from genclf.runtime.threads import map_in_order

Unseen = dict[str, Any]  # column name -> a category that training did not have
Scorer = Callable[[Table, Unseen], np.ndarray]


class UnseenCategoryWarning(UserWarning):
    """A category that was not in the training rows was treated as a missing cell."""


def score_chunks(
    scorer: Scorer, table: Table, chunks: list[slice], out: np.ndarray, parallel: bool = True
) -> np.ndarray:
    """Fill `out`, whose first axis is the table's rows."""

    def fill(rows: slice) -> Unseen:
        found: Unseen = {}
        out[rows] = scorer(table if len(chunks) == 1 else table[rows], found)
        return found

    unseen: Unseen = {}
    for found in map_in_order(fill, chunks, parallel):
        unseen = found | unseen
    warn_of_unseen(unseen, stacklevel=6)
    return out


def warn_of_unseen(unseen: Unseen, stacklevel: int) -> None:
    if unseen:
        found = ", ".join(f"column {name!r} ({unseen[name]!r})" for name in sorted(unseen))
        message = f"Categories unseen in training count as missing: {found}."
        warnings.warn(message, UnseenCategoryWarning, stacklevel=stacklevel + 1)
