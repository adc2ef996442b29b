"""The default priors against scikit-learn, untuned and tuned: python -m experiments.defaults."""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

import genclf as gc
from experiments.datasets import available

# The halves were fixed before any result. Change the priors on the choosing half's evidence only.
NUMERIC = {
    "choosing": (
        "adult_continuous boston crabs ionosphere iris optdigits_23 pima smarket vowel_train"
    ),
    "reporting": "default digits liver optdigits_01 penguins sick sonar wdbc wine",
}
DISCRETE = {
    "choosing": "adult_discrete breast_cancer lenses promoters",
    "reporting": "lymphography mushroom sick voting",
}
SMALL, LARGE = "10 a class", "75%"
LOSS_TARGET, MEAN_GAP_TARGET, WORST_GAP_TARGET = {SMALL: 0.5, LARGE: 1.0}, 0.5, 4.0
SHRINKAGES = {"shrinkage": [1e-4, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0]}


def tuned(peer, grid):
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


def split(y, size, seed):
    """Training rows, stratified, and at most 1,000 of the other rows to test on."""
    order = np.random.default_rng(seed).permutation(len(y))
    groups = [order[y[order] == label] for label in np.unique(y)]
    share = min(0.75, 1000 / len(y))
    # A class too small to give ten rows keeps a quarter of its rows for testing.
    counts = [min(10, 0.75 * len(rows)) if size == SMALL else share * len(rows) for rows in groups]
    train = np.concatenate([rows[: int(n)] for rows, n in zip(groups, counts, strict=True)])
    return train, order[~np.isin(order, train)][:1000]


def scores(models, X, y, seeds):
    """Yield the held-out error (%) and log loss of each model, for `seeds` splits by size."""
    X, y = pd.DataFrame(X), np.asarray(y)
    for size, repeats in zip((SMALL, LARGE), seeds, strict=True):
        for seed in range(repeats):
            train, test = split(y, size, seed)
            for method, model in models.items():
                fitted = clone(model).fit(X.iloc[train], y[train])
                proba = fitted.predict_proba(X.iloc[test])
                error = 100 * np.mean(fitted.classes_[proba.argmax(1)] != y[test])
                loss = log_loss(y[test], proba, labels=fitted.classes_)
                yield {"size": size, "seed": seed, "method": method, "error": error, "loss": loss}


def against(results, ours, peer):
    """Each table's log loss ratio and error gap, on the splits that both methods were run on."""
    paired = results.pivot(index=["model", "size", "table", "seed"], columns="method")
    paired, keys = paired[paired["loss", peer].notna()], ["model", "size", "table"]
    loss = paired["loss"].groupby(keys).mean()
    gaps = (paired["error", ours] - paired["error", peer]).groupby(keys)
    return pd.DataFrame({"ratio": loss[ours] / loss[peer], "gap": gaps.mean(), "se": gaps.sem()})


def summarise(tables):
    groups = tables.groupby(["model", "size"])
    columns = {
        "log loss ratio": groups["ratio"].agg(lambda ratio: np.exp(np.log(ratio).mean())),
        "mean error gap": groups["gap"].mean(),
        "worst gap": groups["gap"].max(),
        "its se": groups["gap"].idxmax().map(tables["se"].get),
        "on": groups["gap"].idxmax().str[-1],
    }
    return pd.DataFrame(columns)


def with_targets(summary):
    target = summary.index.get_level_values("size").map(LOSS_TARGET)
    met = (
        (summary["log loss ratio"] <= target)
        & (summary["mean error gap"] <= MEAN_GAP_TARGET)
        & (summary["worst gap"] <= WORST_GAP_TARGET)
    )
    targets = [f"{ratio} / {MEAN_GAP_TARGET} / {WORST_GAP_TARGET}" for ratio in target]
    return summary.assign(targets=targets, met=met.map({True: "yes", False: "NO"}))


def show(title, table, digits=2):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def gaussians(title, names, seeds, tuned_seeds=(0, 0)):
    rows = []
    for name, X, y in available(names.split()):
        X = X.select_dtypes("number").dropna()  # all that the peers can read
        for model, (peer, tuned_peer) in PEERS.items():
            untuned = {"bayes": model(), "map": model(inference="map"), "peer": peer}
            for models, repeats in ((untuned, seeds), ({"tuned": tuned_peer}, tuned_seeds)):
                for row in scores(models, X, y[X.index], repeats):
                    rows.append({"model": model.__name__, "table": name, **row})
    if not rows:
        return
    results = pd.DataFrame(rows)
    tables = against(results, "bayes", "peer")
    show(f"Each table of {title}", tables.unstack("model"))
    if names not in NUMERIC.values():  # the targets are for a whole half
        return
    show(f"Against the default peers, {title}", with_targets(summarise(tables)))
    show(f"MAP against them, {title}", summarise(against(results, "map", "peer")))
    if any(tuned_seeds):
        show(f"Against the tuned peers, {title}", summarise(against(results, "bayes", "tuned")))


def tables(seeds):
    models = {c: gc.NaiveBayes(gc.Categorical(concentration=c)) for c in (1.0, 2.0, 4.0)}
    rows = [
        {"half": half, "table": name, **row}
        for half, names in DISCRETE.items()
        for name, X, y in available(names.split())
        for row in scores(models, X.select_dtypes(exclude="number"), y, seeds)
    ]
    if rows:
        results = pd.DataFrame(rows).rename(columns={"method": "concentration"})
        means = results.pivot_table(["error", "loss"], ["half", "size"], "concentration")
        show("Categorical: mean error (%) and log loss over the tables", means, digits=3)


def counts(seeds):
    words = [("words", gc.Text(), ["text"])]
    column = FunctionTransformer(lambda X: X["text"])
    models = {
        "bayes": gc.GenerativeClassifier(words),
        "map": gc.GenerativeClassifier(words, inference="map"),
        "peer": make_pipeline(column, CountVectorizer(), MultinomialNB()),
    }
    for _, X, y in available(["sms_spam"]):
        # The prior was chosen on the even rows.
        results = pd.DataFrame(scores(models, X[1::2], y[1::2], seeds))
        means = results.pivot_table(["error", "loss"], "size", "method")
        show("Text, odd rows of sms_spam (target: no worse than the peer)", means, digits=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few splits, and no tuned peers")
    parser.add_argument("--table", help="only this table, with 1,000 splits of 10 rows a class")
    arguments = parser.parse_args()
    quick = arguments.quick
    # Small training sets make collinear columns and unseen categories; both are expected here.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if arguments.table:
            gaussians(arguments.table, arguments.table, seeds=(1000, 0))
            return
        if quick:
            gaussians("the reporting half", NUMERIC["reporting"], seeds=(8, 3))
        else:
            gaussians("the choosing half", NUMERIC["choosing"], seeds=(60, 20))
            gaussians(
                "the reporting half", NUMERIC["reporting"], seeds=(60, 20), tuned_seeds=(10, 5)
            )
        tables(seeds=(2, 2) if quick else (10, 10))
        counts(seeds=(3, 3) if quick else (20, 20))


if __name__ == "__main__":
    main()
