"""The default priors of tables and of word counts, on few rows, on many, and with a rare class."""

import warnings
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import genclf as gc
from experiments.datasets import available
from experiments.held_out import LARGE, SMALL, split
from experiments.running import in_parallel, show

HALVES = {
    "choosing": ["adult_discrete", "breast_cancer", "lenses", "promoters"],
    "reporting": ["lymphography", "mushroom", "sick", "voting"],
}
RARE = "rare class"
ALPHAS = (1.0, 0.1)


def scores(models: dict[str, Any], X: Any, labels: pd.Series, n_splits: int) -> pd.DataFrame:
    """Held-out error (%), log loss, and recall (%) of the smallest class with 20 rows or more.

    RARE is LARGE with that class cut to one training row in 40. The test rows stay as they are.
    """
    y, sizes, records = labels.to_numpy(str), labels.value_counts(), []
    small = str(sizes[sizes >= min(20, sizes.max())].idxmin())
    for size in (SMALL, LARGE, RARE):
        for seed in range(n_splits):
            train, test = split(y, SMALL if size == SMALL else LARGE, seed)
            if size == RARE:
                is_small = y[train] == small
                train = train[~is_small | (is_small.cumsum() <= max(len(train) // 40, 3))]
            for method, model in models.items():
                with warnings.catch_warnings(action="ignore", category=gc.UnseenCategoryWarning):
                    fitted = clone(model).fit(X.iloc[train], y[train])
                    proba = fitted.predict_proba(X.iloc[test])
                right = fitted.classes_[proba.argmax(1)] == y[test]
                loss = log_loss(y[test], proba, labels=fitted.classes_)
                recall = 100 * right[y[test] == small].mean()
                records.append((size, method, 100 - 100 * right.mean(), loss, recall))
    return pd.DataFrame(records, columns=["size", "method", "error", "loss", "recall"])


def means(results: pd.DataFrame) -> pd.DataFrame:
    return results.groupby(["size", "method"], sort=False).mean()


def of_table(X: pd.DataFrame, y: pd.Series, n_splits: int) -> pd.DataFrame:
    """A missing cell is one more level, since scikit-learn has no other way to take it."""
    codes = X.select_dtypes(exclude="number").apply(lambda cells: pd.factorize(cells.fillna(""))[0])
    n_levels = codes.max().to_numpy() + 1
    models = {
        "default": gc.NaiveBayes(gc.Categorical()),
        "concentration 2": gc.NaiveBayes(gc.Categorical(2.0)),
    }
    for alpha in ALPHAS:
        models[f"CategoricalNB {alpha:g}"] = CategoricalNB(alpha=alpha, min_categories=n_levels)
    return scores(models, codes, y, n_splits)


def tables(n_splits: int) -> None:
    for half, names in HALVES.items():
        if jobs := [(X, y, n_splits) for _, X, y in available(names)]:
            show(f"Categorical: means over the {half} half", means(in_parallel(of_table, jobs)))


def counts(n_splits: int) -> None:
    def after(vectoriser: Any, model: Any) -> Any:
        return make_pipeline(make_column_transformer((vectoriser, "text")), model)

    words, hashed = CountVectorizer(), HashingVectorizer(alternate_sign=False, norm=None)
    models = {
        "Text": gc.NaiveBayes(gc.Text()),
        "Text, MAP": gc.NaiveBayes(gc.Text(), inference="map"),
        "Multinomial, hashed": after(hashed, gc.NaiveBayes()),
        **{f"MultinomialNB {each:g}": after(words, MultinomialNB(alpha=each)) for each in ALPHAS},
        "Text, presence": gc.NaiveBayes(gc.Text(presence=True)),
        **{f"BernoulliNB {each:g}": after(words, BernoulliNB(alpha=each)) for each in ALPHAS},
    }
    for _, X, y in available(["sms_spam"]):
        results = scores(models, X[1::2], y[1::2], n_splits)  # chosen on the even rows
        show("Words: means over the odd rows of sms_spam", means(results))


def main(quick: bool = False) -> None:
    tables(n_splits=2 if quick else 10)
    counts(n_splits=2 if quick else 10)
