"""Read a column of labels of any type, and refuse one that holds no classes."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import DataConversionWarning

from genclf.data.columns import Column, Levels, as_array, factorize, positions, recode, unwrap
from genclf.data.limits import MAX_CLASSES
from genclf.data.table import from_tensor
from genclf.data.weights import as_counts, as_weights, check_some_weight

UNLABELED = -1  # scikit-learn's mark for a row without a label


@dataclass(frozen=True)
class Targets:
    """The checked labels and weights of a whole table."""

    codes: np.ndarray  # -1 where a row has no label
    weights: np.ndarray | None
    classes: Levels
    dtype: np.dtype

    @classmethod
    def of(cls, y: Any, sample_weight: Any, n_rows: int, allow_missing: bool = False) -> Self:
        y, weights = as_label_column(y, n_rows), as_counts(as_weights(sample_weight, n_rows))
        y = with_marks_as_null(y) if allow_missing else y
        codes, classes = read_labels(y, range(n_rows), allow_missing)
        labelled = codes >= 0
        check_some_weight(labelled.sum() if weights is None else weights[labelled].sum())
        check_is_classes(classes, np.bincount(codes[labelled]))
        return cls(codes, weights, classes, label_dtype(y))

    @property
    def class_array(self) -> np.ndarray:
        return class_array(self.classes, self.dtype)


def as_label_column(y: Any, n_rows: int | None = None) -> Column:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if isinstance(y, torch.Tensor):
        y = from_tensor(y)
    elif isinstance(y, pd.Series | pd.Index):
        y = unwrap(y)
    elif isinstance(y, list | tuple):
        y = _from_list(y)
    elif not isinstance(y, np.ndarray | pd.api.extensions.ExtensionArray):
        y = nw.from_native(y, allow_series=True, pass_through=True)
        y = y if isinstance(y, nw.Series) else np.asarray(y)
    if len(y.shape) == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = np.asarray(y)[:, 0]
    if len(y.shape) != 1:
        raise ValueError(f"y should be a 1d array, one label a row, but has shape {y.shape}.")
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but y has {len(y):,} labels. Give one for each.")
    return y


def _from_list(y: Sequence[Any]) -> Column:
    if {type(label) for label in y} in ({int}, {float}, {bool}, {str}, {list}):
        return np.array(y)
    labels = pd.Series(y, dtype=object)
    if labels.hasnans and pd.api.types.infer_dtype(labels.dropna()) == "integer":
        return labels.to_numpy()  # pandas would make floats of them, to hold NaN
    return unwrap(labels.infer_objects())


def marks_unlabeled(classes: Levels) -> bool:
    """Whether -1 among these labels is a mark. Beside one other label it is a class, as in ±1."""
    return len(classes) > 2 and UNLABELED in classes


def with_marks_as_null(y: Column) -> Column:
    """A whole table's labels, with null for -1 where that marks the unlabeled rows."""
    codes, classes = read_labels(y, range(len(y)), allow_missing=True)
    if not marks_unlabeled(classes) or codes.min() < 0:
        return y
    labels = pd.array(as_array(y), copy=True)  # holds null, and keeps the labels' type
    labels[codes == classes.index(UNLABELED)] = None
    return labels


def label_dtype(y: Column) -> np.dtype:
    """The NumPy type in which labels like these are given back."""
    dtype = as_array(y[:0]).dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    if not isinstance(dtype, np.dtype):
        dtype = dtype.numpy_dtype if dtype.kind in "fiub" else np.dtype(object)
    return np.dtype(dtype.kind) if dtype.kind in "US" else dtype


def class_array(classes: Levels, dtype: np.dtype) -> np.ndarray:
    """The classes as an array of the labels' own type."""
    objects = np.fromiter(classes, dtype=object, count=len(classes))
    if dtype.kind != "O":
        with suppress(OverflowError, ValueError):  # a later batch may have had a wider type
            typed = np.array(classes, dtype=dtype)
            if dtype.kind in "mM" or (typed == objects).all():
                return typed
    plain = {type(label) for label in classes} in ({int}, {float}, {int, float}, {bool})
    return np.array(classes) if plain else objects


