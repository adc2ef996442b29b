"""Where each numeric column is centred and how it is scaled, from a dense or sparse table."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from genclf.data.cells import read_numbers
from genclf.data.matrices import by_cell, split_missing, stored, sum_of_squares, with_cells
from genclf.data.table import FrameTable, Matrix, Table
from genclf.runtime.threads import spans

MOSTLY_ZERO = 0.25  # the share of cells that are not zero
Chunks = Callable[[], Iterator[tuple[Matrix, Matrix | None, np.ndarray]]]


@dataclass(frozen=True)
class Scaling:
    """A column is standardised as (x - shift) * gain. A constant one has a gain of 0."""

    mean: np.ndarray
    shift: np.ndarray
    gain: np.ndarray
    has_missing: np.ndarray


def row_chunks(table: Table, cells_per_row: float) -> list[slice]:
    """Chunks that stay in cache, or larger ones where each column has a cost of its own."""
    cells = 2**19 if isinstance(table, FrameTable) or table.container == "sparse" else 2**17
    return spans(len(table), max(256, int(cells / max(cells_per_row, 8))))


def read_observed(table: Table, columns: np.ndarray) -> tuple[Matrix, Matrix | None]:
    """Checked numbers with zeros in the missing cells, and ones that mark those cells."""
    values = table.numbers(columns)
    if math.isfinite(sum_of_squares(values)):
        return values, None
    return split_missing(read_numbers(table, columns))


def learn_scaling(table: Table, columns: np.ndarray, weights: np.ndarray) -> Scaling:
    """Scale by the weighted standard deviation.

    A column that is mostly zero is scaled by the size of its other cells and is not shifted, so
    that it stays sparse and a rare count weighs no more than a rare category.
    """
    shares = weights / weights.sum()
    unit = None

    def chunks() -> Iterator[tuple[Matrix, Matrix | None, np.ndarray]]:
        for rows in row_chunks(table, table.cells_per_row) if len(columns) else ():
            values, missing = read_observed(table[rows], columns)
            if unit is not None:
                values = with_cells(values, stored(values) / by_cell(values, unit))
            yield values, missing, shares[rows]

    with np.errstate(over="ignore", invalid="ignore"):
        mean, variance, nonzero, has_missing = _moments(chunks, len(columns))
        underflows = (nonzero > 0) & (variance < 1e-280) & (abs(mean) < 1e-120)
    if underflows.any() or not np.isfinite(variance).all():
        unit = _largest(chunks, len(columns))
        mean, variance, nonzero, has_missing = _moments(chunks, len(columns))

    mostly_zero = nonzero < MOSTLY_ZERO * (1 - 1e-9)  # a share of exactly 1/4 may round down
    scale = np.sqrt(variance)
    varies = scale > 1e-15 * abs(mean)
    scale = np.where(mostly_zero, np.hypot(scale, mean) / np.sqrt(nonzero.clip(1e-300)), scale)
    if unit is not None:
        mean, scale = mean * unit, scale * unit
    gain = np.divide(1, scale, out=np.zeros_like(scale), where=varies & (scale > 1e-300))
    return Scaling(mean, np.where(mostly_zero, 0, mean), gain, has_missing)


def _moments(chunks: Chunks, width: int) -> tuple[np.ndarray, ...]:
    """Over the observed cells: mean, variance and share not zero. Also whether any is missing."""
    total, nonzero, absent, residual, squares = np.zeros((5, width))
    observed = np.zeros(width)
    for values, missing, shares in chunks():
        total += shares @ values
        is_nonzero = stored(values) != 0
        is_full = isinstance(values, np.ndarray) and is_nonzero.all()
        nonzero += shares.sum() if is_full else shares @ with_cells(values, is_nonzero)
        observed += shares.sum()
        if missing is not None:
            absent += shares @ missing
    observed = (observed - absent).clip(1e-12)
    mean = total / observed

    for values, missing, shares in chunks():
        deviations = stored(values) - by_cell(values, mean)
        if missing is not None:
            deviations[stored(missing) > 0] = 0
        residual += shares @ with_cells(values, deviations)
        squares += shares @ with_cells(values, np.square(deviations, out=deviations))
        if not isinstance(values, np.ndarray):
            unstored = shares.sum() - shares @ with_cells(values, np.ones(values.nnz))
            unstored[np.bincount(values.indices, minlength=width) == len(shares)] = 0
            residual -= unstored * mean
            squares += unstored * mean * mean
    residual /= observed  # the rounding error of the mean
    variance = (squares / observed - residual**2).clip(0)
    return mean + residual, variance, nonzero / observed, absent > 0


def _largest(chunks: Chunks, width: int) -> np.ndarray:
    largest = np.full(width, 1e-300)
    for values, _, _ in chunks():
        if isinstance(values, np.ndarray):
            np.maximum(largest, abs(values).max(axis=0), out=largest)
        else:
            np.maximum.at(largest, values.indices, abs(values.data))
    return largest
