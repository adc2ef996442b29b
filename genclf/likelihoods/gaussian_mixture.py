"""Several Gaussian clusters in each class: mixture discriminant analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy.optimize import linear_sum_assignment

from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.elliptical import FullNormal
from genclf.densities.mixtures import Mixture
from genclf.distributions.inverse_wishart import InverseWishart, cholesky
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.program import Program, as_classes, tensors
from genclf.likelihoods.tracing import Points
from genclf.runtime.arguments import check_count
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter, check_covariance_size

_N_STARTS = 3
# Weaker priors let a component shrink onto a few rows, in modes that chains seldom enter or leave.
_WEIGHT_CONCENTRATION = 8.0
_ROWS_PER_FEATURE = 4.0


@dataclass(frozen=True)
class Clusters(Program):
    class_mean: np.ndarray  # (classes, features)
    class_covariance: np.ndarray  # (classes, features, features)
    n_components: int
    typical: np.ndarray  # each class's prior mean of a component's covariance

    def __call__(self) -> Any:
        mean, spread, typical = tensors(self.class_mean, self.class_covariance, self.typical)
        strength = _strength(mean.shape[1])
        concentration = torch.full((self.n_components,), _WEIGHT_CONCENTRATION, dtype=mean.dtype)
        with pyro.plate("class", len(mean), dim=-1):
            weights = pyro.sample("weights", dist.Dirichlet(concentration))
            components = (len(mean), self.n_components)
            centre = dist.MultivariateNormal(mean[:, None], scale_tril=cholesky(spread)[:, None])
            loc = pyro.sample("loc", centre.expand(components).to_event(1))
            shape = InverseWishart(mean.shape[1] + 1 + strength, strength * typical[:, None])
            covariance = pyro.sample("covariance", shape.expand(components).to_event(1))
        clusters = dist.MultivariateNormal(loc, scale_tril=cholesky(covariance))
        return dist.MixtureSameFamily(dist.Categorical(weights), clusters)  # sums the component out

    def density(self, points: Points) -> Density:
        loc, covariance = (as_classes(as_classes(points[site])) for site in ("loc", "covariance"))
        components = FullNormal(loc, np.linalg.cholesky(covariance))
        return Mixture(components, np.log(as_classes(points["weights"])))

    def starts(self, statistics: Rows, seed: int) -> Points:
        rng = np.random.default_rng(seed)
        shape = (_N_STARTS, len(self.class_mean), self.n_components)
        centres = [
            _k_means(statistics, self.class_mean, self.class_covariance, self.n_components, rng)[0]
            for _ in range(_N_STARTS)
        ]
        return {
            "weights": np.full(shape, 1 / self.n_components),
            "loc": np.stack(centres),
            "covariance": np.broadcast_to(self.typical[:, None], (*shape, *self.typical.shape[1:])),
        }

    def relabel(self, points: Points) -> Points:
        """Number each draw's components after the nearest components of the first draw."""
        sd = np.sqrt(self.class_covariance.diagonal(axis1=1, axis2=2))
        loc = points["loc"] / sd[:, None]  # (draws, classes, components, features)
        distances = np.square(loc[0, :, :, None] - loc[:, :, None]).sum(axis=-1)
        order = [linear_sum_assignment(matrix)[1] for matrix in as_classes(distances)]
        draw, label, _ = np.indices(loc.shape[:3], sparse=True)
        return {
            site: values[draw, label, np.reshape(order, loc.shape[:3])]
            for site, values in points.items()
        }


class GaussianMixture(Likelihood):
    """A mixture of full-covariance Gaussians in each class. It is fitted on the rows.

    Args:
        n_components: How many clusters each class has.
    """

    has_term_per_feature = False
    needs_rows = True

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        check_count("n_components", self.n_components)
        check_covariance_size(n_classes() * self.n_components, n_features)
        return self

    def reduce(self, cells: np.ndarray, labels: Labels) -> Rows:
        return Rows.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Rows) -> Block:
        moments = Moments.of(statistics.values, statistics.labels)
        return Block.of_varying(
            declaration, statistics, moments.varies, self._program, moments.highest_mean
        )

    def _program(self, rows: Rows) -> Clusters:
        mean, covariance = _one_gaussian(rows.values, rows.labels)
        residuals = _k_means(rows, mean, covariance, self.n_components, np.random.default_rng(0))[1]
        # The share of the whole keeps a feature that is constant in each cluster from collapsing.
        deviations = residuals + 0.1 * (rows.values - mean[rows.labels.codes])
        within = _one_gaussian(deviations, rows.labels)[1]
        # The prior carries what a cluster's rows lost by being recorded in steps, as in QDA.
        rounding = MultivariateNormal().rounding(rows.without_rows(), rows.steps)
        diagonal = np.arange(mean.shape[1])
        within[:, diagonal, diagonal] += rounding / (self.n_components * _strength(len(diagonal)))
        return Clusters(mean, covariance, int(self.n_components), within)

    def axes(self, block: Block) -> Axes:
        each = (CLASS_AXIS, ("component", list(range(self.n_components))))
        return {
            "weights": each,
            "loc": (*each, block.feature_axis),
            "covariance": (*each, block.feature_axis, ("other_feature", block.features)),
        }


def _strength(width: int) -> float:
    """How many rows the prior of a cluster's covariance is worth."""
    return _ROWS_PER_FEATURE * (width + 2)


def _one_gaussian(values: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean and covariance under the default prior."""
    scatter = Scatter.of(values, labels)
    posterior = MultivariateNormal().program(scatter).solve(scatter).posterior
    return posterior.mean, posterior.scale / (posterior.df - values.shape[1])[:, None, None]


def _k_means(
    rows: Rows, mean: np.ndarray, covariance: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Centres (classes, clusters, features), and each row less its centre."""
    from sklearn.cluster import KMeans  # slow to import

    sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    centres = rng.normal(size=(len(mean), n_clusters, sd.shape[1]))  # in standard deviations
    residuals = rows.values - mean[rows.labels.codes]
    for label in range(len(mean)):
        members = np.flatnonzero(rows.labels.codes == label)
        scaled = np.nan_to_num(residuals[members] / sd[label])
        if len(distinct := np.unique(scaled, axis=0)) > 2 * n_clusters:
            runs = KMeans(n_clusters, n_init=5, random_state=int(rng.integers(2**31))).fit(distinct)
            centres[label] = runs.cluster_centers_
            residuals[members] -= centres[label, runs.predict(scaled)] * sd[label]
    return mean[:, None] + centres * sd[:, None], residuals
