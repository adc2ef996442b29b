"""The tasks, splits and methods of Ng and Jordan (2001), and the methods that we add."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

import genclf as gc
from experiments import separators

CONTINUOUS = {
    "pima": range(2, 60, 3),
    "adult_continuous": range(2, 31),
    "boston": range(2, 60, 3),
    "optdigits_01": range(2, 155, 8),
    "optdigits_23": range(2, 155, 8),
    "ionosphere": range(2, 98, 5),
    "liver": range(2, 60, 3),
    "sonar": range(2, 103, 5),
}
DISCRETE = {
    "adult_discrete": range(2, 383, 20),
    "promoters": range(2, 98, 5),
    "lymphography": range(2, 136, 7),
    "breast_cancer": range(2, 269, 14),
    "lenses": range(2, 24),
    "sick": range(2, 117, 6),
    "voting": range(2, 71, 2),
}
SIZES = CONTINUOUS | DISCRETE
TEST_ROWS = 200
EPSILON = 1e-9  # added to each variance; the paper does not give its own

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Task:
    name: str
    X: np.ndarray  # numbers scaled to [0, 1], or category codes with one for a missing cell
    y: np.ndarray  # 0 or 1
    terms: np.ndarray  # logistic regression's inputs: the numbers, or the codes one-hot

    @classmethod
    def of(cls, name: str, X: pd.DataFrame, y: pd.Series) -> Self:
        if name == "lymphography":
            common = y.isin(y.value_counts().index[:2])
            X, y = X[common], y[common]
        # Of the three classes in lenses, the commonest is no lenses.
        labels = (y != y.mode()[0]).to_numpy(int)
        if name in CONTINUOUS:
            X = X.astype(float)
            scaled = np.ascontiguousarray(((X - X.min()) / (X.max() - X.min())).fillna(0))
            return cls(name, scaled, labels, scaled)
        columns = X.select_dtypes(exclude="number").items()
        codes = [pd.factorize(column, use_na_sentinel=False)[0] for _, column in columns]
        one_hot = np.hstack([np.eye(column.max() + 1)[column] for column in codes])
        return cls(name, np.column_stack(codes), labels, one_hot)

    @cached_property
    def every_level(self) -> np.ndarray:
        """A few rows that between them hold each category of each column."""
        highest = self.X.max(axis=0)
        return np.minimum.outer(np.arange(highest.max() + 1), highest)

    def rng(self, m: int, block: int) -> np.random.Generator:
        return np.random.default_rng([list(SIZES).index(self.name), m, block])

    def splits(self, m: int, count: int, rng: np.random.Generator) -> list[Split]:
        """Each has m training rows, with both classes, and a sample of the others to test on."""
        splits: list[Split] = []
        while len(splits) < count:
            rows = rng.choice(len(self.y), min(len(self.y), m + TEST_ROWS), replace=False)
            if 0 < self.y[rows[:m]].sum() < m:
                splits.append((rows[:m], rows[m:]))
        return splits


def gaussian_log_odds(task: Task, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Naive Bayes by maximum likelihood, with epsilon added to a variance that classes share."""
    # Under heavy rows the prior keeps only its scale, the epsilon, and the labels' smoothing.
    weights = np.full(train.shape[1], 1e9)
    prior = gc.GaussianPrior(mean=0, kappa=1e-9, df=1, scale=EPSILON * weights.sum())
    model = gc.NaiveBayes(gc.Normal(prior, shared=True), label_prior=1 + 1e9, inference="map")
    joints = [
        model.fit(task.X[rows], task.y[rows], weights).predict_joint_log_proba(task.X[others])
        for rows, others in zip(train, test, strict=True)
    ]
    return np.diff(joints)[..., 0]


def laplace_log_odds(task: Task, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Naive Bayes with 1 added to each count, of the labels too."""
    # Classes share nothing, so one fit serves all splits, with two classes for each. A last class
    # holds every level, as the paper also smooths over those that a split lacks.
    pairs = 2 * np.arange(len(train))[:, None]
    X = np.vstack([*task.X[train], task.every_level])
    y = np.append(pairs + task.y[train], np.full(len(task.every_level), 2 * len(train)))
    model = gc.NaiveBayes(gc.Categorical(concentration=2), label_prior=2, inference="map")
    rows, places = np.unique(test, return_inverse=True)
    joint = model.fit(X, y).predict_joint_log_proba(task.X[rows])
    return joint[places, pairs + 1] - joint[places, pairs]


def papers_errors(task: Task, splits: list[Split], rng: np.random.Generator) -> pd.DataFrame:
    """Each split's test error under the paper's two methods."""
    train, test = map(np.array, zip(*splits, strict=True))  # (splits, rows)

    def affine(rows: np.ndarray) -> np.ndarray:
        return np.pad(task.terms[rows], [(0, 0), (0, 0), (0, 1)], constant_values=1)

    signed = affine(train) * (2 * task.y[train, None] - 1)
    starts = [separators.widest(rows) for rows in signed]
    separable = np.array([start is not None for start in starts])
    logistic = np.empty_like(test)
    if separable.any():
        found = np.array([start for start in starts if start is not None])
        planes = separators.sample(signed[separable], found, rng)
        logistic[separable] = np.einsum("srt,st->sr", affine(test[separable]), planes) > 0
    for index in np.flatnonzero(~separable):
        model = gc.LogisticRegression(alpha=0, tol=1e-4)
        model.fit(task.terms[train[index]], task.y[train[index]])
        logistic[index] = model.predict(task.terms[test[index]])
    log_odds = gaussian_log_odds if task.name in CONTINUOUS else laplace_log_odds
    bayes = log_odds(task, train, test) > rng.normal(0, 1e-10, test.shape)  # ties fall at random
    errors = (np.array([bayes, logistic]) != task.y[test]).mean(axis=2)
    return pd.DataFrame({"naive_bayes": errors[0], "logistic": errors[1]})


def papers_block(task: Task, block: int, count: int) -> pd.DataFrame:
    """The errors on `count` splits at each of the paper's sizes. Blocks are independent."""
    parts = []
    for m in SIZES[task.name]:
        rng = task.rng(m, block)
        parts.append(papers_errors(task, task.splits(m, count, rng), rng).assign(m=m))
    return pd.concat(parts).assign(task=task.name)


def added_errors(task: Task, m: int, count: int, mlp_count: int) -> pd.DataFrame:
    """The errors of genclf's defaults, on the first splits of the first block."""
    codes = None if task.name in CONTINUOUS else list(range(task.X.shape[1]))
    models = {
        "bayesian": (gc.NaiveBayes(categorical=codes), count),
        "regularised": (gc.LogisticRegression(categorical=codes), count),
        "mlp": (gc.MLPClassifier(categorical=codes), mlp_count),
    }
    X, y, splits = task.X, task.y, task.splits(m, count, task.rng(m, block=0))
    errors = {
        name: pd.Series(
            [
                1 - model.fit(X[train], y[train]).score(X[test], y[test])
                for train, test in splits[:n]
            ]
        )
        for name, (model, n) in models.items()
    }
    return pd.DataFrame(errors).assign(m=m, task=task.name)
