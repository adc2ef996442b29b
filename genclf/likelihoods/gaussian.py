"""What the Gaussian families share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.priors import GaussianPrior
from genclf.statistics.base import Statistics, ratio
from genclf.statistics.moments import Moments
from genclf.statistics.steps import Steps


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

    def summarise(self, table: Table, columns: np.ndarray, labels: Labels) -> Statistics:
        values = self.training_numbers(table, columns)
        statistics: Any = self.reduce(values, labels)
        count = statistics.moments.count.sum(axis=0)
        return replace(statistics, steps=Steps.of(values, labels.weights, count))

    def rounding(self, moments: Moments, steps: Steps | None) -> np.ndarray:
        """The sum of squares that each class's cells lost by being recorded in steps.

        A recorded number stands for an interval one step wide. Unlabeled rows count too, shared
        among the classes as the labelled ones are.
        """
        if steps is None or not (step := steps.step).any():
            return np.zeros_like(moments.count)
        n_cells = ratio(moments.count, moments.count.sum(axis=0)) * steps.count
        return n_cells * self._interval(step, moments) ** 2 / 12

    def _interval(self, step: np.ndarray, moments: Moments) -> np.ndarray:
        """One step, on the scale that is modelled."""
        return step

    def counted(self, moments: Moments) -> np.ndarray:
        """Which features count. A stated prior covers even those that never varied."""
        return moments.varies | isinstance(self.prior, GaussianPrior)


def update_mean(prior: Any, count: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean, and the weight with which the step to it adds to the scatter."""
    prior_share = ratio(prior.kappa, prior.kappa + count)
    return mean + prior_share.reshape(len(mean), -1) * (prior.mean - mean), prior_share * count
