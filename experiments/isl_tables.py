"""The Default and Smarket tables of ISL, and the vowel table of ESL."""

import numpy as np
import pandas as pd

import genclf as gc

LAGS = ["Lag1", "Lag2"]


def stretched(X: pd.DataFrame, y: pd.Series, pooled: bool) -> pd.DataFrame:
    """Rows whose maximum-likelihood variances are X's unbiased ones, which R's fits use."""
    numbers = X.select_dtypes("number")
    means, n = numbers.groupby(y).transform("mean"), y.groupby(y).transform("size")
    ratio = len(y) / (len(y) - y.nunique()) if pooled else n / (n - 1)
    return X.assign(**(means + (numbers - means).mul(np.sqrt(ratio), axis=0)))


def confusion(model, X: pd.DataFrame, y: pd.Series, threshold: float = 0.5) -> str:
    """True negatives / false negatives / false positives / true positives."""
    predicted = model.predict_proba(X)[:, 1] > threshold
    cells = np.bincount(2 * predicted + (y == model.classes_[1]), minlength=4)
    return " / ".join(map(str, cells))


def _both_divisors(kind, train: tuple, test: tuple, threshold: float = 0.5) -> list[str]:
    X, y = train
    return [
        confusion(kind(inference="mle").fit(rows, y), *test, threshold)
        for rows in (X, stretched(X, y, pooled=kind is gc.LDA))
    ]


def _table(rows: dict[str, list[str]]) -> pd.DataFrame:
    columns = ["published", "ours", "ours, unbiased variance"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)


def default(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    X = X[["balance", "student"]]
    inputs = {gc.LDA: X.assign(student=(X["student"] == "Yes") * 1.0), gc.NaiveBayes: X}
    published = {
        (gc.LDA, 0.5): "9644 / 252 / 23 / 81",
        (gc.LDA, 0.2): "9432 / 138 / 235 / 195",
        (gc.NaiveBayes, 0.5): "9621 / 244 / 46 / 89",
        (gc.NaiveBayes, 0.2): "9339 / 130 / 328 / 203",
    }
    rows = {}
    for (kind, threshold), counts in published.items():
        data = inputs[kind], y
        rows[f"{kind.__name__}, {threshold}"] = [
            counts,
            *_both_divisors(kind, data, data, threshold),
        ]
    return _table(rows)


def smarket(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    early, every = X["Year"] < 2005, X["Year"].notna()
    six = [*LAGS, "Lag3", "Lag4", "Lag5", "Volume"]
    rows = {}
    for name, counts, columns, train, test in (
        ("logistic, 6 features, all years", "145 / 141 / 457 / 507", six, every, every),
        ("logistic, 6 features", "77 / 97 / 34 / 44", six, early, ~early),
        ("logistic", "35 / 35 / 76 / 106", LAGS, early, ~early),
    ):
        model = gc.LogisticRegression(alpha=0).fit(X.loc[train, columns], y[train])
        rows[name] = [counts, confusion(model, X.loc[test, columns], y[test]), ""]
    train, test = ((X.loc[part, LAGS], y[part]) for part in (early, ~early))
    for kind, counts in (
        (gc.LDA, "35 / 35 / 76 / 106"),
        (gc.QDA, "30 / 20 / 81 / 121"),
        (gc.NaiveBayes, "29 / 20 / 82 / 121"),
    ):
        rows[kind.__name__] = [counts, *_both_divisors(kind, train, test)]
    return _table(rows)


def vowel(train: tuple, test: tuple) -> pd.DataFrame:
    indicators = pd.get_dummies(train[1], dtype=float)
    slopes = np.linalg.lstsq(train[0].assign(one=1), indicators)[0]

    def regression(X: pd.DataFrame) -> pd.Index:
        return indicators.columns[(X.assign(one=1).to_numpy() @ slopes).argmax(axis=1)]

    rows = {}
    for name, published, predict in (
        ("linear regression", "0.48, 0.67", regression),
        ("LDA", "0.32, 0.56", gc.LDA(inference="mle").fit(*train).predict),
        ("QDA", "0.01, 0.53", gc.QDA(inference="mle").fit(*train).predict),
        ("logistic", "0.22, 0.51", gc.LogisticRegression(alpha=0).fit(*train).predict),
    ):
        wrong = [predict(X) != y for X, y in (train, test)]
        rates = ", ".join(f"{each.mean():.2f}" for each in wrong)
        rows[name] = [published, rates, ", ".join(str(each.sum()) for each in wrong)]
    return pd.DataFrame.from_dict(rows, "index", columns=["published", "ours", "our errors"])
