"""How much a data-scaled prior would flatter leave-one-out if it were held fixed."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import genclf as gc
from experiments.running import in_parallel, show
from genclf.analysis import subtraction

MODELS = (gc.NaiveBayes, gc.LDA, gc.QDA)
SHAPES = [(30, 100), (100, 100), (300, 100), (300, 25)]
NO_REBUILDS = {"_MOST_REBUILDS": 0, "_SMALL_CLASS": 0, "_ROWS_PER_FEATURE": 0, "_SWAY": np.inf}


def log_losses(kind: type, n_rows: int, width: int, seed: int) -> pd.DataFrame:
    X, y = np.random.default_rng(seed).normal(size=(n_rows, width)), np.arange(n_rows) % 2
    model = kind().fit(X, y)
    refits = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="predict_log_proba")
    # No setting holds the prior fixed, so this one experiment reaches inside.
    with patch.multiple(subtraction, **NO_REBUILDS):
        held = gc.loo(model, X, y).log_loss
    scores = {
        "refits": -refits[np.arange(n_rows), y].mean(),
        "prior held fixed": held,
        "loo": gc.loo(model, X, y).log_loss,
    }
    return pd.DataFrame([{"rows": n_rows, "features": width, "model": kind.__name__, **scores}])


def main(quick: bool = False) -> None:
    shapes, seeds = (SHAPES[::2], range(1)) if quick else (SHAPES, range(5))
    jobs = [(kind, *shape, seed) for shape in shapes for kind in MODELS for seed in seeds]
    groups = in_parallel(log_losses, jobs).groupby(["rows", "features", "model"], sort=False)
    show("Log loss on pure noise", groups.mean())
