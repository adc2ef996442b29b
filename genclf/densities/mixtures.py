"""Densities that are made of others."""

from collections.abc import Sequence

import numpy as np

from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.runtime.elementwise import exp_in_place

_LOWEST = -1e300


def log_sum_exp(terms: np.ndarray, axis: int) -> np.ndarray:
    """Overwrites `terms`."""
    peak = np.maximum(terms.max(axis=axis, keepdims=True), _LOWEST)
    terms -= peak
    with np.errstate(divide="ignore"):
        return np.log(exp_in_place(terms).sum(axis=axis)) + peak.squeeze(axis)


class Mixture(Density):
    def __init__(self, components: Density, log_weights: np.ndarray) -> None:
        self.components, self.log_weights = components, log_weights  # (classes, components)

    def log_prob(self, values: Matrix) -> np.ndarray:
        terms = self.components.log_prob(values).reshape(-1, *self.log_weights.shape)
        return log_sum_exp(terms + self.log_weights, axis=2)


class SideBySide(Density):
    """The classes of several densities, one after another."""

    def __init__(self, parts: Sequence[Density]) -> None:
        self.parts = parts

    def log_prob(self, values: Matrix) -> np.ndarray:
        return np.concatenate([part.log_prob(values) for part in self.parts], axis=1)
