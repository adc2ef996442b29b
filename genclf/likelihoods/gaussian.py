"""What the Gaussian families share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.priors import GaussianPrior
from genclf.statistics.base import ratio
from genclf.statistics.moments import Moments


class Gaussian(Likelihood):
    def __init__(self, prior: GaussianPrior | str | None = None, shared: bool = False) -> None:
        self.prior = prior
        self.shared = shared

    @property
    def has_data_scaled_prior(self) -> bool:
        return self.prior is None

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if not isinstance(self.prior, GaussianPrior | None) and self.prior != "flat":
            raise ValueError(f"prior must be None, 'flat' or a GaussianPrior, not {self.prior!r}.")
        return self

    def counted(self, moments: Moments) -> np.ndarray:
        """Which features count. A stated prior covers even those that never varied."""
        return moments.varies | isinstance(self.prior, GaussianPrior)


def update_mean(prior: Any, count: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean, and the weight with which the step to it adds to the scatter."""
    prior_share = ratio(prior.kappa, prior.kappa + count)
    return mean + prior_share.reshape(len(mean), -1) * (prior.mean - mean), prior_share * count
