"""Default fits of users' models, against long runs of Pyro's own NUTS.

genclf gets each model as a user writes it. Pyro gets it non-centred, and scores the rows itself.
A gap is given in Monte Carlo standard errors of the two runs together. If both are right, the root
mean square of the gaps is about 1, and the largest is seldom over 4.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import genclf as gc
from experiments.likelihoods import correlated
from experiments.running import in_parallel, show

Draws = dict[str, np.ndarray]  # by site: (chains, draws, ...)


def centred(name: str, family: Any, loc: Any, scale: Any) -> Any:
    return pyro.sample(name, family(loc, scale))


def non_centred(name: str, family: Any, loc: Any, scale: Any) -> Any:
    value = loc + scale * pyro.sample(f"{name}_standard", family(0.0, 1.0))
    return pyro.deterministic(name, value, event_dim=0)


def covariances(n_classes: int, n_features: int, child: Any = centred) -> Any:
    return correlated(n_classes, n_features)


def hierarchy(
    n_classes: int, n_features: int, child: Any = centred, family: Any = dist.Normal
) -> Any:
    with pyro.plate("feature", n_features, dim=-1):
        centre = pyro.sample("centre", dist.Normal(0.0, 2.0))
        spread = pyro.sample("spread", dist.HalfNormal(1.0))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 0.5))
        with pyro.plate("class", n_classes, dim=-2):
            loc = child("loc", family, centre, spread)
    return dist.Normal(loc, scale)


def student_t_children(n_classes: int, n_features: int, child: Any = centred) -> Any:
    return hierarchy(n_classes, n_features, child, partial(dist.StudentT, 4.0))


def horseshoe(n_classes: int, n_features: int, child: Any = centred) -> Any:
    overall = pyro.sample("overall", dist.HalfCauchy(0.3))
    with pyro.plate("feature", n_features, dim=-1):
        local = pyro.sample("local", dist.HalfCauchy(1.0))
        with pyro.plate("class", n_classes, dim=-2):
            loc = child("loc", dist.Normal, 0.0, overall * local)
    return dist.Normal(loc, 1.0)


def counts(n_classes: int, n_features: int, child: Any = centred) -> Any:
    with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
        mean = pyro.sample("mean", dist.LogNormal(2.0, 2.0))
        size = pyro.sample("size", dist.LogNormal(1.0, 1.5))
    return dist.GammaPoisson(size, size / mean)


def regression(x: Any, y: Any = None, child: Any = centred) -> None:
    """A whole model: the second column follows the first, with a slope for each of four classes."""
    probs = pyro.sample("probs", dist.Dirichlet(torch.full((4,), 2.0)))
    spread = pyro.sample("spread", dist.HalfNormal(1.0))
    scale = pyro.sample("scale", dist.LogNormal(0.0, 0.5))
    with pyro.plate("class", 4):
        slope = child("slope", dist.Normal, 0.0, spread)
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(probs), obs=y)
        pyro.sample("x", dist.Normal(slope[y] * x[:, 0], scale), obs=x[:, 1])


@dataclass(frozen=True)
class Case:
    model: Callable[..., Any]
    rows: np.ndarray  # (rows of a class, classes, features)
    is_whole: bool = False
    target_accept: float = 0.9  # of Pyro's run

    @property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_classes, width = self.rows.shape
        return self.rows.reshape(-1, width), np.tile(np.arange(n_classes), n_rows)


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


_SHIFTS = np.outer([-1.0, -0.3, 0.3, 1.0], [1.0, 0.0])  # the second feature sits in the neck
CASES = {
    "LKJ": Case(covariances, _normal(10, 2, 3) @ [[1, 1, -1], [0, 1, 0.5], [0, 0, 1]], False, 0.8),
    "normal hierarchy": Case(hierarchy, _normal(4, 4, 2) + _SHIFTS + 1),
    "Student-t children": Case(student_t_children, _normal(4, 4, 2) + _SHIFTS + 1),
    "horseshoe": Case(horseshoe, _normal(4, 2, 4) + np.outer([-1, 1], [1, 0, 0, 0]), False, 0.97),
    "counts": Case(counts, np.floor(np.exp(1.5 + _normal(12, 2, 2))), False, 0.8),
    "whole model": Case(regression, _normal(5, 4, 2), True),
}


def with_pyro(case: Case, n_draws: int) -> tuple[Draws, int]:
    """One chain, and its number of divergences."""
    rows, (X, y) = torch.tensor(case.rows), map(torch.tensor, case.table)

    def model() -> None:
        if case.is_whole:
            case.model(X, y, non_centred)
        else:
            pyro.factor("rows", case.model(*rows.shape[1:], non_centred).log_prob(rows).sum())

    kernel = pyro.infer.NUTS(
        model, jit_compile=True, ignore_jit_warnings=True, target_accept_prob=case.target_accept
    )
    run = pyro.infer.MCMC(kernel, n_draws, min(n_draws, 400), disable_progbar=True)
    usual_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        # Optimising the trace takes longer than it saves.
        with torch.random.fork_rng(), torch.jit.optimized_execution(False):
            torch.manual_seed(0)
            run.run()
            samples = run.get_samples()
            draws = samples | pyro.infer.Predictive(model, samples)()
    finally:
        torch.set_default_dtype(usual_dtype)
    divergences = len(run.diagnostics()["divergences"]["chain 0"])
    return {site: values.numpy()[None] for site, values in draws.items()}, divergences


def with_genclf(case: Case, inference: str, seed: int) -> tuple[Draws, int]:
    settings = {"inference": inference, "random_state": seed}
    if case.is_whole:
        model = gc.PyroClassifier(case.model, **settings)
    else:
        model = gc.NaiveBayes(gc.PyroLikelihood(case.model), label_prior="uniform", **settings)
    with warnings.catch_warnings(action="ignore", category=gc.ConvergenceWarning):
        posterior = model.fit(*case.table).to_arviz(draws=10**5).posterior
    draws = {site.removeprefix("features_"): each.to_numpy() for site, each in posterior.items()}
    return draws, posterior.attrs["divergences"]


def summarise(draws: Draws, sites: list[str]) -> pd.DataFrame:
    """Four statistics of each entry, with their errors. A scale's logarithm shows its neck."""
    found = {}
    for site in sites:
        values = draws[site].reshape(*draws[site].shape[:2], -1)
        if site in ("spread", "scale", "overall", "local", "mean", "size"):
            values = np.log(values)
        for index, entry in enumerate(np.moveaxis(values, 2, 0)):
            if entry.std() > 1e-9:
                found[site, index, "mean"] = entry.mean(), az.mcse(entry)
                found[site, index, "sd"] = entry.std(), az.mcse(entry, method="sd")
                for level in (0.01, 0.99):
                    error = az.mcse(entry, method="quantile", prob=level)
                    found[site, index, f"{level:.0%}"] = np.quantile(entry, level), error
    cells = [[np.asarray(each).item() for each in pair] for pair in found.values()]
    index = pd.MultiIndex.from_tuples(found, names=["site", "entry", "statistic"])
    return pd.DataFrame(cells, index, ["value", "error"])


