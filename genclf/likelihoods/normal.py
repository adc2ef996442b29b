"""Independent normal features: Gaussian naive Bayes. For each class and feature,

variance ~ InverseGamma(df / 2, scale / 2)    one for all classes, if shared
loc      ~ Normal(mean, sqrt(variance / kappa))
x        ~ Normal(loc, sqrt(variance))
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
from scipy.special import poch

from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.diagonal import DiagonalNormal, DiagonalStudentT
from genclf.distributions.improper import Flat, Jeffreys
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.default_prior import independent_prior
from genclf.likelihoods.gaussian import Gaussian, update_mean
from genclf.likelihoods.priors import GaussianPrior, per_feature
from genclf.likelihoods.program import (
    USE_A_PRIOR,
    Conjugate,
    Degenerate,
    as_classes,
    require,
    tensors,
)
from genclf.likelihoods.tracing import Points
from genclf.runtime.elementwise import log_in_place
from genclf.runtime.threads import spans
from genclf.statistics.moments import Moments


@dataclass(frozen=True)
class NormalInverseGamma(Conjugate):
    mean: np.ndarray  # (classes, features), as is kappa, which is 0 in a flat prior
    kappa: np.ndarray
    df: np.ndarray  # (classes, features), or (1, features) if shared, as is scale
    scale: np.ndarray
    shared: bool

    def __call__(self) -> Any:
        mean, kappa, df, scale = tensors(self.mean, self.kappa, self.df, self.scale)
        df, scale, flat = df.squeeze(0), scale.squeeze(0), not self.kappa.any()
        classes = pyro.plate("class", mean.shape[0], dim=-2)
        with pyro.plate("feature", mean.shape[1], dim=-1):
            with nullcontext() if self.shared else classes:
                prior = Jeffreys() if flat else dist.InverseGamma(df / 2, scale / 2)
                variance = pyro.sample("variance", prior)
            with classes:
                prior = Flat() if flat else dist.Normal(mean, (variance / kappa).sqrt())
                loc = pyro.sample("loc", prior)
        return dist.Normal(loc, variance.sqrt())

    @classmethod
    def for_classes(cls, n_classes: int, shared: bool, *prior: Any) -> Self:
        """From a mean, kappa, df and scale, each for one class or for all."""
        zeros = np.zeros((n_classes, len(prior[0])))
        mean, kappa = (zeros + part for part in prior[:2])
        df, scale = (zeros[: 1 if shared else None] + part for part in prior[2:])
        return cls(mean, kappa, df, scale, shared)

    @property
    def means_per_variance(self) -> int:
        return len(self.mean) if self.shared else 1

    def update(self, statistics: Moments) -> Self:
        count = statistics.count
        mean, step_weight = update_mean(self, count, statistics.mean)
        scatter = statistics.scatter + step_weight * (statistics.mean - self.mean) ** 2
        kappa = self.kappa + count
        if self.shared:
            groups = (len(self.scale), -1, count.shape[1])  # one, unless chains are stacked
            count, scatter = count.reshape(groups).sum(axis=1), scatter.reshape(groups).sum(axis=1)
        df, scale = self.df + count, self.scale + scatter
        require(kappa > 0, "no cell is observed", USE_A_PRIOR)
        require(scale > 0, "the variance is zero, so it is singular", USE_A_PRIOR, self.shared)
        return replace(self, mean=mean, kappa=kappa, df=df, scale=scale)

    def draw_stacked(self, n_chains: int, rng: np.random.Generator) -> Points:
        shape = (n_chains, -1, self.mean.shape[1])
        variance = (self.scale / rng.chisquare(self.df)).reshape(shape)
        noise = (rng.standard_normal(self.mean.shape) / np.sqrt(self.kappa)).reshape(shape)
        return {"variance": variance, "loc": self.mean.reshape(shape) + noise * np.sqrt(variance)}

    def without_prior(self) -> Self:
        df = np.full_like(self.df, -2.0 - self.means_per_variance)
        return replace(self, kappa=0 * self.kappa, df=df, scale=0 * self.scale)

    def mode(self) -> Points:
        variance = self.scale / (self.df + 2 + self.means_per_variance)
        return {"variance": variance if self.shared else variance[None], "loc": self.mean[None]}

    def density(self, points: Points) -> Density:
        loc = points["loc"]
        variance = points["variance"].reshape(len(loc), -1, loc.shape[2])
        return DiagonalNormal(as_classes(loc), as_classes(np.broadcast_to(variance, loc.shape)))

    def predictive(self) -> Density:
        require(self.df > 0, "there are too few rows for a flat prior", USE_A_PRIOR, self.shared)
        return DiagonalStudentT(self.mean, self.scale * (1 + 1 / self.kappa) / self.df, self.df)

    def leave_out(self, values: np.ndarray, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        # A row changes its own class's mean and variance, and a shared variance for all classes.
        require(self.kappa > 1, "one row cannot be left out", USE_A_PRIOR)
        reach, df = self.kappa / (self.kappa - 1), self.df - 1
        require(
            at_mode | (df > 0), "there are too few rows to leave one out", USE_A_PRIOR, self.shared
        )
        if self.shared:
            evidence = np.empty((len(values), len(self.mean)))
        else:
            evidence = (self.plug_in() if at_mode else self.predictive()).log_prob(values)
        for label in np.unique(codes):
            members = np.flatnonzero(codes == label)
            own = 0 if self.shared else label
            others = slice(None) if self.shared else slice(label, label + 1)
            kappa = self.kappa - (np.arange(len(self.kappa)) == label)[:, None]
            stretch = (self.kappa / kappa)[others]
            for span in spans(len(members), 2**16 // stretch.size):
                cells = values[members[span], None]  # (rows, 1, features)
                scale = self.scale[own] - reach[label] * (cells - self.mean[label]) ** 2
                _require_spread(scale, self.scale[own], None if self.shared else label)
                squares = ((cells - self.mean[others]) * stretch) ** 2 / scale
                terms = self._log_terms(squares, scale, kappa[others], df[own], at_mode)
                evidence[members[span], others] = np.where(np.isnan(cells), 0.0, terms).sum(axis=2)
        return evidence

    def _log_terms(
        self,
        squares: np.ndarray,
        scale: np.ndarray,
        kappa: np.ndarray,
        df: np.ndarray,
        at_mode: bool,
    ) -> np.ndarray:
        """From squared residuals over the scale."""
        if at_mode:
            divisor = df + 2 + self.means_per_variance
            return (np.log(divisor / (2 * np.pi)) - log_in_place(scale) - divisor * squares) / 2
        spread = 1 + 1 / kappa
        constant = np.log(poch(df / 2, 0.5) / np.sqrt(np.pi * spread))
        return constant - (log_in_place(scale) + (df + 1) * log_in_place(1 + squares / spread)) / 2


def _require_spread(left: np.ndarray, whole: np.ndarray, label: int | None) -> None:
    vanishes = (left <= 1e-13 * whole).any(axis=(0, 1))
    if vanishes.any():
        problem = "without one of its rows the variance is zero"
        raise Degenerate(problem, USE_A_PRIOR, label, int(vanishes.argmax()))


class Normal(Gaussian):
    """Independent normal features.

    Args:
        prior: None for the default, scaled from the data; "flat"; or a `GaussianPrior`.
        shared: Whether all classes have the same variance in each feature.
    """

    program_type: Any = NormalInverseGamma

    def reduce(self, cells: np.ndarray, labels: Labels) -> Moments:
        return Moments.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Moments) -> Block:
        counted = self.counted(statistics)
        return Block.of_varying(
            declaration, statistics, counted, self.program, statistics.highest_mean
        )

    def program(self, moments: Moments) -> NormalInverseGamma:
        n_classes, width = moments.count.shape
        prior: tuple[Any, ...]
        if isinstance(self.prior, GaussianPrior):
            positive = (per_feature(self.prior, field, width) for field in ("kappa", "df", "scale"))
            prior = (per_feature(self.prior, "mean", width, positive=False), *positive)
        elif self.prior == "flat":
            prior = (np.zeros(width), 0.0, -n_classes if self.shared else -1, 0.0)
        else:
            rounding = self.rounding(moments, moments.steps)
            prior = independent_prior(
                moments.count, moments.mean, moments.scatter, rounding, self.shared
            )
        return self.program_type.for_classes(n_classes, self.shared, *prior)

    def axes(self, block: Block) -> Axes:
        each = (CLASS_AXIS, block.feature_axis)
        return {"variance": each[1:] if self.shared else each, "loc": each}
