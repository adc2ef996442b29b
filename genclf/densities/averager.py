"""Average a product of terms over posterior draws, and measure the Monte Carlo error.

Averages come as *replicates*, along a last axis: the average over all the draws, and then the
averages without each batch of consecutive draws in turn. Replicates of independent factors add in
logs, and the spread of any function of them gives its error by the jackknife.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from genclf.data.probabilities import softmax
from genclf.runtime.elementwise import exp_in_place

N_BATCHES = 16
N_REPLICATES = 1 + N_BATCHES
_LOWEST = -1e300
_SHORTEST_RUN = 32  # NumPy is slow over an axis that has fewer adjacent cells inside it


@dataclass(frozen=True)
class Averager:
    """The mean over groups, of the product over parts, of the mean over a group's draws."""

    n_draws: int
    parts: np.ndarray  # (terms,): the part of each, numbered from 0
    n_groups: int = 1

    def __post_init__(self) -> None:
        if self.n_draws % self.n_groups:
            raise ValueError(f"{self.n_draws} draws do not make {self.n_groups} equal groups.")

    @classmethod
    def joint(cls, n_draws: int) -> "Averager":
        return cls(n_draws, np.zeros(1, dtype=np.intp))

    @cached_property
    def n_parts(self) -> int:
        return len(np.unique(self.parts))

    @property
    def has_part_per_term(self) -> bool:
        return self.n_parts == len(self.parts)

    @property
    def n_means(self) -> int:
        """How many means a part has: one for each group, or else its replicates."""
        return self.n_groups if self.n_groups > 1 else N_REPLICATES

    def replicates(self, terms: np.ndarray) -> np.ndarray:
        """(rows, classes, replicates), from log terms (rows, draws, classes, terms)."""
        return self.over_groups(self.log_means(self.by_part(terms)).sum(axis=2))

    def by_part(self, terms: np.ndarray) -> np.ndarray:
        """Sum the last axis within each part. Terms that are already summed pass through."""
        if terms.shape[-1] == self.n_parts:
            return terms
        if self.n_parts == 1:
            return terms.sum(axis=-1, keepdims=True)
        by_term = np.moveaxis(terms, -1, 0)
        sums = [by_term[self.parts == part].sum(axis=0) for part in np.unique(self.parts)]
        return np.moveaxis(np.stack(sums), 0, -1)

    def log_means(self, terms: np.ndarray) -> np.ndarray:
        """(rows, classes, parts, means), from (rows, draws, classes, parts). Overwrites `terms`."""
        return self._log_means(np.moveaxis(terms, 1, -1))

    def _log_means(self, terms: np.ndarray) -> np.ndarray:
        if terms.itemsize < terms.strides[-1] < _SHORTEST_RUN * terms.itemsize:
            terms = np.ascontiguousarray(terms)
        terms = np.require(terms, np.float64, "W")
        terms = terms.reshape(*terms.shape[:-1], self.n_groups, -1)
        peak = np.maximum(terms.max(axis=-1, keepdims=True), _LOWEST)
        terms -= peak
        with np.errstate(divide="ignore"):
            return np.log(self.means(exp_in_place(terms))) + peak[..., 0]

    def means(self, densities: np.ndarray) -> np.ndarray:
        """(..., means), from (..., groups, draws of a group)."""
        if self.n_groups > 1:
            return np.einsum("...d->...", densities) / densities.shape[-1]
        densities, (starts, weights) = densities[..., 0, :], _batches(self.n_draws)
        if densities.strides[-1] == densities.itemsize:
            return np.add.reduceat(densities, starts, axis=-1) @ weights
        batches = np.split(densities, starts[1:], axis=-1)
        return np.stack([batch.sum(axis=-1) for batch in batches], axis=-1) @ weights

    def over_groups(self, log_means: np.ndarray) -> np.ndarray:
        """(..., replicates), from the sum over parts of `log_means`, which is overwritten."""
        if self.n_groups == 1:
            return log_means
        return Averager.joint(self.n_groups)._log_means(log_means)


@cache
def _batches(n_draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each batch starts, and the weight of its sum in each replicate."""
    n_batches = min(n_draws, N_BATCHES)
    edges = np.arange(n_batches + 1) * n_draws // n_batches
    kept = 1 - np.eye(n_batches, N_REPLICATES, k=1) * (n_batches > 1)
    return edges[:-1], kept / (np.diff(edges) @ kept)


def probability_errors(replicates: np.ndarray) -> np.ndarray:
    """Each row's largest standard error of a class's probability, from those of the log joint."""
    without_each = softmax(np.maximum(replicates[:, :, 1:], _LOWEST))
    return np.sqrt((N_BATCHES - 1) * without_each.var(axis=2).max(axis=1))
