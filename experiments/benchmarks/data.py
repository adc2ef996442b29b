"""Seeded tables, all synthetic but the wines."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_wine


def gaussian(
    n_rows: int, width: int, n_classes: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes, each with its own means and spreads."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X = rng.standard_normal((n_rows, width))
    means = rng.normal(size=(n_classes, width)) * 2 / width**0.5
    spreads = rng.uniform(0.9, 1.1, (n_classes, width))
    for start in range(0, n_rows, 10_000):
        rows = slice(start, start + 10_000)
        X[rows] = X[rows] * spreads[y[rows]] + means[y[rows]]
    return X, y


def categories(n_rows: int, width: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    return rng.binomial(7, rng.uniform(0.4, 0.6, (n_classes, width))[y]), y


def documents(
    n_rows: int, n_words: int, n_classes: int, presence: bool = False
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """A hundred words each, by Zipf's law; a tenth of them depend on the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    words = (n_words ** rng.random((n_rows, 100))).astype(np.int32)
    words[:, :10] = (words[:, :10] + 97 * y[:, None]) % n_words
    X = sparse.csr_matrix(
        (np.ones(words.size), words.ravel(), np.arange(n_rows + 1) * 100), (n_rows, n_words)
    )
    X.sum_duplicates()
    return (X.sign() if presence else X), y


def mixed_frame(n_rows: int) -> tuple[pd.DataFrame, pd.Series]:
    """Ten numbers and five strings, with 5% of the cells missing, and five classes."""
    X, y = gaussian(n_rows, 10, 5)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X).add_prefix("number")
    names = np.array([f"level {index}" for index in range(12)], dtype=object)
    for column in range(5):
        frame[f"string{column}"] = pd.Series(names[rng.binomial(11, 0.4 + 0.03 * y)], dtype="str")
    return frame.mask(rng.random(frame.shape) < 0.05), pd.Series(names[y], dtype="str")


def with_gaps(X: np.ndarray, y: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X), y


def few_signals(n_rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Two classes that differ in five features."""
    X, y = np.random.default_rng(0).normal(size=(n_rows, width)), np.arange(n_rows) % 2
    X[:, :5] += 1.5 * (y[:, None] - 0.5)
    return X, y


def ratings(n_rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """From 0 to 4, in three classes."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    hidden = rng.normal(size=(3, width))[y] + rng.logistic(size=(n_rows, width))
    return np.digitize(hidden, [-1.5, -0.5, 0.5, 1.5]).astype(float), y


def wines(nearly_singular: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Six standardised columns. In the first class, the last may be nearly a sum of two others."""
    X, y = load_wine(return_X_y=True)
    X = ((X - X.mean(axis=0)) / X.std(axis=0))[:, :6]
    if nearly_singular:
        noise = 0.003 * np.random.default_rng(0).normal(size=len(X))
        X[:, 5] = np.where(y == 0, X[:, 0] + X[:, 1] + noise, X[:, 5])
    return X, y
