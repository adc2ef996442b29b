"""Simulation-based calibration: on data from the prior, the truth's rank is uniform.

Every engine has its default settings. Where features are independent, each is a replication of its
own. SVI is an approximation, so its rows show how far off it is, and need not be uniform.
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
from experiments import likelihoods
from experiments.running import in_parallel, show

N_CLASSES, N_DRAWS, N_BINS = 3, 99, 10
PRIOR = gc.GaussianPrior(mean=1.0, kappa=0.5, df=6.0, scale=4.0)


@dataclass(frozen=True)
class Case:
    likelihood: Any
    n_features: int
    ranked: dict[str, Callable[[Any], Any]]  # site -> its entries that are independent replications
    fits: dict[str, int]  # how many, by the value of `inference`
    rows_per_class: int = 6


def _first_class(values: Any) -> Any:
    return values[..., 0, :]


def _all(values: Any) -> Any:
    return values


def _flat(values: Any) -> Any:
    return values.reshape(*values.shape[:-2], -1)


_NORMAL = {"loc": _first_class, "variance": _first_class}
_FULL = {"loc": lambda loc: loc[..., 0], "covariance": lambda matrix: matrix[..., 1, 0]}
_FUNNEL = {"loc": _first_class, "centre": _all, "spread": _all, "scale": _all}
_LKJ = {"loc": _FULL["loc"], "scale": _FULL["loc"], "corr": _FULL["covariance"]}
_OWN = gc.PyroLikelihood
CASES = {
    "normal": Case(gc.Normal(PRIOR), 50, _NORMAL, {"exact": 100}),
    "inverse-Wishart": Case(gc.MultivariateNormal(PRIOR), 3, _FULL, {"exact": 1000, "hmc": 34}),
    "LKJ": Case(_OWN(likelihoods.correlated), 3, _LKJ, {"auto": 50, "nuts": 17, "svi": 17}),
    "normal funnel": Case(
        _OWN(likelihoods.hierarchical), 40, _FUNNEL, {"auto": 10, "nuts": 4, "svi": 4}
    ),
    "Student-t funnel": Case(
        _OWN(likelihoods.student_t_children), 40, _FUNNEL, {"auto": 10, "nuts": 4, "svi": 4}
    ),
    "Laplace funnel": Case(_OWN(likelihoods.laplace_children), 40, _FUNNEL, {"auto": 6}),
    "two modes": Case(
        _OWN(likelihoods.two_humps), 20, {"loc": _flat}, {"auto": 10, "nuts": 5, "svi": 5}, 2
    ),
}
FITS = {(name, way): n_fits for name, case in CASES.items() for way, n_fits in case.fits.items()}
QUICK_FITS = {
    ("normal", "exact"): 10,
    ("inverse-Wishart", "exact"): 100,
    ("Student-t funnel", "auto"): 2,
    ("two modes", "auto"): 2,
}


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


def ranks(name: str, inference: str, seed: int) -> pd.DataFrame:
    """How many draws lie below the truth: a column for each site, a row for each replication."""
    case = CASES[name]
    y = np.arange(N_CLASSES).repeat(case.rows_per_class)
    X, truth = simulate(case, y, seed)
    model = gc.NaiveBayes(
        case.likelihood, inference=inference, label_prior="uniform", random_state=seed + 10**6
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        draws = model.fit(X, y).draws(N_DRAWS)
    below = {
        site: (pick(draws[f"features_{site}"].numpy()) < pick(truth[site])).sum(axis=0)
        for site, pick in case.ranked.items()
    }
    warned = any(each.category is gc.ConvergenceWarning for each in caught)
    return pd.DataFrame(below).assign(warned=warned)


def uniformity(found: pd.DataFrame) -> pd.DataFrame:
    """For each site, from its ranks."""
    warned, found = found["warned"], found.drop(columns="warned")
    bins = found * N_BINS // (N_DRAWS + 1)
    counts = [np.bincount(bins[site], minlength=N_BINS) for site in found]
    columns = {
        "replications": len(found),
        "in 90% interval": ((found >= 5) & (found < 95)).mean(),
        "p of uniform ranks": chisquare(counts, axis=1).pvalue,
        "fits that warned": warned.mean(),
    }
    return pd.DataFrame(columns)


def main(quick: bool = False) -> None:
    tables = {
        job: uniformity(in_parallel(ranks, [(*job, seed) for seed in range(n_fits)]))
        for job, n_fits in (QUICK_FITS if quick else FITS).items()
    }
    show("The truth's rank among the draws", pd.concat(tables))
