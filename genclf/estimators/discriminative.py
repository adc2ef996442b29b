"""What the discriminative classifiers share: raw tables in, layers, probabilities out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from genclf.data.design import Design, learn_design
from genclf.data.labels import Labels
from genclf.data.probabilities import log_softmax, softmax
from genclf.data.schema import Schema, declared_kinds
from genclf.data.strays import naming_the_row, row_of
from genclf.data.table import Table, as_table
from genclf.data.targets import Targets
from genclf.discriminative.fit import DiscriminativeFit, Layer
from genclf.estimators.base import Classifier
from genclf.estimators.lazy import lazy_labels, lazy_per_class
from genclf.runtime.threads import allowed_workers, single_threaded


class DiscriminativeClassifier(Classifier, ABC):
    """Base of the classifiers that model p(y given x) alone.

    Attributes:
        categories_: The levels of each categorical column.
        terms_: The names of the inputs that the columns were turned into.
        n_iter_: The iterations or epochs that the fit ran.
    """

    text: Any
    categorical: Any

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _train(
        self, design: Design, table: Table, labels: Labels, workers: int
    ) -> tuple[list[Layer], int]:
        """Layers on the standardised terms, and an iteration count. No weight is zero here."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a raw table. A row of weight zero is left out."""
        self._check_settings()
        table = as_table(X)
        schema, targets = Schema.of(table), Targets.of(y, sample_weight, len(table))
        declared = declared_kinds(table, X, self.text, self.categorical)
        labels = Labels(targets.codes, targets.weights, len(targets.classes))
        weighed = labels.counts > 0
        if labels.weights is not None and not labels.weights.all():
            kept = np.flatnonzero(labels.weights)
            codes = (weighed.cumsum() - 1)[labels.codes[kept]]
            table, labels = table[kept], Labels(codes, labels.weights[kept], int(weighed.sum()))

        workers = allowed_workers()
        with single_threaded(), naming_the_row(partial(row_of, table)):
            design = learn_design(table, labels.row_weights, declared)
            layers, n_iter = self._train(design, table, labels, workers)
            layers[0] = design.in_data_units(*layers[0])
        layers[-1] = _for_all_classes(layers[-1], weighed)
        weights, biases = zip(*layers, strict=True)
        fit = DiscriminativeFit(design, weights, biases, n_iter)
        self._keep(fit, schema, targets.class_array)
        return self

    def _keep(self, fit: DiscriminativeFit, schema: Schema, classes: np.ndarray) -> None:
        self._fit = fit
        self.n_iter_ = fit.n_iter
        self.feature_kinds_ = {schema.name(c): kind for c, kind in enumerate(fit.design.kinds)}
        self.categories_ = {
            schema.name(column): tuple(level for level in levels if level is not None)
            for column, levels in zip(fit.design.categories, fit.design.levels, strict=True)
        }
        self._record(schema, classes)

    @property
    def terms_(self) -> np.ndarray:
        self._check_fitted()
        columns = [self._schema.name(column) for column in range(self.n_features_in_)]
        return np.array(self._fit.design.term_names(columns), dtype=object)

    @lazy_labels
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self._predict(X, lambda scores: scores.argmax(axis=1), per_class=False)
        return self.classes_[best]

    @lazy_per_class
    def predict_proba(self, X: Any) -> np.ndarray:
        """p(y given x): (rows, classes)."""
        return self._predict(X, softmax)

    @lazy_per_class
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log p(y given x): (rows, classes)."""
        return self._predict(X, log_softmax)

    def _predict(
        self, X: Any, finish: Callable[[np.ndarray], np.ndarray], per_class: bool = True
    ) -> np.ndarray:
        table = self._table(X)
        out = np.empty((len(table), len(self.classes_))) if per_class else np.empty(len(table), int)
        return self._fit.map_rows(finish, table, out)


def _for_all_classes(layer: Layer, weighed: np.ndarray) -> Layer:
    """Give the classes of zero weight their outputs, with a probability of zero."""
    weights, bias = np.zeros((len(layer[0]), len(weighed))), np.full(len(weighed), -np.inf)
    weights[:, weighed], bias[weighed] = layer
    return weights, bias
