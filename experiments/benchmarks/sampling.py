"""Default fits of users' models, beside NumPyro with its defaults and as an expert would tune it.

A run's score is min(bulk ESS, 1,000) a second, at its worst parameter. The ratio is of ours to
NumPyro's better one. Each run is a new process, so compilation counts. Importing does not.
The gap is the largest between the two posterior means, in posterior standard deviations.

For some of the jobs only: make bench PARTS=sampling:horseshoe
"""

import json
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from experiments.benchmarks import data
from experiments.benchmarks.harness import header, row

ENOUGH_ESS = 1000
TIME_LIMIT = 60.0  # seconds, of a NumPyro run

Draws = dict[str, np.ndarray]  # by site: (chains, draws, ...)


class Job(NamedTuple):
    likelihood: str  # its name in both experiments/likelihoods.py and numpyro_models.py
    table: Callable[[], tuple[np.ndarray, np.ndarray]]
    has_peer: bool = True


JOBS = {
    "horseshoe, 40 x 200": Job("horseshoe", partial(data.few_signals, 40, 200)),
    "ordinal, 600 x 10": Job("ordinal", partial(data.ratings, 600, 10)),
    "pooled covariances, 178 x 6": Job("pooled_covariances", data.wines),
    "LKJ, one class nearly singular, 178 x 6": Job("correlated", partial(data.wines, True)),
    "LKJ, 300 x 4": Job("correlated", partial(data.gaussian, 300, 4, 3)),
    "LKJ, 1,000,000 x 4": Job("correlated", partial(data.gaussian, 10**6, 4, 3), False),
    "hierarchy, 208 x 60": Job("hierarchical", partial(data.gaussian, 208, 60, 2)),
}


class Run(NamedTuple):
    seconds: float
    seconds_to_predict: float | None = None
    ess: float | None = None  # None if the run was stopped
    r_hat: float | None = None
    means: list[float] | None = None
    deviations: list[float] | None = None

    @property
    def score(self) -> float:
        """For a run that was stopped, the most that it could have reached."""
        return (ENOUGH_ESS if self.ess is None else min(self.ess, ENOUGH_ESS)) / self.seconds

    def __str__(self) -> str:
        if self.ess is None:
            return f"stopped at {self.seconds:.1f} s"
        return f"{self.seconds:.1f} s, {self.ess:,.0f}, {self.r_hat:.3f}"


def with_genclf(job: Job) -> tuple[Run, Draws]:
    import genclf as gc
    from experiments import likelihoods

    X, y = job.table()
    new = X[np.arange(10_000) % len(X)]
    # Repeated rows would flatter the prediction. Ratings have to stay whole numbers.
    if (X % 1).any():
        new = new + 1e-3 * np.random.default_rng(0).normal(size=new.shape)
    model = gc.NaiveBayes(gc.PyroLikelihood(getattr(likelihoods, job.likelihood)), random_state=0)
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    model.predict_proba(new)
    run = Run(fitted - start, time.perf_counter() - fitted)
    posterior = model.to_arviz(draws=10**5).posterior
    return run, {name: each.to_numpy() for name, each in posterior.items() if name != "label_probs"}


def with_numpyro(job: Job, is_tuned: bool, limit: float) -> tuple[Run, Draws]:
    from experiments.benchmarks import numpyro_models

    X, y = job.table()
    signal.setitimer(signal.ITIMER_REAL, limit)  # it ends this process, even inside compiled code
    start = time.perf_counter()
    draws = numpyro_models.sample(getattr(numpyro_models, job.likelihood), X, y, is_tuned)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return Run(time.perf_counter() - start), draws


def measure(name: str, way: str, limit: float) -> Run:
    job = JOBS[name]
    run, draws = with_genclf(job) if way == "genclf" else with_numpyro(job, way == "tuned", limit)
    import arviz as az

    cells = [draws[site].reshape(*draws[site].shape[:2], -1) for site in sorted(draws)]
    moving = [cell for cell in np.moveaxis(np.concatenate(cells, 2), 2, 0) if cell.std() > 1e-12]
    return run._replace(
        ess=float(min(map(az.ess, moving))),
        r_hat=float(max(map(az.rhat, moving))),
        means=[float(cell.mean()) for cell in moving],
        deviations=[float(cell.std()) for cell in moving],
    )


def in_a_new_process(name: str, way: str, limit: float = TIME_LIMIT) -> Run:
    command = [sys.executable, "-W", "ignore", "-m", __spec__.name, json.dumps([name, way, limit])]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode == -signal.SIGALRM:
        return Run(limit)
    done.check_returncode()
    return Run(*json.loads(done.stdout))


def _beside_numpyro(name: str, ours: Run) -> list[str]:
    tuned = in_a_new_process(name, "tuned")
    # After this long, the defaults could not have the better score whatever their ESS.
    default = in_a_new_process(name, "default", min(TIME_LIMIT, ENOUGH_ESS / tuned.score))
    better = default if default.score > tuned.score * (1 + 1e-9) else tuned
    ratio = f"{'over ' * (better.ess is None)}{ours.score / better.score:.1f}x"
    gap = ""
    if finished := [run for run in (tuned, default) if run.ess is not None]:
        surest = max(finished, key=lambda run: run.ess)
        gap = f"{np.max(np.abs(np.subtract(ours.means, surest.means)) / surest.deviations):.2f}"
    return [str(default), str(tuned), ratio, gap]


def main(only: str) -> None:
    header(
        "job",
        "genclf: time, least ESS, worst R-hat",
        "NumPyro's defaults",
        "NumPyro tuned",
        "ratio",
        "gap",
        "seconds to predict 10,000 rows",
    )
    for name, job in JOBS.items():
        if re.search(only, name):
            ours = in_a_new_process(name, "genclf")
            theirs = _beside_numpyro(name, ours) if job.has_peer else [""] * 4
            row(name, ours, *theirs, f"{ours.seconds_to_predict:.2f}")


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
