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
from joblib import Parallel, delayed
from scipy.stats import chisquare, invgamma, invwishart

import genclf as gc
from experiments.likelihoods import correlated, hierarchical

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
        return X.double().numpy(), {
            site: trace.nodes[site]["value"].numpy() for site in case.ranked
        }
    if isinstance(case.likelihood, gc.Normal):
        variance = invgamma(PRIOR.df / 2, scale=PRIOR.scale / 2).rvs(size, random_state=rng)
        loc = rng.normal(PRIOR.mean, np.sqrt(variance / PRIOR.kappa))
        return rng.normal(loc[y], np.sqrt(variance[y])), {"loc": loc, "variance": variance}
    covariance = invwishart(PRIOR.df, PRIOR.scale * np.eye(size[1])).rvs(
        N_CLASSES, random_state=rng
    )
    root = np.linalg.cholesky(covariance)
    loc = PRIOR.mean + np.einsum("kij,kj->ki", root, rng.normal(size=size)) / PRIOR.kappa**0.5
    return loc[y] + np.einsum("nij,nj->ni", root[y], rng.normal(size=(len(y), size[1]))), {
        "loc": loc,
        "covariance": covariance,
    }


def ranks(case: Case, seed: int) -> dict[str, np.ndarray]:
    y = np.arange(N_CLASSES).repeat(ROWS_PER_CLASS)
    X, truth = simulate(case, y, seed)
    model = gc.NaiveBayes(
        case.likelihood, inference=case.inference, label_prior="uniform", random_state=seed + 10**6
    )
    with warnings.catch_warnings(
        action="ignore", category=gc.ConvergenceWarning
    ):  # about so few draws
        draws = model.fit(X, y).draws(N_DRAWS)
    return {
        site: (pick(draws[f"features_{site}"].numpy()) < pick(truth[site])).sum(axis=0)
        for site, pick in case.ranked.items()
    }


def uniformity(name: str, n_fits: int, n_jobs: int = 1) -> pd.DataFrame:
    fits = Parallel(n_jobs)(delayed(ranks)(CASES[name], seed) for seed in range(n_fits))
    table = []
    for site in CASES[name].ranked:
        found = np.concatenate([fit[site] for fit in fits])
        counts = np.bincount(found * N_BINS // (N_DRAWS + 1), minlength=N_BINS)
        inside = np.mean((found >= 5) & (found < 95))
        table.append((name, site, len(found), inside, chisquare(counts).pvalue))
    return pd.DataFrame(
        table, columns=["case", "site", "replications", "in 90% interval", "p of uniform ranks"]
    )


def main(quick: bool = False) -> None:
    fits = QUICK_FITS if quick else FITS
    table = pd.concat(
        [uniformity(name, n_fits, n_jobs=-1) for name, n_fits in fits.items() if n_fits]
    )
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
