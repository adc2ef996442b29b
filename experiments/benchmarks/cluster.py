"""Fifty million rows on a local Dask cluster whose workers have 2 GB each."""

import logging
import pickle
import time

import dask.array as da
import numpy as np
from distributed import Client, KilledWorker, LocalCluster, wait

import genclf as gc
from experiments.benchmarks.harness import header, row

N_ROWS, WIDTH, N_CLASSES, PARTITION = 50_000_000, 20, 5, 500_000
PEER_SECONDS = 90


def lazy_table() -> tuple[da.Array, da.Array]:
    rng = da.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=N_ROWS, chunks=PARTITION)
    return rng.random((N_ROWS, WIDTH), chunks=(PARTITION, WIDTH)) + y[:, None] / 10, y


def main(only: str) -> None:
    from dask_ml.naive_bayes import GaussianNB

    X, y = lazy_table()

    def peer_fit() -> GaussianNB:
        model = GaussianNB(classes=np.arange(N_CLASSES)).fit(X, y)
        futures = client.compute([model.theta_, model.sigma_, model.class_prior_])
        wait(futures, timeout=PEER_SECONDS)
        model.theta_, model.sigma_, model.class_prior_ = client.gather(futures)
        return model

    fits = {
        "NaiveBayes": lambda: gc.NaiveBayes().fit(X, y),
        "QDA": lambda: gc.QDA().fit(X, y),
        "dask-ml GaussianNB": peer_fit,
    }
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "2GB",
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **settings) as local,
        Client(local) as client,
    ):
        client.run(lambda: gc.NaiveBayes and None)  # imports are not timed
        start = time.perf_counter()
        X.sum().compute()
        print(f"Making and summing the rows alone takes {time.perf_counter() - start:.1f} s.\n")
        header("model", "fit s", "predict_proba s", "bytes sent a partition")
        for name, fit in fits.items():
            if only in name:
                start = time.perf_counter()
                try:
                    model = fit()
                except (TimeoutError, KilledWorker) as error:
                    row(
                        name,
                        f"{type(error).__name__} after {time.perf_counter() - start:.0f}",
                        "",
                        "",
                    )
                    continue
                middle = time.perf_counter()
                model.predict_proba(X).max(axis=1).mean().compute()
                sent = (
                    f"{len(pickle.dumps(model._learned.summary)):,}" if "dask" not in name else ""
                )
                row(name, f"{middle - start:.1f}", f"{time.perf_counter() - middle:.1f}", sent)
