"""Check that rows handed to loo or to_arviz are those that a fit was made from."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.likelihoods.base import Block
from genclf.runtime.threads import map_in_order, spans
from genclf.statistics.agreement import differing_features
from genclf.statistics.base import Statistics
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows

_REMEDY = "Pass exactly the X and y that were fitted. A fit with sample weights has no such rows."


def labelled(codes: np.ndarray, n_classes: int) -> Labels:
    """Rows without a label get no weight."""
    weights = (codes >= 0).astype(np.float64) if codes.min(initial=0) < 0 else None
    return Labels(codes.clip(min=0), weights, n_classes)


def check_class_counts(labels: Labels, class_weights: np.ndarray, classes: Levels) -> None:
    differs = ~np.isclose(labels.counts, class_weights, rtol=1e-12)
    if differs.any():
        index = int(differs.argmax())
        raise ValueError(
            f"These are not the training rows: class {classes[index]!r} has "
            f"{labels.counts[index]:g} rows here, but had {class_weights[index]:g} in the fit. "
            + _REMEDY
        )


def check_features(fitted: Statistics, given: Statistics, features: Sequence[str]) -> None:
    differs = differing_features(fitted, given)
    if differs.any():
        name = features[int(differs.argmax()) % len(features)]
        raise ValueError(
            f"These are not the training rows: feature {name!r} differs from the fit's. {_REMEDY}"
        )


def check_block(block: Block, table: Table, labels: Labels) -> None:
    def of_chunk(rows: slice) -> Statistics:
        values = block.read(table[rows], {})
        statistics = block.reduce(values, labels[rows])
        return Moments.of(values, labels[rows]) if isinstance(statistics, Rows) else statistics

    chunks = spans(len(table), max(int(2**19 / table.cells_per_row), 4096))
    check_features(block.statistics, reduce(add, map_in_order(of_chunk, chunks)), block.features)
