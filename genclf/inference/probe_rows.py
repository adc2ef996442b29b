"""Made-up rows that a hand-written model accepts, on which to tell it from an edited one."""

import numpy as np

from genclf.statistics.base import ratio
from genclf.statistics.moments import Moments

N_ROWS = 64
_SHUFFLES = 20
_SAMPLED_CELLS = 10_000  # of a column, which are plenty to show its range and kind


def rows_like(values: np.ndarray) -> np.ndarray:
    """Each column spans its own range or codes, and is shuffled apart from the others.

    So none is a row of `values`, unless those have nearly every combination of a few codes.
    """
    rng = np.random.default_rng(0)
    sampled = values[:: max(len(values) // _SAMPLED_CELLS, 1)]
    cells = np.column_stack([_cells_like(column, rng) for column in sampled.T])
    direction = rng.normal(size=values.shape[1])

    def keys(rows: np.ndarray) -> np.ndarray:
        return (np.nan_to_num(np.ascontiguousarray(rows)) * direction).sum(axis=1)

    taken = np.unique(keys(values))

    def n_real(rows: np.ndarray) -> int:
        found = keys(rows)
        return int((taken[taken.searchsorted(found).clip(max=len(taken) - 1)] == found).sum())

    return min((rng.permuted(cells, axis=0) for _ in range(_SHUFFLES)), key=n_real)


def _cells_like(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    seen = column[~np.isnan(column)]
    levels = np.unique(seen)
    if not len(levels):
        return np.full(N_ROWS, np.nan)
    n_missing = 2 * (len(seen) < len(column))
    n_cells = N_ROWS - n_missing
    if len(levels) <= min(n_cells, len(seen) / 2):  # codes, flags or small counts
        cells = np.resize(levels, n_cells)
    else:
        cells = np.quantile(levels, (np.arange(n_cells) + rng.random(n_cells)) / n_cells)
        cells = cells.round() if (levels == levels.round()).all() else cells
    return np.pad(cells, (0, n_missing), constant_values=np.nan)


def rows_near_means(moments: Moments, spread: float) -> np.ndarray:
    """Within `spread` standard deviations of the classes' means, for want of the columns."""
    labels = np.resize(np.flatnonzero(moments.count.any(axis=1)), N_ROWS // 4)
    sd = np.sqrt(ratio(moments.scatter, moments.count))[labels]
    return moments.mean[labels] + sd * np.random.default_rng(0).uniform(-spread, spread, sd.shape)
