"""Warn once of the rows whose probabilities depend too much on which draws were made."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from genclf.densities.averager import probability_errors

LARGEST_ERROR = 0.02
# The errors are estimates. Of rows whose true error is half the limit, up to one in fifty seem to
# pass it, but not by much. So a few slight excesses among many such rows are put down to chance.
_CHANCE_SHARE = 0.04
_BEYOND_CHANCE = 0.035


class _Chunk(NamedTuple):
    worst_error: float
    worst_row: int
    n_over_limit: int
    n_over_half: int


class NoisyRows:
    """Gathers them from the chunks of one prediction."""

    def __init__(self) -> None:
        self.chunks: list[_Chunk] = []

    def add(self, replicates: np.ndarray, row_numbers: Any) -> None:
        errors = probability_errors(replicates)
        counts = (int((errors > limit).sum()) for limit in (LARGEST_ERROR, LARGEST_ERROR / 2))
        self.chunks.append(_Chunk(errors.max(), int(row_numbers[int(errors.argmax())]), *counts))

    def warn(self, n_rows: int, stacklevel: int) -> None:
        if not self.chunks:
            return
        worst, count = max(self.chunks), sum(chunk.n_over_limit for chunk in self.chunks)
        by_chance = _CHANCE_SHARE * sum(chunk.n_over_half for chunk in self.chunks)
        if count > by_chance or worst.worst_error > _BEYOND_CHANCE:
            warnings.warn(
                f"In {count:,} of {n_rows:,} rows, a probability has a Monte Carlo standard error "
                f"over {LARGEST_ERROR}. The largest is {worst.worst_error:.3f}, in row "
                f"{worst.worst_row}. Fit again with more draws: inference=gc.HMC(draws=...).",
                ConvergenceWarning,
                stacklevel=stacklevel + 1,
            )
