"""The default priors of tables and of word counts, on few rows and on many."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import genclf as gc
from experiments.datasets import available
from experiments.held_out import scores
from experiments.running import in_parallel, show

HALVES = {
    "choosing": ["adult_discrete", "breast_cancer", "lenses", "promoters"],
    "reporting": ["lymphography", "mushroom", "sick", "voting"],
}


def concentrations(X: pd.DataFrame, y: pd.Series, n_splits: int) -> pd.DataFrame:
    models = {value: gc.NaiveBayes(gc.Categorical(value)) for value in (1.0, 2.0, 4.0)}
    return scores(models, X.select_dtypes(exclude="number"), y, (n_splits, n_splits))


def tables(n_splits: int) -> None:
    for half, names in HALVES.items():
        if jobs := [(X, y, n_splits) for _, X, y in available(names)]:
            results = in_parallel(concentrations, jobs).rename(columns={"method": "concentration"})
            means = results.pivot_table(["error", "loss"], "size", "concentration")
            show(f"Categorical: mean error (%) and log loss over the {half} half", means)


def counts(n_splits: int) -> None:
    words = make_column_transformer((CountVectorizer(), "text"))
    models = {
        "bayes": gc.NaiveBayes(gc.Text()),
        "map": gc.NaiveBayes(gc.Text(), inference="map"),
        "peer": make_pipeline(words, MultinomialNB()),
    }
    for _, X, y in available(["sms_spam"]):
        results = scores(models, X[1::2], y[1::2], (n_splits, n_splits))  # chosen on the even rows
        means = results.pivot_table(["error", "loss"], "size", "method")
        show("Text: error (%) and log loss on the odd rows of sms_spam", means)


def main(quick: bool = False) -> None:
    tables(n_splits=2 if quick else 10)
    counts(n_splits=3 if quick else 20)
