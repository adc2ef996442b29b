"""Several Gaussian clusters in each class: mixture discriminant analysis."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy.cluster.vq import kmeans2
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
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter, check_covariance_size

_N_STARTS = 3
_WEIGHT_CONCENTRATION = 4.0  # keeps components from emptying, where chains would stall


@dataclass(frozen=True)
class Clusters(Program):
    class_mean: np.ndarray  # (classes, features)
    class_covariance: np.ndarray  # (classes, features, features)
    n_components: int

    factorises = False

    def __call__(self) -> Any:
        mean, spread, typical = tensors(self.class_mean, self.class_covariance, self.typical)
        strength = mean.shape[1] + 2.0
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

    @property
    def typical(self) -> np.ndarray:
        """The prior mean of a component's covariance: together they fill the class's volume."""
        return self.class_covariance / self.n_components ** (2 / self.class_mean.shape[1])

    def density(self, points: Points) -> Density:
        loc, covariance = (as_classes(as_classes(points[site])) for site in ("loc", "covariance"))
        components = FullNormal(loc, np.linalg.cholesky(covariance))
        return Mixture(components, np.log(as_classes(points["weights"])))

    def starts(self, statistics: Rows, seed: int) -> Points:
        rng, shape = (
            np.random.default_rng(seed),
            (_N_STARTS, len(self.class_mean), self.n_components),
        )
        sd = np.sqrt(self.class_covariance.diagonal(axis1=1, axis2=2))
        centres = rng.normal(size=(*shape, sd.shape[1]))  # in standard deviations
        for start, label in np.ndindex(shape[:2]):
            rows = statistics.values[statistics.labels.codes == label]
            rows = np.nan_to_num((rows - self.class_mean[label]) / sd[label])
            if len(np.unique(rows, axis=0)) > self.n_components:
                with warnings.catch_warnings(action="ignore"):  # an empty cluster is a fine start
                    centres[start, label] = kmeans2(rows, self.n_components, minit="++", rng=rng)[0]
        return {
            "weights": np.full(shape, 1 / self.n_components),
            "loc": self.class_mean[:, None] + centres * sd[:, None],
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
        if not isinstance(self.n_components, Integral) or self.n_components < 1:
            raise ValueError(
                f"n_components must be a whole number from 1, not {self.n_components!r}."
            )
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
        scatter = Scatter.of(rows.values, rows.labels)
        one_cluster = MultivariateNormal().program(scatter).solve(scatter)[0]
        covariance = one_cluster.scale / (one_cluster.df - scatter.mean.shape[1])[:, None, None]
        return Clusters(one_cluster.mean, covariance, int(self.n_components))

    def axes(self, block: Block) -> Axes:
        each = (CLASS_AXIS, ("component", list(range(self.n_components))))
        return {
            "weights": each,
            "loc": (*each, block.feature_axis),
            "covariance": (*each, block.feature_axis, ("other_feature", block.features)),
        }
