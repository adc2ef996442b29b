"""Densities of categorical features: look-ups in tables of probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from genclf.densities.base import Density
from genclf.distributions.joint_table import marginals


def as_codes(values: np.ndarray) -> np.ndarray:
    """Integer codes, -1 where missing."""
    return np.fmax(values, -1.0).astype(np.int32, order="C")


class Tables(Density):
    def __init__(self, probs: Sequence[np.ndarray]) -> None:
        """`probs` has a (classes, levels) table for each feature."""
        nothing = np.ones((len(probs[0]), 1))  # a slot before each table, for missing cells
        stacked = np.concatenate([part for table in probs for part in (nothing, table)], axis=1)
        with np.errstate(divide="ignore"):
            self.log_probs = np.log(stacked.T, order="C")  # (slots, classes)
        sizes = [table.shape[1] + 1 for table in probs]
        self.starts = (np.cumsum([0, *sizes[:-1]]) + 1).astype(np.int32)

    def terms(self, values: np.ndarray) -> np.ndarray:
        return self.log_probs[as_codes(values) + self.starts].transpose(0, 2, 1)

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        if values.size < 2048:
            return self.terms(values).sum(axis=2)
        slots = (as_codes(values) + self.starts).ravel()
        row_starts = np.arange(0, slots.size + 1, values.shape[1], dtype=np.int32)
        shape = (len(values), len(self.log_probs))
        return sparse.csr_array((np.ones(slots.size), slots, row_starts), shape) @ self.log_probs


class JointLookup(Density):
    def __init__(self, probs: np.ndarray, sizes: tuple[int, ...]) -> None:
        self.probs, self.sizes = probs, sizes  # (classes, combinations)

    def probability(self, values: np.ndarray) -> np.ndarray:
        codes = as_codes(values).astype(np.intp)
        return marginals(torch.from_numpy(self.probs), self.sizes, codes).numpy().T

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.probability(values))
