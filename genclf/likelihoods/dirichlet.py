"""What the families with Dirichlet or Beta priors share."""

from collections.abc import Callable

import numpy as np

from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.discrete_prior import TABLE_CONCENTRATION
from genclf.likelihoods.program import USE_A_PRIOR, Degenerate
from genclf.runtime.arguments import check_positive

ON_THE_BOUNDARY = (
    "the MAP is on the boundary, with a probability of zero",
    "Use a concentration above 1, or inference='exact'.",
)
NOTHING_OBSERVED = ("no cell is observed", USE_A_PRIOR)


class Smoothed(Likelihood):
    def __init__(self, concentration: float = TABLE_CONCENTRATION) -> None:
        self.concentration = concentration

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if not self.has_data_scaled_prior:
            check_positive("concentration", self.concentration)
        return self


def pseudo_counts(concentration: np.ndarray, at_mode: bool) -> np.ndarray:
    """Proportional to the Dirichlet's mode, or to its mean."""
    return np.maximum(concentration - 1, 0.0) if at_mode else concentration


def normalised(weights: np.ndarray, feature: int | None = None) -> np.ndarray:
    """`weights` is (classes, levels)."""
    totals = weights.sum(axis=1, keepdims=True)
    if not totals.all():
        raise Degenerate(*NOTHING_OBSERVED, int(totals.argmin()), feature)
    return weights / totals


def check_interior(concentration: np.ndarray, feature: int | None = None) -> None:
    lowest = concentration.min(axis=1)
    if lowest.min() <= 1:
        raise Degenerate(*ON_THE_BOUNDARY, int(lowest.argmin()), feature)


def log_share_without_one(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """log((part - 1) / (whole - 1)), and minus infinity if nothing is left."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(part - 1, 0.0) / np.maximum(whole - 1, 1e-300))
