"""Wall time to a bulk ESS of 1,000 and R-hat under 1.01, beside NumPyro.

Each run is a new process, so compilation counts. Importing the library does not.
"""

import json
import subprocess
import sys
import time
from typing import Any

import numpy as np

from experiments.benchmarks import data
from experiments.benchmarks.harness import header, row

SEEDS = (0, 1, 2)
RUNS = [  # (library, model, rows, features)
    ("genclf", "correlated", 300, 4),
    ("genclf", "correlated", 1_000_000, 4),
    ("numpyro", "on_rows", 300, 4),
    ("numpyro", "on_statistics", 300, 4),
    ("genclf", "hierarchical", 300, 50),
    ("genclf", "student_t", 10_000, 4),
]


def with_genclf(name: str, X: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, Any, float]:
    import genclf as gc
    from experiments import likelihoods

    likelihood = (
        gc.StudentT() if name == "student_t" else gc.PyroLikelihood(getattr(likelihoods, name))
    )
    model, start = gc.NaiveBayes(likelihood, random_state=seed), time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    model.predict_proba(np.resize(X, (10_000, X.shape[1])))
    predicted = time.perf_counter()
    posterior = model.to_arviz(draws=10**5).posterior
    return (
        fitted - start,
        {name: values.to_numpy() for name, values in posterior.items() if name != "label_probs"},
        predicted - fitted,
    )


def with_numpyro(name: str, X: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, Any, float]:
    from experiments.benchmarks import numpyro_models

    start = time.perf_counter()
    draws = getattr(numpyro_models, name)(X, y, seed)
    return time.perf_counter() - start, draws, np.nan


def one_run(library: str, name: str, n_rows: int, width: int, seed: int) -> list[float]:
    X, y = data.gaussian(n_rows, width, 3, seed)
    sample = with_genclf if library == "genclf" else with_numpyro
    duration, draws, predicting = sample(name, X, y, seed)
    import arviz as az

    cells = np.concatenate(
        [values.reshape(*values.shape[:2], -1) for values in draws.values()], axis=2
    )
    moving = [cell for cell in np.moveaxis(cells, 2, 0) if cell.std() > 1e-12]
    return [duration, min(map(az.ess, moving)), max(map(az.rhat, moving)), predicting]


def main(only: str) -> None:
    header(
        "run",
        "seconds: median (range)",
        "least bulk ESS",
        "worst R-hat",
        "seconds to predict 10,000 rows",
    )
    for run in RUNS:
        title = "{} {}, {:,} x {}".format(*run)
        if only in title:
            command = [sys.executable, "-m", __spec__.name]
            outputs = [
                subprocess.check_output([*command, json.dumps([*run, seed])]) for seed in SEEDS
            ]
            times, ess, r_hat, predicting = np.transpose([json.loads(output) for output in outputs])
            duration = f"{np.median(times):.1f} ({times.min():.1f} to {times.max():.1f})"
            row(
                title,
                duration,
                f"{ess.min():,.0f}",
                f"{r_hat.max():.3f}",
                f"{np.median(predicting):.2f}".replace("nan", ""),
            )


if __name__ == "__main__":
    print(json.dumps(list(map(float, one_run(*json.loads(sys.argv[1]))))))
