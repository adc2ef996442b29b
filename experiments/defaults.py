"""The default Gaussian priors against scikit-learn, untuned and tuned.

`python -m experiments.defaults NAME...` scores any tables of GENCLF_REFERENCE_DIR/data alike.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import genclf as gc
from experiments.datasets import available
from experiments.held_out import LARGE, SMALL, scores
from experiments.running import in_parallel, show

# The halves were fixed before any result. Never change a prior on the reporting half's evidence.
CHOOSING = "adult_continuous boston crabs ionosphere iris optdigits_23 pima smarket vowel_train"
REPORTING = "default digits liver optdigits_01 penguins sick sonar wdbc wine"
SPLITS, TUNED_SPLITS = (200, 20), (20, 10)  # of each size
LOSS_TARGET, MEAN_GAP_TARGET, WORST_GAP_TARGET = {SMALL: 0.5, LARGE: 1.0}, 0.5, 4.0
SHRINKAGES = {"shrinkage": [1e-4, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0]}


def tuned(peer: Any, grid: dict[str, Any]) -> Pipeline:
    search = GridSearchCV(peer, grid, scoring="neg_log_loss", cv=5)
    return make_pipeline(StandardScaler(), search)


# tol=0, or QDA refuses columns in small units.
QDA_PEER = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto", tol=0)
PEERS = {
    gc.NaiveBayes: (GaussianNB(), tuned(GaussianNB(), {"var_smoothing": np.logspace(-5, 1, 7)})),
    gc.LDA: (
        LinearDiscriminantAnalysis(),
        tuned(LinearDiscriminantAnalysis(solver="lsqr"), SHRINKAGES),
    ),
    gc.QDA: (QDA_PEER, tuned(QDA_PEER, SHRINKAGES)),
}


def table_scores(
    name: str, X: pd.DataFrame, y: pd.Series, models: dict[str, Any], kind: type, n_splits: tuple
) -> pd.DataFrame:
    X = X.select_dtypes("number").dropna()  # all that the peers can read
    return scores(models, X, y[X.index], n_splits).assign(model=kind.__name__, table=name)


def against(results: pd.DataFrame, ours: str, peer: str) -> pd.DataFrame:
    """Each table's log loss ratio and error gap, on the splits that both methods were run on."""
    paired = results.pivot(index=["model", "size", "table", "seed"], columns="method")
    paired, keys = paired[paired["loss", peer].notna()], ["model", "size", "table"]
    loss = paired["loss"].groupby(keys).mean()
    gaps = (paired["error", ours] - paired["error", peer]).groupby(keys)
    return pd.DataFrame({"ratio": loss[ours] / loss[peer], "gap": gaps.mean(), "se": gaps.sem()})


def summarise(tables: pd.DataFrame) -> pd.DataFrame:
    groups = tables.groupby(["model", "size"])
    columns = {
        "log loss ratio": groups["ratio"].agg(lambda ratio: np.exp(np.log(ratio).mean())),
        "mean error gap": groups["gap"].mean(),
        "worst gap": groups["gap"].max(),
        "its se": groups["gap"].idxmax().map(tables["se"].get),
        "on": groups["gap"].idxmax().str[-1],
    }
    return pd.DataFrame(columns)


def with_targets(summary: pd.DataFrame) -> pd.DataFrame:
    target = summary.index.get_level_values("size").map(LOSS_TARGET)
    met = (
        (summary["log loss ratio"] <= target)
        & (summary["mean error gap"] <= MEAN_GAP_TARGET)
        & (summary["worst gap"] <= WORST_GAP_TARGET)
    )
    targets = [f"{ratio} / {MEAN_GAP_TARGET} / {WORST_GAP_TARGET}" for ratio in target]
    return summary.assign(targets=targets, met=met.map({True: "yes", False: "NO"}))


def study(
    title: str, names: Sequence[str], n_splits: tuple = SPLITS, tuned_splits: tuple | None = None
) -> None:
    jobs = []
    for table in available(names):
        for kind, (peer, tuned_peer) in PEERS.items():
            untuned = {"bayes": kind(), "map": kind(inference="map"), "peer": peer}
            jobs.append((*table, untuned, kind, n_splits))
            if tuned_splits:
                jobs.append((*table, {"tuned": tuned_peer}, kind, tuned_splits))
    if not jobs:
        return
    results = in_parallel(table_scores, jobs)
    tables = against(results, "bayes", "peer")
    show(f"Each of {title}", tables.unstack("model"), 2)
    show(f"Against the default peers, {title}", with_targets(summarise(tables)), 2)
    show(f"MAP against them, {title}", summarise(against(results, "map", "peer")), 2)
    if tuned_splits:
        show(f"Against the tuned peers, {title}", summarise(against(results, "bayes", "tuned")), 2)


def main(quick: bool = False) -> None:
    if quick:
        study("the reporting tables", REPORTING.split(), (20, 3), tuned_splits=(1, 1))
    else:
        study("the choosing tables", CHOOSING.split())
        study("the reporting tables", REPORTING.split(), tuned_splits=TUNED_SPLITS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="CSV files, less .csv, with a column named label")
    study("the named tables", parser.parse_args().names)
