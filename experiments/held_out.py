"""The two training sizes at which the default priors are scored."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import log_loss

SMALL, LARGE = "10 a class", "75%"
MOST_ROWS = 1000  # to train on, and to test on


def split(y: np.ndarray, size: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Stratified training rows, and some of the others to test on."""
    order = np.random.default_rng(seed).permutation(len(y))
    groups = [order[y[order] == label] for label in np.unique(y)]
    share = min(0.75, MOST_ROWS / len(y))
    # A class too small to give ten rows keeps a quarter of its rows for testing.
    counts = [min(10, 0.75 * len(rows)) if size == SMALL else share * len(rows) for rows in groups]
    train = np.concatenate([rows[: int(n)] for rows, n in zip(groups, counts, strict=True)])
    return train, order[~np.isin(order, train)][:MOST_ROWS]


def scores(
    models: dict[Any, Any], X: pd.DataFrame, labels: pd.Series, n_splits: tuple[int, int]
) -> pd.DataFrame:
    """Each model's held-out error (%) and log loss, on so many splits of each size."""
    y, records = labels.to_numpy(str), []
    for size, count in zip((SMALL, LARGE), n_splits, strict=True):
        for seed in range(count):
            train, test = split(y, size, seed)
            for method, model in models.items():
                # The peers warn of collinear columns, which few rows always make.
                with warnings.catch_warnings(action="ignore"):
                    try:
                        fitted = clone(model).fit(X.iloc[train], y[train])
                    except np.linalg.LinAlgError:  # scikit-learn's QDA refuses some small samples
                        if method != "peer":
                            raise
                        continue
                    proba = fitted.predict_proba(X.iloc[test])
                    loss = log_loss(y[test], proba, labels=fitted.classes_)
                error = 100 * np.mean(fitted.classes_[proba.argmax(1)] != y[test])
                records.append((size, seed, method, error, loss))
    return pd.DataFrame(records, columns=["size", "seed", "method", "error", "loss"])
