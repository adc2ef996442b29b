"""The rows to evaluate on, and their splits into training and test rows."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import torch
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import indexable

from genclf.data.columns import Column, Levels, factorize
from genclf.data.ordering import declared_order, reordered
from genclf.data.table import from_tensor
from genclf.data.targets import (
    as_label_column,
    check_is_classes,
    class_array,
    label_dtype,
    read_labels,
    with_marks_as_null,
)
from genclf.runtime.internals import index_rows

Split = tuple[np.ndarray, np.ndarray]  # the positions of the training and test rows


@dataclass(frozen=True)
class Task:
    """A table in the user's own container, with its labels and groups as codes."""

    X: Any
    y: Column
    codes: np.ndarray  # -1 where a row has no label
    classes: Levels  # sorted, or in the order that the labels declare
    groups: np.ndarray | None

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any = None, unlabeled: bool = False) -> "Task":
        if isinstance(X, torch.Tensor):
            X = from_tensor(X)
        if hasattr(X, "dask") or isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
            raise ValueError("This table is lazy. Collect it, or a sample of it, first.")
        n_rows = count_rows(X)
        y = as_label_column(y, n_rows)
        y = with_marks_as_null(y) if unlabeled else y
        codes, classes = read_labels(y, range(n_rows), allow_missing=unlabeled)
        if len(classes) < 2:
            raise ValueError(f"Two classes or more are needed, but y has only {list(classes)}.")
        check_is_classes(classes, np.bincount(codes[codes >= 0]))
        codes, classes = reordered(codes, classes, declared_order(y))
        groups = None if groups is None else _group_codes(groups, n_rows)
        return cls(indexable(X)[0], y, codes, classes, groups)

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, positions: np.ndarray) -> Any:
        return take_rows(self.X, positions)

    def labelled(self, positions: np.ndarray) -> np.ndarray:
        return positions[self.codes[positions] >= 0]

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array of the labels' own type."""
        return class_array(self.classes, label_dtype(self.y))

    @cached_property
    def has_plain_labels(self) -> bool:
        """scikit-learn refuses fractions, dates, tuples and mixed types as labels."""
        if self.labels.dtype.kind == "f":
            return not (self.labels % 1).any()
        return self.labels.dtype.kind in "iub" or all(isinstance(c, str) for c in self.classes)


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, positions: np.ndarray) -> Any:
    X = from_tensor(X) if isinstance(X, torch.Tensor) else X
    return index_rows(indexable(X)[0], positions)


def _group_codes(groups: Any, n_rows: int) -> np.ndarray:
    if isinstance(groups, str) or np.shape(groups)[:1] != (n_rows,):
        raise ValueError(f"groups must hold one value for each of the {n_rows:,} rows of X.")
    codes = factorize(as_label_column(groups))[0]
    if codes.min() < 0:
        raise ValueError(f"The group of row {codes.argmin()} is missing. Give it one of its own.")
    return codes


def splits_of(task: Task, cv: Any, seed: int) -> list[Split]:
    """Checked splits from a number of folds, a splitter, or (train, test) pairs."""
    if isinstance(cv, Integral):
        pairs = _stratified_folds(task, int(cv), seed)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or (train, test) pairs, not {cv!r}."
        )
    else:
        pairs = cv.split(task.X, task.codes, task.groups) if hasattr(cv, "split") else cv
    splits = [_checked(task, pair, number) for number, pair in enumerate(pairs)]
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits:
        raise ValueError("cv has no split with test rows. A generator of splits works only once.")
    return splits


def _stratified_folds(task: Task, n_folds: int, seed: int) -> list[Split]:
    codes, groups = task.codes, task.groups
    most, units = (len(task), "rows") if groups is None else (groups.max() + 1, "groups")
    if not 2 <= n_folds <= most:
        raise ValueError(f"cv must be from 2 to the number of {units}, {most:,}, not {n_folds}.")
    if np.bincount(codes + 1).max() >= n_folds:
        splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        with warnings.catch_warnings():
            # A rare class is spread over as many folds as it has rows, which is all it needs.
            warnings.filterwarnings("ignore", "The least populated class")
            folds = splitter(n_folds, shuffle=True, random_state=seed)
            return list(folds.split(codes, codes, groups))
    # scikit-learn will not stratify when every class has fewer rows than there are folds.
    if groups is not None:
        return list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(codes, None, groups))
    by_class = np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))
    fold = by_class.argsort() % n_folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def _checked(task: Task, pair: Any, number: int) -> Split:
    try:
        train, test = (_positions(part, len(task)) for part in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"Split {number} of cv must be a (train, test) pair of row positions or masks: {error}."
        ) from None
    if len(shared := test[np.isin(test, train)]):
        raise ValueError(f"Split {number} of cv tests row {shared[0]}, which it also trains on.")
    if not len(task.labelled(train)):
        raise ValueError(f"Split {number} of cv has no labelled rows to train on.")
    return train, task.labelled(test)


def _positions(part: Any, n_rows: int) -> np.ndarray:
    return np.arange(n_rows)[np.asarray(part)] if len(part) else np.arange(0)
