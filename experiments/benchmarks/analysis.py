"""Leave-one-out, comparisons, explanations, exports and the command line."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB

import genclf as gc
from experiments.benchmarks import data
from experiments.benchmarks.harness import header, milliseconds, row, seconds

PEERS = {
    gc.NaiveBayes: GaussianNB(),
    gc.LDA: LinearDiscriminantAnalysis(solver="lsqr"),
    gc.QDA: QuadraticDiscriminantAnalysis(solver="eigen"),
}
Call = Callable[[], Any]

SCRIPT = """
import sys, pandas as pd, sklearn.naive_bayes as nb
table = pd.read_csv(sys.argv[1], engine="pyarrow")
X, y = table.drop(columns="label"), table["label"]
model = nb.GaussianNB().fit(X, y)
if sys.argv[2:]:
    pd.DataFrame(model.predict_proba(X)).to_csv(sys.argv[2])
"""


def python(*arguments: Any) -> Call:
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def jobs(folder: Path) -> Iterator[tuple[str, Call, str, Call | None]]:
    X, y = data.gaussian(100_000, 20, 3)
    few = X[:2000], y[:2000]
    for model, peer in PEERS.items():
        for inference in ("exact", "map"):
            fitted = model(inference=inference).fit(X, y)
            name = f"loo, {model.__name__} {inference}, 100,000 x 20"
            yield (
                name,
                partial(gc.loo, fitted, X, y),
                "our fit and predict",
                lambda m=fitted: m.fit(X, y).predict_proba(X),
            )
        refits = partial(cross_val_predict, peer, *few, cv=LeaveOneOut(), method="predict_proba")
        yield (
            f"fit and loo, {model.__name__}, 2,000 x 20",
            lambda m=model: gc.loo(m().fit(*few), *few),
            "LeaveOneOut",
            refits,
        )

    def cross_validated() -> None:
        for peer in PEERS.values():
            cross_validate(peer, X, y, scoring=["neg_log_loss", "accuracy"])

    models = {model.__name__: model() for model in PEERS}
    yield (
        "compare, three models, 100,000 x 20",
        lambda: gc.compare(models, X, y),
        "cross_validate",
        cross_validated,
    )
    for model in (gc.NaiveBayes, gc.QDA):
        fitted, small = model().fit(X, y), model().fit(X[:10_000], y[:10_000])
        yield f"explain, {model.__name__}, 100,000 x 20", partial(fitted.explain, X), "", None
        yield (
            f"predict_interval, {model.__name__}, 10,000 x 20",
            partial(fitted.predict_interval, X[:10_000]),
            "",
            None,
        )
        yield (
            f"to_arviz, {model.__name__}, 10,000 x 20",
            partial(small.to_arviz, X[:10_000], y[:10_000]),
            "",
            None,
        )

    table, model_file, out = folder / "table.csv", folder / "model.genclf", folder / "out.csv"
    X, y = data.gaussian(1_000_000, 20, 3)
    pl.DataFrame(X.round(5)).with_columns(label=y).write_csv(table)
    command = partial(python, "-m", "genclf.cli")
    fit = command("fit", table, "--target", "label", "--model", "nb", "--out", model_file)
    yield "command line --help", command("--help"), "", None
    yield "command line fit, 1,000,000 x 20 CSV", fit, "pandas script", python("-c", SCRIPT, table)
    yield (
        "command line predict, the same",
        command("predict", model_file, table, "--out", out),
        "pandas script",
        python("-c", SCRIPT, table, out),
    )


def main(only: str) -> None:
    header("job", "ms", "beside", "its ms", "its time over ours")
    with tempfile.TemporaryDirectory() as folder:
        for name, call, peer, peer_call in jobs(Path(folder)):
            if only in name:
                ours, theirs = seconds(call), peer_call and seconds(peer_call)
                row(
                    name,
                    milliseconds(ours),
                    peer,
                    *((milliseconds(theirs), f"{theirs / ours:.2f}x") if theirs else ("", "")),
                )
