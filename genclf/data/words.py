"""Count the words of a column of texts."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import count, repeat

import numpy as np
import pandas as pd
from scipy import sparse

from genclf.data.columns import Levels, as_array
from genclf.data.splitting import Splitter
from genclf.data.table import Matrix, Table


@dataclass(frozen=True)
class Words:
    counts: Matrix  # (rows, vocabulary), sparse
    vocabulary: Levels
    observed: np.ndarray  # (rows,): False where the text is missing


def read_words(
    table: Table, column: int, split: Splitter, vocabulary: dict[str, int] | None = None
) -> Words:
    """Count each row's words: all that occur, or those of a known vocabulary."""
    cells = np.asarray(as_array(table.column(column)), dtype=object)
    observed = ~pd.isna(cells)
    if pd.api.types.infer_dtype(cells[observed]) not in ("string", "empty"):
        raise ValueError(f"Column {table.name(column)!r} is declared as text, but is not strings.")
    documents = np.where(observed, cells, "")
    found: dict[str, int] = defaultdict(count().__next__)  # numbered as they first come
    numbers, starts = array("i"), array("q", [0])
    for words in map(split, documents):
        if vocabulary is None:
            numbers.fromlist(list(map(found.__getitem__, words)))
        else:
            numbers.fromlist(list(map(vocabulary.get, words, repeat(-1))))
        starts.append(len(numbers))

    places = np.asarray(numbers)
    if vocabulary is None:
        levels = tuple(sorted(found))
        places = np.argsort([found[word] for word in levels]).astype(np.int32)[places]
    else:
        levels = tuple(vocabulary)
    return Words(_counted(places, np.asarray(starts), len(levels)), levels, observed)


def _counted(places: np.ndarray, starts: np.ndarray, width: int) -> Matrix:
    """From each word's column (-1 if unknown), and where each row's words start."""
    starts = starts - np.flatnonzero(places < 0).searchsorted(starts)
    places = places[places >= 0]
    starts = starts.astype(sparse.get_index_dtype(maxval=len(places)))
    counts = sparse.csr_array((np.ones(len(places)), places, starts), (len(starts) - 1, width))
    counts.sum_duplicates()
    return counts
