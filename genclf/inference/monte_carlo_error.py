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
_DRAW_MORE = "Fit again with more draws: inference=gc.HMC(draws=...)."
# A completion is worth many draws of the parameters, so a short run of HMC would be no better.
_SAMPLE = (
    "This fit averages over a limited number of guesses at the missing labels. A long run of a "
    "sampler is more precise, but far slower: inference=gc.HMC(draws=2000), or more draws."
)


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

    def warn(self, n_rows: int, stacklevel: int, from_completions: bool = False) -> None:
        if not self.chunks:
            return
        worst, count = max(self.chunks), sum(chunk.n_over_limit for chunk in self.chunks)
        by_chance = _CHANCE_SHARE * sum(chunk.n_over_half for chunk in self.chunks)
        if count > by_chance or worst.worst_error > _BEYOND_CHANCE:
            warnings.warn(
                f"In {count:,} of {n_rows:,} rows, a probability has a Monte Carlo standard error "
                f"over {LARGEST_ERROR}. The largest is {worst.worst_error:.3f}, in row "
                f"{worst.worst_row}. {_SAMPLE if from_completions else _DRAW_MORE}",
                ConvergenceWarning,
                stacklevel=stacklevel + 1,
            )
