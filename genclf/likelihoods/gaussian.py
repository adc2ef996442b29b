"""What the Gaussian families share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genclf.likelihoods.base import Declaration, Likelihood
from genclf.likelihoods.priors import GaussianPrior
from genclf.statistics.base import ratio
from genclf.statistics.moments import Moments


class Gaussian(Likelihood):
    def __init__(self, prior: GaussianPrior | str | None = None, shared: bool = False) -> None:
        self.prior = prior
        self.shared = shared

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if not isinstance(self.prior, GaussianPrior | None) and self.prior != "flat":
            raise ValueError(f"prior must be None, 'flat' or a GaussianPrior, not {self.prior!r}.")
        return self

    def counted(self, declaration: Declaration, moments: Moments) -> np.ndarray:
        """Which features count. A stated prior covers even those that never varied."""
        check_finite(declaration, moments)
        return moments.varies | isinstance(self.prior, GaussianPrior)


def check_finite(declaration: Declaration, moments: Moments) -> None:
    fine = (moments.scatter < 1e290) & (np.abs(moments.mean) < 1e140)
    if not fine.all():
        name = declaration.schema.name(declaration.columns[fine.all(axis=0).argmin()])
        raise ValueError(f"Column {name!r} has values too large to square. Rescale or remove them.")


def update_mean(prior: Any, count: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean, and the weight with which the step to it adds to the scatter."""
    prior_share = ratio(prior.kappa, prior.kappa + count)
    return mean + prior_share.reshape(len(mean), -1) * (prior.mean - mean), prior_share * count
