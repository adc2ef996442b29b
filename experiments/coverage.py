"""How often the default posterior's 90% intervals hold the truth.

With missing cells or unlabeled rows the truth comes from a stated prior, so the true posterior
covers 90%. The default priors are scaled from the data, so they are scored on fixed truths.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import invwishart

import genclf as gc
from experiments.running import in_parallel, show

N_DRAWS = 400
MODELS = {"NaiveBayes": gc.NaiveBayes, "LDA": gc.LDA, "QDA": gc.QDA}


def chain(width: int, correlation: float) -> np.ndarray:
    return correlation ** np.abs(np.subtract.outer(range(width), range(width)))


def _factors(width: int) -> np.ndarray:
    loadings = np.random.default_rng(0).normal(size=(width, 2))
    return loadings @ loadings.T + np.eye(width)


def _rescaled(covariance: np.ndarray) -> np.ndarray:
    sd = np.geomspace(0.4, 2.5, len(covariance))
    return covariance * np.outer(sd, sd)


# Each gives the classes' covariances for a number of features.
TRUTHS: dict[str, Callable[[int], list[np.ndarray]]] = {
    "independent": lambda width: [np.eye(width)] * 2,
    "neighbours 0.5": lambda width: [chain(width, 0.5)] * 2,
    "neighbours 0.9": lambda width: [chain(width, 0.9)] * 2,
    "all pairs 0.6": lambda width: [0.6 + 0.4 * np.eye(width)] * 2,
    "two factors": lambda width: [_factors(width)] * 2,
    "four classes": lambda width: [chain(width, 0.5)] * 4,
    "one class twice as wide": lambda width: [chain(width, 0.5), 4 * chain(width, 0.5)],
    "spreads differ by column": lambda width: [chain(width, 0.5), _rescaled(chain(width, 0.5))],
    "opposite correlations": lambda width: [chain(width, 0.5), chain(width, -0.5)],
}


def covered(draws: Any, truth: np.ndarray) -> float:
    low, high = np.quantile(np.asarray(draws), [0.05, 0.95], axis=0, method="weibull")
    return float(np.mean((low < truth) & (truth < high)))


def _neighbours(covariance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
    return covariance.diagonal(1, axis1=-2, axis2=-1) / sd[..., 1:] / sd[..., :-1]


def coverage(model: Any, means: np.ndarray, covariances: np.ndarray) -> dict[str, float]:
    """Of the means, the variances, and the correlations of neighbouring columns."""
    draws = {site.split("_")[-1]: values.numpy() for site, values in model.draws(N_DRAWS).items()}
    found = {"means": covered(draws["loc"], means)}
    variances = covariances.diagonal(axis1=1, axis2=2)
    if "variance" in draws:
        return found | {"variances": covered(draws["variance"], variances)}
    drawn = draws["covariance"].reshape(N_DRAWS, -1, *covariances.shape[1:])
    return found | {
        "variances": covered(drawn.diagonal(axis1=2, axis2=3), variances),
        "correlations": covered(_neighbours(drawn), _neighbours(covariances)),
    }


def simulate(
    y: np.ndarray, means: np.ndarray, covariances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    noise = rng.normal(size=(len(y), means.shape[1]))
    return means[y] + np.einsum("nij,nj->ni", np.linalg.cholesky(covariances)[y], noise)


def on_fixed_truth(
    name: str, truth: str, width: int, rows_per_feature: int, n_fits: int
) -> pd.DataFrame:
    """The rows are those of all classes for LDA, and those of each class otherwise."""
    rng, covariances = np.random.default_rng(width), np.array(TRUTHS[truth](width))
    if name == "NaiveBayes":
        covariances = covariances * np.eye(width)
    n_classes, records = len(covariances), []
    # The classes lie apart along the correlations, and across them.
    means = np.arange(n_classes)[:, None] * np.linspace(0, 2, width) * np.resize([1, 1, -1], width)
    y = np.arange(rows_per_feature * width * (1 if name == "LDA" else n_classes)) % n_classes
    for seed in range(n_fits):
        model = MODELS[name](random_state=seed).fit(simulate(y, means, covariances, rng), y)
        records.append(coverage(model, means, covariances))
    return pd.DataFrame(records).assign(model=name, truth=truth, rows=rows_per_feature)


def on_truth_from_prior(name: str, lacking: str, seeds: range) -> pd.DataFrame:
    width, n_rows, records = 15 if "wide" in lacking else 4, 300, []
    df, scale, kappa = width + 10, 9.0, 2.0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        covariances = invwishart(df, scale * np.eye(width)).rvs(2, random_state=rng)
        model = MODELS[name](gc.GaussianPrior(0, kappa, df, scale), random_state=seed)
        if name == "LDA":
            covariances[1] = covariances[0]
        if name == "NaiveBayes":
            covariances = np.eye(width) * scale / rng.chisquare(df, (2, 1, width))
            model.set_params(likelihood=gc.Normal(model.likelihood))
        means = simulate(np.arange(2), np.zeros((2, width)), covariances / kappa, rng)
        y = np.append([0, 1], rng.choice(2, n_rows - 2, p=rng.dirichlet([3, 3])))
        X, labels = simulate(y, means, covariances, rng), y.astype(float)
        if "cells" in lacking:
            X[rng.random(X.shape) < (0.2 if "labels" in lacking else 0.5)] = np.nan
        if "labels" in lacking:
            labels[20:] = np.nan
        if "batches" in lacking:
            model.fit(X[:150], labels[:150]).partial_fit(X[150:], labels[150:])
        else:
            model.set_params(unlabeled="use").fit(X, labels)
        records.append(coverage(model, means, covariances))
    return pd.DataFrame(records).assign(model=name, lacking=lacking)


INCOMPLETE = [
    ("LDA", "half the cells"),
    ("QDA", "half the cells"),
    ("QDA", "half the cells, in two batches"),
    ("LDA", "half the cells of a wide table"),
    ("NaiveBayes", "280 labels"),
    ("LDA", "280 labels"),
    ("QDA", "280 labels"),
    ("QDA", "280 labels and a fifth of the cells"),
]


def main(quick: bool = False) -> None:
    blocks = [range(start, start + 10) for start in range(0, 10 if quick else 120, 10)]
    jobs = [(*case, seeds) for case in INCOMPLETE for seeds in blocks]
    results = in_parallel(on_truth_from_prior, jobs).groupby(["lacking", "model"], sort=False)
    show("Coverage (%), with the truth from the prior", 100 * results.mean(), 1)

    sizes = [(8, 10)] if quick else [(5, 80), (10, 40), (20, 20)]
    jobs = [
        (name, truth, width, rows, n_fits)
        for name in MODELS
        for truth, covariances in TRUTHS.items()
        if name != "LDA" or np.array_equal(*covariances(2)[:2])
        if name != "NaiveBayes" or not any(word in truth for word in ("0.", "correlations"))
        for width, n_fits in sizes
        for rows in (10, 3)
    ]
    results = in_parallel(on_fixed_truth, jobs).groupby(["model", "truth", "rows"], sort=False)
    by_truth = 100 * results.mean().unstack("rows")
    show("Coverage (%) under the default priors, by rows a feature", by_truth, 1)
    show("The lowest of any truth", by_truth.groupby("model", sort=False).min(), 1)
