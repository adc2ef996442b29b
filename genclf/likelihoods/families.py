"""The distributions that a user's program can return and still have its rows collapse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions
import torch.distributions

from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.counts import Flags, Multinomials, Rates
from genclf.densities.diagonal import DiagonalNormal, DiagonalStudentT, OfLogarithms
from genclf.densities.positive import Gammas
from genclf.densities.quadratic import full_normals
from genclf.densities.tables import Tables
from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.bernoulli import Bernoulli
from genclf.likelihoods.categorical import Categorical
from genclf.likelihoods.log_normal import LogNormal
from genclf.likelihoods.multinomial import Multinomial
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.normal import Normal
from genclf.likelihoods.poisson import Poisson
from genclf.statistics.base import Statistics
from genclf.statistics.rows import Rows
from genclf.statistics.sums import Sums


@dataclass(frozen=True)
class Family:
    parameters: tuple[str, ...] = ()
    kernel: Callable[..., Density] | None = None  # of those parameters; None predicts in torch
    like: Likelihood | None = None  # the built-in that reads and reduces the same way
    reduce: Callable[[Any, Labels], Statistics] = Rows.of  # if there is none


def _normal(loc: np.ndarray, scale: np.ndarray) -> Density:
    return DiagonalNormal(loc, scale**2)


def _gamma_sums(values: np.ndarray, labels: Labels) -> Sums:
    return Sums.of(np.hstack([values, np.log(values)]), labels)


FAMILIES = {
    "Normal": Family(("loc", "scale"), _normal, Normal()),
    "LogNormal": Family(("loc", "scale"), lambda *both: OfLogarithms(_normal(*both)), LogNormal()),
    "MultivariateNormal": Family(("loc", "scale_tril"), full_normals, MultivariateNormal()),
    "Bernoulli": Family(("probs",), Flags, Bernoulli()),
    "Categorical": Family(("probs",), lambda probs: Tables(probs.swapaxes(0, 1)), Categorical()),
    "Multinomial": Family(("probs",), Multinomials, Multinomial()),
    "Poisson": Family(("rate",), Rates, Poisson()),
    "Gamma": Family(("concentration", "rate"), Gammas, reduce=_gamma_sums),
    "Exponential": Family(("rate",), lambda rate: Gammas(1.0, rate), reduce=Sums.of),
    "StudentT": Family(
        ("loc", "scale", "df"), lambda loc, scale, df: DiagonalStudentT(loc, scale**2, df)
    ),
    "other": Family(),
}


def family_of(distribution: Any) -> str:
    """A subclass is "other", since it may score rows in its own way."""
    name = type(distribution).__name__
    known = (getattr(module, name, None) for module in (pyro.distributions, torch.distributions))
    return name if name in FAMILIES and type(distribution) in known else "other"
