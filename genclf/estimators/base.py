"""What every classifier shares: its fitted attributes, and the check of new rows against them."""

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from genclf.data.schema import Schema
from genclf.data.table import Table, as_table


class Classifier(ClassifierMixin, BaseEstimator):
    """Base of all genclf classifiers.

    Attributes:
        classes_: The classes, in the order of the probability columns.
        n_features_in_: The number of columns at fit.
        feature_names_in_: Their names, if they had any.
        feature_kinds_: How each used column was read: "number", "boolean", "category" or "text".
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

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
