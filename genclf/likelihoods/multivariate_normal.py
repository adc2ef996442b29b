"""Correlated normal features: quadratic and linear discriminant analysis."""

from typing import Any

import numpy as np

from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.default_prior import Prior, own_covariance_prior, shared_covariance_prior
from genclf.likelihoods.gaussian import Gaussian
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart, pooled_columns
from genclf.likelihoods.priors import GaussianPrior, per_feature, scale_matrix
from genclf.statistics.scatter import Scatter, check_covariance_size


class MultivariateNormal(Gaussian):
    """Normal features with a full covariance.

    Args:
        prior: None for the default, scaled from the data; "flat"; or a `GaussianPrior`.
        shared: Whether all classes have the same covariance, as in LDA.
    """

    has_term_per_feature = False

    def numbers(self, table: Table, columns: np.ndarray) -> np.ndarray:
        check_covariance_size(1, len(columns))  # before sparse rows are made dense
        return super().numbers(table, columns)

    def reduce(self, cells: np.ndarray, labels: Labels) -> Scatter:
        check_covariance_size(1 if self.shared else labels.n_classes, cells.shape[1])
        return Scatter.of(cells, labels, pooled=self.shared)

    def bind(self, declaration: Declaration, statistics: Scatter) -> Block:
        counted = self.counted(statistics.moments)
        return Block.of_varying(
            declaration, statistics, counted, self.program, statistics.moments.highest_mean
        )

    def program(self, statistics: Scatter) -> NormalInverseWishart:
        n_classes, width = statistics.mean.shape
        prior: tuple[Any, ...]
        if isinstance(self.prior, GaussianPrior):
            kappa, df = (per_feature(self.prior, field, 1)[0] for field in ("kappa", "df"))
            if df <= width - 1:
                raise ValueError(
                    f"The prior's df must be more than {width - 1} for {width} features."
                )
            mean = per_feature(self.prior, "mean", width, positive=False)
            prior = (mean, kappa, df, scale_matrix(self.prior, width))
        elif self.prior == "flat":
            df = -n_classes if self.shared else -1
            prior = (np.zeros(width), 0.0, df, np.zeros((width, width)))
        else:
            prior = self._default_prior(statistics)
        return NormalInverseWishart.for_classes(n_classes, self.shared, *prior)

    def _default_prior(self, statistics: Scatter) -> Prior:
        moments, (count, mean, scatter) = statistics.moments, roughly_completed(statistics).arrays
        if statistics.had_gaps:  # a filled-in cell is no observation
            seen = min(moments.count.sum() / (count.sum() * mean.shape[1]), 1)
            count, scatter = np.minimum(count, 1 + (count - 1) * seen), scatter * seen
        rounding = self.rounding(moments, statistics.steps)
        if self.shared:
            return shared_covariance_prior(count, mean, scatter[0], rounding)
        return own_covariance_prior(count, mean, scatter, rounding)

    def axes(self, block: Block) -> Axes:
        matrix = (block.feature_axis, ("other_feature", block.features))
        return {
            "covariance": matrix if self.shared else (CLASS_AXIS, *matrix),
            "loc": (CLASS_AXIS, block.feature_axis),
        }


def roughly_completed(statistics: Scatter) -> Scatter:
    """Expected complete statistics under a weak diagonal prior, to scale the default prior from."""
    if statistics.incomplete is None:
        return statistics
    moments, (n_classes, width) = statistics.moments, statistics.mean.shape
    mean, kappa, variance = pooled_columns(moments)
    weak = NormalInverseWishart.for_classes(
        n_classes, statistics.pooled, mean, kappa.min(), 0.0, np.diag(variance * (width + 2))
    )
    return weak.solve(statistics, tolerance=1e-2).posterior.expected(statistics, at_mode=True)