def gaps(fits: list[pd.DataFrame], reference: pd.DataFrame) -> pd.DataFrame:
    """Of the fits' average from the reference: in standard errors, and in posterior deviations."""
    gap = sum(fit["value"] for fit in fits) / len(fits) - reference["value"]
    variance = sum(fit["error"] ** 2 for fit in fits) / len(fits) ** 2 + reference["error"] ** 2
    deviations = reference["value"].xs("sd", level="statistic")[gap.index.droplevel("statistic")]
    return pd.DataFrame({"errors": gap / variance**0.5, "deviations": gap / deviations.to_numpy()})


def compare(name: str, n_draws: int, n_seeds: int) -> pd.DataFrame:
    theirs, their_divergences = with_pyro(CASES[name], n_draws)
    lines = []
    for inference in ("auto", "nuts"):
        runs = [with_genclf(CASES[name], inference, seed) for seed in range(n_seeds)]
        sites = list(runs[0][0])
        found = gaps([summarise(draws, sites) for draws, _ in runs], summarise(theirs, sites)).abs()
        by_statistic = found.groupby("statistic", sort=False)
        lines.append(
            pd.DataFrame(
                {
                    "model": name,
                    "inference": inference,
                    "entries": by_statistic.size(),
                    "rms gap": by_statistic["errors"].agg(lambda each: (each**2).mean() ** 0.5),
                    "largest": by_statistic["errors"].max(),
                    "at": by_statistic["errors"].idxmax().map(lambda at: f"{at[0]} {at[1]}"),
                    "largest in sds": by_statistic["deviations"].max(),
                    "divergences": sum(count for _, count in runs),
                    "Pyro's": their_divergences,
                }
            ).reset_index()
        )
    return pd.concat(lines)


def main(quick: bool = False) -> None:
    names, n_draws, n_seeds = (["whole model"], 200, 1) if quick else (list(CASES), 3000, 3)
    table = in_parallel(compare, [(name, n_draws, n_seeds) for name in names])
    title = f"The average of {n_seeds} default fits, against {n_draws:,} draws of Pyro's NUTS"
    show(title, table.set_index(["model", "inference", "statistic"]), 2)