def read_labels(
    y: Column, row_numbers: Any, allow_missing: bool = False
) -> tuple[np.ndarray, Levels]:
    """A class index for each row (-1 if it has no label) and the classes."""
    try:
        codes, classes = factorize(y)
    except TypeError as error:
        raise ValueError(
            f"Each label must be a single value, such as a string: {error}."
        ) from error
    check_class_count(len(classes))
    if y.dtype == object:
        classes = tuple(int(each) if isinstance(each, np.integer) else each for each in classes)
    if not allow_missing and codes.min(initial=0) < 0:
        raise ValueError(
            f"The label of row {row_numbers[int(codes.argmin())]} is missing (NaN or null). Drop "
            "the row, or let a generative classifier learn from it with unlabeled='use'."
        )
    if any(isinstance(label, float) and np.isinf(label) for label in classes):
        raise ValueError("y contains infinity. Give each row a class as its label.")
    return codes, classes


def unlabeled_rows(y: Column, weights: np.ndarray | None) -> np.ndarray:
    """Those with a null label and some weight."""
    null = read_labels(y, range(len(y)), allow_missing=True)[0] < 0
    return np.flatnonzero(null if weights is None else null & (weights > 0))


def class_indices(y: Any, classes: Levels, n_rows: int, allow_missing: bool = False) -> np.ndarray:
    """Where each row's label stands among a fit's classes.

    With `allow_missing`, a null gives -1. So does the label -1, unless the fit has it as a class.
    """
    codes, found = read_labels(as_label_column(y, n_rows), range(n_rows), allow_missing)
    places = positions(found, classes)
    for label, place in zip(found, places, strict=True):
        if place < 0 and not (allow_missing and label == UNLABELED):
            raise ValueError(
                f"Class {label!r} is not among the fitted classes {list(classes)[:20]}."
            )
    return np.append(places, -1).take(codes)


def held_out_labels(y: Column, fitted: Levels, has_unlabeled: bool) -> tuple[np.ndarray, Levels]:
    """`read_labels` for rows to score. A fit that took -1 as a mark still does."""
    codes, found = read_labels(y, range(len(y)), allow_missing=has_unlabeled)
    if not has_unlabeled or UNLABELED in fitted or UNLABELED not in found:
        return codes, found
    classes = tuple(label for label in found if label != UNLABELED)
    return recode(codes, positions(found, classes)), classes


def check_same_kind_of_labels(earlier: Levels, later: Levels) -> None:
    if later and {isinstance(c, str) for c in earlier}.isdisjoint(
        isinstance(c, str) for c in later
    ):
        raise ValueError(
            f"Labels such as {later[0]!r} follow labels such as {earlier[0]!r}. Convert them to "
            "one type."
        )


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has more than {MAX_CLASSES:,} classes, the limit. Bin a continuous target into "
            "classes, or merge the rare ones."
        )


def check_is_classes(classes: Levels, row_counts: np.ndarray, whole_table: bool = True) -> None:
    """Refuse a numeric target that is a measurement. A batch of many classes has few of each."""
    if len(classes) < 8 or not all(isinstance(label, int | float) for label in classes):
        return
    singles = np.mean(row_counts <= 1)
    fractional = any(label % 1 for label in classes)
    scattered = whole_table and len(classes) > 50 and classes[-1] - classes[0] > 2 * len(classes)
    if (fractional and (len(classes) > 50 or singles > 0.1)) or (scattered and singles > 0.2):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes):,} different numbers "
            f"in {row_counts.sum():,.0f} rows. Bin a continuous target into classes, or convert "
            "the labels to strings if each is a class."
        )


def count_classes(y: Column, weights: np.ndarray | None) -> int:
    codes = read_labels(y, range(len(y)), allow_missing=True)[0]
    return max(int(np.count_nonzero(np.bincount(codes + 1, weights)[1:])), 1)
