"""Simulation-based calibration: on data from the prior, the truth's rank is uniform.

The features of `normal` and `hierarchical` are independent, so each is a replication of its own.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from scipy.stats import chisquare, invgamma, invwishart

import genclf as gc
from experiments.likelihoods import correlated, hierarchical
from experiments.running import in_parallel, show

N_CLASSES, ROWS_PER_CLASS, N_DRAWS, N_BINS = 3, 6, 99, 10
PRIOR = gc.GaussianPrior(mean=1.0, kappa=0.5, df=6.0, scale=4.0)
SHORT_NUTS = gc.NUTS(draws=100)  # the default sampler, stopped at what 99 thinned draws need


@dataclass(frozen=True)
class Case:
    likelihood: Any
    inference: Any
    n_features: int
    ranked: dict[str, Callable[[Any], Any]]  # site -> its entries that are independent replications


def _first_class(values: Any) -> Any:
    return values[..., 0, :]


def _all(values: Any) -> Any:
    return values


_NORMAL = {"loc": _first_class, "variance": _first_class}
_FULL = {"loc": lambda loc: loc[..., 0], "covariance": lambda matrix: matrix[..., 1, 0]}
_FUNNEL = {"loc": _first_class, "centre": _all, "spread": _all, "scale": _all}
_LKJ = {"loc": _FULL["loc"], "scale": _FULL["loc"], "corr": _FULL["covariance"]}
CASES = {
    "normal, exact": Case(gc.Normal(PRIOR), "exact", 50, _NORMAL),
    "inverse-Wishart, exact": Case(gc.MultivariateNormal(PRIOR), "exact", 3, _FULL),
    "inverse-Wishart, NUTS": Case(gc.MultivariateNormal(PRIOR), SHORT_NUTS, 3, _FULL),
    "LKJ, NUTS": Case(gc.PyroLikelihood(correlated), SHORT_NUTS, 3, _LKJ),
    "funnel, NUTS": Case(gc.PyroLikelihood(hierarchical), SHORT_NUTS, 40, _FUNNEL),
}
FITS = dict(zip(CASES, (100, 1000, 34, 34, 10), strict=True))
QUICK_FITS = dict(zip(CASES, (10, 100, 0, 0, 2), strict=True))


def simulate(case: Case, y: np.ndarray, seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Rows, and the parameters behind them. The conjugate priors are drawn by SciPy, not by us."""
    rng, size = np.random.default_rng(seed), (N_CLASSES, case.n_features)
    if isinstance(case.likelihood, gc.PyroLikelihood):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            trace = pyro.poutine.trace(case.likelihood.fn).get_trace(*size)
            X = trace.nodes["_RETURN"]["value"].sample((len(y),))[np.arange(len(y)), y]
        truth = {site: trace.nodes[site]["value"].numpy() for site in case.ranked}
        return X.double().numpy(), truth
    if isinstance(case.likelihood, gc.Normal):
        variance = invgamma(PRIOR.df / 2, scale=PRIOR.scale / 2).rvs(size, random_state=rng)
        loc = rng.normal(PRIOR.mean, np.sqrt(variance / PRIOR.kappa))
        return rng.normal(loc[y], np.sqrt(variance[y])), {"loc": loc, "variance": variance}
    prior = invwishart(PRIOR.df, PRIOR.scale * np.eye(case.n_features))
    covariance = prior.rvs(N_CLASSES, random_state=rng)
    root = np.linalg.cholesky(covariance)
    loc = PRIOR.mean + np.einsum("kij,kj->ki", root, rng.normal(size=size)) / PRIOR.kappa**0.5
    noise = np.einsum("nij,nj->ni", root[y], rng.normal(size=(len(y), case.n_features)))
    return loc[y] + noise, {"loc": loc, "covariance": covariance}


def ranks(name: str, seed: int) -> pd.DataFrame:
    """How many draws lie below the truth: a column for each site, a row for each replication."""
    case = CASES[name]
    y = np.arange(N_CLASSES).repeat(ROWS_PER_CLASS)
    X, truth = simulate(case, y, seed)
    model = gc.NaiveBayes(
        case.likelihood, inference=case.inference, label_prior="uniform", random_state=seed + 10**6
    )
    # So few draws always fall short of the usual effective sample size.
    with warnings.catch_warnings(action="ignore", category=gc.ConvergenceWarning):
        draws = model.fit(X, y).draws(N_DRAWS)
    below = {
        site: (pick(draws[f"features_{site}"].numpy()) < pick(truth[site])).sum(axis=0)
        for site, pick in case.ranked.items()
    }
    return pd.DataFrame(below)


def uniformity(found: pd.DataFrame) -> pd.DataFrame:
    """For each site, from its ranks."""
    bins = found * N_BINS // (N_DRAWS + 1)
    counts = [np.bincount(bins[site], minlength=N_BINS) for site in found]
    columns = {
        "replications": len(found),
        "in 90% interval": ((found >= 5) & (found < 95)).mean(),
        "p of uniform ranks": chisquare(counts, axis=1).pvalue,
    }
    return pd.DataFrame(columns)


def main(quick: bool = False) -> None:
    tables = {
        name: uniformity(in_parallel(ranks, [(name, seed) for seed in range(n_fits)]))
        for name, n_fits in (QUICK_FITS if quick else FITS).items()
        if n_fits
    }
    show("The truth's rank among the draws", pd.concat(tables))
