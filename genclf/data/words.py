"""Split texts into words, and count them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from genclf.data.columns import Levels, as_array
from genclf.data.table import Matrix, Table


@dataclass(frozen=True)
class Words:
    counts: Matrix  # (rows, vocabulary), sparse
    vocabulary: Levels
    observed: np.ndarray  # (rows,): False where the text is missing


def read_words(table: Table, column: int, vocabulary: dict[str, int] | None = None) -> Words:
    """Count each row's words: all that occur, or those of a known vocabulary."""
    cells = np.asarray(as_array(table.column(column)), dtype=object)
    observed = ~pd.isna(cells)
    if pd.api.types.infer_dtype(cells[observed]) not in ("string", "empty"):
        raise ValueError(f"Column {table.name(column)!r} is declared as text, but is not strings.")
    documents = np.where(observed, cells, "")
    vectoriser = CountVectorizer(vocabulary=vocabulary, dtype=np.float64)
    has_words = (
        any(map(vectoriser.build_analyzer(), documents)) if vocabulary is None else vocabulary
    )
    if not has_words:
        return Words(sparse.csr_array((len(cells), 0)), (), observed)
    counts = sparse.csr_array(vectoriser.fit_transform(documents))
    counts.sort_indices()
    words = vectoriser.get_feature_names_out() if vocabulary is None else vocabulary
    return Words(counts, tuple(words), observed)
