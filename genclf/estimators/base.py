"""What every classifier shares: its fitted attributes, and the check of new rows against them."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from genclf.data.columns import Column, factorize, positions
from genclf.data.schema import Schema
from genclf.data.table import Table, as_table, is_dask
from genclf.data.targets import as_label_column, check_same_kind_of_labels, held_out_labels
from genclf.data.weights import as_weights


class Classifier(ClassifierMixin, BaseEstimator):
    """Base of all genclf classifiers.

    Attributes:
        classes_: The classes, in the order of the probability columns.
        n_features_in_: The number of columns at fit.
        feature_names_in_: Their names, if they had any.
        feature_kinds_: How each used column was read: "number", "boolean", "category" or "text".
    """

    predict: Callable[..., np.ndarray]
    _fit: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows, by weight, whose class is predicted. X may be on Dask."""
        if is_dask(X):
            from genclf.interop import dask  # an optional dependency

            self._table(dask.example(X))
            _ = self._fit  # solved here, not once on each worker
            parts = dask.Partitions(X, y, sample_weight).results(self._right_and_total)
        else:
            table = self._table(X)
            labels, weights = as_label_column(y, len(table)), as_weights(sample_weight, len(table))
            parts = [self._right_and_total(table, labels, weights)]
        right, total = np.reshape(parts, (-1, 2)).sum(axis=0)
        if not total > 0:
            raise ValueError("There is nothing to score: no row has both a label and a weight.")
        return float(right / total)

    def _right_and_total(
        self, table: Table, y: Column, weights: np.ndarray | None
    ) -> tuple[float, float]:
        classes = factorize(self.classes_)[1]
        codes, found = held_out_labels(y, classes, self._uses_unlabeled())
        check_same_kind_of_labels(classes, found)
        predicted_codes, predicted = factorize(self.predict(table))
        is_right = positions(predicted, found)[predicted_codes] == codes
        counted = (codes >= 0) * (1.0 if weights is None else weights)
        return counted @ is_right, counted.sum()

    def _uses_unlabeled(self) -> bool:
        return False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted classifier to a file that `genclf.load` reads. It holds no code.

        An earlier file at `path` is replaced only once the new one is whole.
        """
        from genclf.estimators.saving import save  # it imports every subclass

        self._check_fitted()
        save(self, path)

    def _record(self, schema: Schema, classes: np.ndarray) -> None:
        """Call last in a fit, so that a failure leaves the earlier fit whole."""
        self._schema = schema
        self.classes_ = classes
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if (names := schema.feature_names) is not None:
            self.feature_names_in_ = names

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _table(self, X: Any) -> Table:
        """New rows, checked against the columns of the fit."""
        self._check_fitted()
        table = as_table(X)
        self._schema.check(table, type(self).__name__)
        return table
