"""Other shapes, types and interfaces, with default settings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import genclf as gc
from experiments.benchmarks import data, peers
from experiments.benchmarks.harness import Job, run

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
}


def converted(form: str) -> tuple[Any, np.ndarray]:
    X, y = data.gaussian(300_000, 50, 10)
    return FORMS[form](X), y


def sentences() -> tuple[np.ndarray, np.ndarray]:
    X, y = data.documents(20_000, 20_000, 20)
    return np.array(
        [" ".join(f"w{word}" for word in row) for row in X.tolil().rows], dtype=object
    ), y


def in_batches_of_100(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    for start in range(0, len(y), 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100], classes=np.arange(10))
    model.predict(X[:1])  # so that a lazy solve is counted
    return model


def jobs() -> Iterator[Job]:
    def naive(name: str, table: Any, **settings: Any) -> Job:
        return Job(
            f"NaiveBayes, {name}",
            table,
            {"": gc.NaiveBayes()},
            {"sklearn": GaussianNB()},
            **settings,
        )

    def quadratic(name: str, table: Any) -> Job:
        return Job(f"QDA, {name}", table, {"": gc.QDA()}, peers.qda_solvers())

    yield naive("10,000 x 5,000", partial(data.gaussian, 10_000, 5_000, 10))
    yield quadratic("30,000 x 784", partial(data.gaussian, 30_000, 784, 10))
    yield Job(
        "LDA, 30,000 x 784",
        partial(data.gaussian, 30_000, 784, 10),
        {"": gc.LDA()},
        peers.lda_solvers("lsqr"),
    )
    yield naive("50,000 x 20, 1,000 classes", partial(data.gaussian, 50_000, 20, 1000))
    yield quadratic("50,000 x 20, 1,000 classes", partial(data.gaussian, 50_000, 20, 1000))
    yield naive("2,000,000 x 4, 2 classes", partial(data.gaussian, 2_000_000, 4, 2))
    yield naive("10,000 x 20, 3 classes", partial(data.gaussian, 10_000, 20, 3))
    yield quadratic("10,000 x 20, 3 classes", partial(data.gaussian, 10_000, 20, 3))
    for form in FORMS:
        yield naive(f"300,000 x 50, {form}", partial(converted, form))
        yield quadratic(f"300,000 x 50, {form}", partial(converted, form))
    yield naive(
        "partial_fit, 200 x 100 x 50", partial(data.gaussian, 20_000, 50, 10), fit=in_batches_of_100
    )
    yield Job(
        "QDA, 100,000 x 20, 5% missing",
        lambda: data.with_gaps(*data.gaussian(100_000, 20, 5), 0.05),
        {"": gc.QDA()},
        {
            "mean imputation": make_pipeline(
                SimpleImputer(), QuadraticDiscriminantAnalysis(solver="eigen")
            )
        },
    )
    yield Job(
        "Text, 20,000 documents",
        sentences,
        {"": gc.NaiveBayes(gc.Text())},
        {"sklearn": make_pipeline(CountVectorizer(), MultinomialNB())},
    )


def main(only: str) -> None:
    run(jobs(), only)
