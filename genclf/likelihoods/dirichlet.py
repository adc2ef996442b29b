"""What the families with Dirichlet or Beta priors share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.program import USE_A_PRIOR, Conjugate, Degenerate
from genclf.likelihoods.tracing import Points
from genclf.runtime.arguments import check_positive

# In a site's `infer`: numerical methods work with the density of its logarithms (for probabilities,
# the softmax basis), and that is where its MAP is taken.
LOG_BASIS = "log_basis"
ON_THE_BOUNDARY = (
    "the MAP is on the boundary, with a probability of zero",
    "Use a concentration above 1, or inference='exact'.",
)
NOTHING_OBSERVED = ("no cell is observed", USE_A_PRIOR)


@dataclass(frozen=True)
class Poolable(Conjugate):
    """A stated prior, or the default one, which centres on all classes pooled.

    The default's concentrations can be under 1, where the density has no peak. Its MAP is taken in
    the softmax basis (for rates, the log basis), where there always is one: the posterior mean.
    """

    # The counts that give the default prior, for `leave_out`. None for a stated prior.
    pooled_from: Any = field(default=None, kw_only=True)

    @property
    def is_pooled(self) -> bool:
        return self.pooled_from is not None

    @property
    def _infer(self) -> dict[str, bool]:
        return {LOG_BASIS: self.is_pooled}

    def _weights(self, concentration: np.ndarray, at_mode: bool) -> np.ndarray:
        """Proportional to the MAP, or to the mean."""
        return pseudo_counts(concentration, at_mode and not self.is_pooled)

    def _updated(self, counts: Any, **parameters: Any) -> Self:
        return replace(self, pooled_from=counts if self.is_pooled else None, **parameters)

    def starts(self, statistics: Any, seed: int) -> Points:
        if self.is_pooled:  # a draw could hold a probability too small to move from
            return self.solve(statistics).posterior.mode()
        return super().starts(statistics, seed)


class Smoothed(Likelihood):
    def __init__(self, concentration: float | None = None) -> None:
        self.concentration = concentration

    @property
    def has_data_scaled_prior(self) -> bool:
        return self.concentration is None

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
