"""Time our fit and predict_proba beside the fastest peer's, and check that the answers agree."""

import re
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass
class Job:
    name: str
    data: Callable[[], tuple[Any, Any]]
    ours: dict[str, Any]  # by variant
    peers: dict[str, Any]
    same: Any = None  # our model that is the same estimator as the first peer
    tolerance: float = 1e-6
    targets: dict[str, str] = field(default_factory=dict)  # by variant
    predict_rows: slice = field(default_factory=lambda: slice(None))
    fit: Callable[[Any, Any, Any], Any] = lambda model, X, y: model.fit(X, y)


def seconds(call: Callable[[], Any], budget: float = 1.5) -> float:
    """The best of as many calls as fit the budget: at least two, unless one is very slow."""
    times: list[float] = []
    while sum(times) < budget or (len(times) < 2 and sum(times) < 4 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def extra_megabytes(call: Callable[[], Any]) -> float:
    """Peak memory that Python and NumPy allocate in a call, less the array that it returns."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - getattr(result, "nbytes", 0)) / 1e6


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def milliseconds(duration: float) -> str:
    return f"{duration * 1e3:,.0f}" if duration >= 0.1 else f"{duration * 1e3:.3g}"


def _one_read(X: Any) -> float:
    cells = X.data if sparse.issparse(X) else X
    if not isinstance(cells, np.ndarray):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.to_numpy())
        cells = frame.select_dtypes("number").to_numpy()
    return seconds(cells.ravel(order="K").max, 0.2)


def _time(job: Job, model: Any, X: Any, y: Any) -> tuple[float, float]:
    new = X if job.predict_rows == slice(None) else X[job.predict_rows]
    return seconds(lambda: job.fit(model, X, y)), seconds(lambda: model.predict_proba(new))


def _run(job: Job) -> None:
    X, y = job.data()
    with warnings.catch_warnings(action="ignore"):
        peers = {name: _time(job, model, X, y) for name, model in job.peers.items()}
    agreement, sample = "", X[:2000]
    if job.same is not None:
        expected = next(iter(job.peers.values())).predict_proba(sample)
        gap = np.abs(job.fit(job.same, X, y).predict_proba(sample) - expected).max()
        if not gap <= job.tolerance:
            raise AssertionError(f"{job.name}: the probabilities differ by {gap:.2g}")
        agreement = f"{gap:.0e}"
    floor = milliseconds(_one_read(X))
    for variant, model in job.ours.items():
        cells = []
        for step, ours in enumerate(_time(job, model, X, y)):
            name = min(peers, key=lambda name: peers[name][step])
            theirs = peers[name][step]
            cells += [
                f"{milliseconds(ours)} / {milliseconds(theirs)} ({name})",
                f"{theirs / ours:.1f}x",
            ]
        memory = max(
            extra_megabytes(lambda m=model: job.fit(m, X, y)),
            extra_megabytes(lambda m=model: m.predict_proba(X)),
        )
        title = f"{job.name}, {variant}" if variant else job.name
        row(title, *cells, job.targets.get(variant, ""), floor, f"{memory:.0f}", agreement)


def run(jobs: Iterable[Job], only: str) -> None:
    header(
        "job",
        "fit ms, ours / peer",
        "ratio",
        "predict_proba ms",
        "ratio",
        "targets",
        "one read ms",
        "extra MB",
        "gap",
    )
    for job in jobs:
        if re.search(only, job.name):
            _run(job)
