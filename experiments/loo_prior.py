"""How much a data-scaled prior would flatter leave-one-out if it were held fixed."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import genclf as gc
from genclf.analysis import leave_one_out_blocks


def log_losses(model: gc.NaiveBayes, X: np.ndarray, y: np.ndarray) -> list[float]:
    refits = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="predict_log_proba")
    # No setting holds the prior fixed, so this one experiment reaches inside.
    with patch.multiple(leave_one_out_blocks, _FEW_ROWS=0, _ROWS_PER_FEATURE=0):
        held = gc.loo(model.fit(X, y), X, y).log_loss
    return [-refits[np.arange(len(y)), y].mean(), held, gc.loo(model, X, y).log_loss]


def main(quick: bool = False) -> None:
    table = []
    for n_rows, width in (
        [(30, 100), (300, 100)] if quick else [(30, 100), (100, 100), (300, 100), (300, 25)]
    ):
        y = np.arange(n_rows) % 2
        tables = np.random.default_rng(0).normal(size=(1 if quick else 5, n_rows, width))
        for model in (gc.NaiveBayes, gc.LDA, gc.QDA):
            losses = np.mean([log_losses(model(), X, y) for X in tables], axis=0)
            table.append((model.__name__, n_rows, width, *losses))
    columns = ["model", "rows", "features", "refits", "prior held fixed", "loo"]
    print(
        "Log loss on pure noise\n"
        + pd.DataFrame(table, columns=columns).round(3).to_string(index=False)
    )


if __name__ == "__main__":
    main()
