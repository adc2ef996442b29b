"""The conjugate program of correlated normal features.

covariance ~ InverseWishart(df, scale)                    one for all classes, if shared
loc        ~ MultivariateNormal(mean, covariance / kappa)
x          ~ MultivariateNormal(loc, covariance)
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
from scipy.linalg import lapack

from genclf.densities.base import Density
from genclf.densities.elliptical import (
    Distances,
    FullNormal,
    FullStudentT,
    Mahalanobis,
    normal_log_prob,
    student_log_prob,
)
from genclf.densities.mixtures import SideBySide
from genclf.distributions.improper import Flat, Jeffreys
from genclf.distributions.inverse_wishart import InverseWishart, cholesky
from genclf.distributions.scaled_normal import ScaledMultivariateNormal
from genclf.likelihoods.default_prior import independent_prior
from genclf.likelihoods.gaussian import update_mean
from genclf.likelihoods.program import (
    USE_A_PRIOR,
    Conjugate,
    Degenerate,
    as_classes,
    require,
    tensors,
    with_own_class,
)
from genclf.likelihoods.tracing import Points
from genclf.statistics.gap_rows import outer_products
from genclf.statistics.moments import Moments
from genclf.statistics.scatter import Scatter

_SINGULAR = 1e-13  # the share of a feature's variance that the others leave unexplained
# Draws of a small shared covariance score quicker together, with a copy of it for each class.
_REPEATED_CELLS, _FEW_DRAWS = 2**23, 2**10


@dataclass(frozen=True)
class NormalInverseWishart(Conjugate):
    mean: np.ndarray  # (classes, features)
    kappa: np.ndarray  # (classes,), 0 in a flat prior
    df: np.ndarray  # (classes,), or (1,) if shared
    scale: np.ndarray  # (classes, features, features), or one matrix for all
    shared: bool

    def __call__(self) -> Any:
        mean, kappa, df, scale = tensors(self.mean, self.kappa, self.df, self.scale)
        df, scale, flat = df.squeeze(0), scale.squeeze(0), not self.kappa.any()
        width = mean.shape[1]
        classes = pyro.plate("class", len(mean), dim=-1)
        with nullcontext() if self.shared else classes:
            prior = Jeffreys((width, width)) if flat else InverseWishart(df, scale)
            root = cholesky(pyro.sample("covariance", prior))
        with classes:
            if flat:
                prior = Flat([width])
            elif self.shared:
                prior = ScaledMultivariateNormal(mean, root, kappa)
            else:
                prior = dist.MultivariateNormal(mean, scale_tril=root / kappa.sqrt()[:, None, None])
            loc = pyro.sample("loc", prior)
        return dist.MultivariateNormal(loc, scale_tril=root)

    @classmethod
    def for_classes(
        cls, n_classes: int, shared: bool, mean: Any, kappa: Any, df: Any, scale: np.ndarray
    ) -> Self:
        kappas = np.full(n_classes, kappa, dtype=np.float64)
        dfs = np.full(1 if shared else n_classes, df, dtype=np.float64)
        scales = scale.reshape(-1, *scale.shape[-2:])
        return cls(np.tile(mean, (n_classes, 1)), kappas, dfs, scales, shared)

    @property
    def n_parameters(self) -> int:
        return self.mean.size + len(self.df) * self.scale[0].size

    @property
    def _mode_df(self) -> int:
        """The covariance's mode is scale / (df + this)."""
        return self.mean.shape[1] + 1 + (len(self.mean) if self.shared else 1)

    def update(self, statistics: Scatter) -> Self:
        count = statistics.count
        require(self.kappa + count > 0, "no row is observed", USE_A_PRIOR)
        mean, step_weight = update_mean(self, count, statistics.mean)
        scale = outer_products(statistics.mean - self.mean, step_weight, self.shared)
        scale += statistics.scatter
        scale += self.scale
        df = self.df + (count.sum() if self.shared else count)
        return replace(self, mean=mean, kappa=self.kappa + count, df=df, scale=scale)

    def without_prior(self) -> Self:
        df = np.full_like(self.df, -self._mode_df)
        return replace(self, kappa=0 * self.kappa, df=df, scale=np.zeros_like(self.scale))

    @cached_property
    def root(self) -> np.ndarray:
        """The Cholesky factor of the scale."""
        roots = np.empty_like(self.scale)
        for label, scale in enumerate(self.scale):
            upper, failed_at = lapack.dpotrf(scale.T, lower=False)
            roots[label], dependent = upper.T, upper.diagonal() ** 2 <= _SINGULAR * scale.diagonal()
            if failed_at or dependent.any():
                problem = (
                    "the covariance is singular, as this feature is constant or follows from others"
                )
                feature = failed_at - 1 if failed_at else int(dependent.argmax())
                raise Degenerate(problem, USE_A_PRIOR, None if self.shared else label, feature)
        return roots

    @property
    def mode_root(self) -> np.ndarray:
        return self.root / np.sqrt(self.df + self._mode_df)[:, None, None]

    def mode(self) -> Points:
        covariance = self.scale / (self.df + self._mode_df)[:, None, None]
        return {
            "covariance": covariance if self.shared else covariance[None],
            "loc": self.mean[None],
        }

    def plug_in(self) -> Density:
        return FullNormal(self.mean, self.mode_root)

    def density(self, points: Points) -> Density:
        root, loc = np.linalg.cholesky(points["covariance"]), points["loc"]
        repeated = (loc.shape[1] - 1) * loc.shape[2] ** 2 * max(len(loc), _FEW_DRAWS)
        if self.shared and len(loc) > 1 and repeated > _REPEATED_CELLS:
            return SideBySide([FullNormal(*each) for each in zip(loc, root[:, None], strict=True)])
        if self.shared:
            root = root if len(loc) == 1 else root.repeat(loc.shape[1], axis=0)
        return FullNormal(as_classes(loc), root if self.shared else as_classes(root))

    def predictive(self) -> Density:
        df = self.df - self.mean.shape[1] + 1
        require(df > 0, "there are too few rows for a flat prior", USE_A_PRIOR, self.shared)
        return FullStudentT(self.mean, self.root, df, 1 + 1 / self.kappa)

    def whitener(self, at_mode: bool) -> np.ndarray:
        """The inverse Cholesky factor of the covariance's mode, or else of its mean."""
        divisor = self.df + self._mode_df
        if not at_mode:  # with a divisor under the number of rows, EM could run away
            rows = np.minimum(self.kappa.sum() if self.shared else self.kappa, self.df)
            divisor = np.maximum(self.df - self.mean.shape[1] - 1, rows).clip(min=1e-3)
        return self.distances.whitener * np.sqrt(divisor)[:, None, None]

    def expected(self, statistics: Scatter, at_mode: bool) -> Scatter:
        return statistics.expected(self.mean, self.whitener(at_mode))

    def em_step(
        self, statistics: Scatter, posterior: Self | None, at_mode: bool
    ) -> tuple[Self, float]:
        if posterior is None:
            moments = statistics.moments
            require((moments.count > 0) | self.kappa.any(), "no cell is observed", USE_A_PRIOR)
            centre, _, variance = pooled_columns(moments)
            whitener = np.tile(np.diag(variance**-0.5), (len(statistics.scatter), 1, 1))
            loc = np.where(moments.count > 0, moments.mean, centre)
            return self.update(statistics.expected(loc, whitener)), np.inf
        updated = self.update(posterior.expected(statistics, at_mode))
        spread = np.sqrt(updated.scale.diagonal(axis1=1, axis2=2))
        moved = np.abs(updated.scale - posterior.scale) / (spread[:, :, None] * spread[:, None, :])
        return updated, float(moved.max())

    @cached_property
    def distances(self) -> Mahalanobis:
        return Mahalanobis(self.mean, self.root)

    def leave_out(self, values: np.ndarray, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        # Taking a row out is a rank-one change, so its new distances follow from its old ones.
        require(self.kappa > 1, "one row cannot be left out", USE_A_PRIOR)
        squared, log_det, width = self.distances(values)
        is_own = (codes[:, None] == np.arange(len(self.mean))) & (width > 0)
        reach = (self.kappa / (self.kappa - 1))[codes, None]
        own = np.take_along_axis(squared, codes[:, None], axis=1)
        left, df = 1 - reach * own, self.df - (1 if self.shared else is_own)
        too_few = (left[:, 0] < 1e-12) | (not at_mode and df.min() < self.mean.shape[1] - 1 + 1e-9)
        if too_few.any():
            label = None if self.shared else int(codes[too_few.argmax()])
            raise Degenerate(
                "without one of its rows the covariance is singular", USE_A_PRIOR, label, None
            )
        if self.shared:
            present, which = np.unique(codes, return_inverse=True)
            overlap = (squared + own - self.distances(self.mean[present]).squared[which]) / 2
            squared = squared + reach * overlap**2 / left
        squared = with_own_class(squared, codes, (reach**2 * own / left)[:, 0])
        log_det = log_det + np.log(left) * (1 if self.shared else is_own)
        if at_mode:
            divisor = df + self._mode_df
            at_mode_distances = Distances(
                squared * divisor, log_det - width * np.log(divisor), width
            )
            return normal_log_prob(at_mode_distances)
        spread = 1 + 1 / (self.kappa - is_own)
        return student_log_prob(
            Distances(squared, log_det, width), df - self.mean.shape[1] + 1, spread
        )


def pooled_columns(moments: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column on its own: the default prior's mean and kappa, and a pooled variance."""
    count, scatter = moments.count, moments.scatter
    mean, kappa, df, scale = independent_prior(count, moments.mean, scatter, 0 * count, True)
    return mean, kappa, (scale + scatter.sum(axis=0)) / (df + count.sum(axis=0))
