"""A classifier from a whole hand-written Pyro model."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from genclf.data.schema import Schema
from genclf.data.table import as_table
from genclf.data.targets import (
    as_label_column,
    check_is_classes,
    class_array,
    label_dtype,
    read_labels,
)
from genclf.data.weights import as_weights, check_some_weight
from genclf.estimators.probabilistic import ProbabilisticClassifier, seed_from
from genclf.inference.hand_written import RowFit, fit_rows
from genclf.inference.settings import Inference, Plan


class PyroClassifier(ProbabilisticClassifier):
    """For models whose parameters depend on the row. They are fitted on the rows.

    Args:
        model: `model(x, y=None)`, where `x` is a float64 tensor and `y` holds class indices. Its
            label site is "y", inside a plate over rows. Other discrete sites in that plate are
            summed out.
        inference: "auto" or "nuts", "svi", "map" or "mle"; or `MAP(...)`, `SVI(...)`, `NUTS(...)`.
        random_state: Seeds the draws.
        unlabeled: "error" refuses a null label; "use" learns from its row.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        inference: Inference = "auto",
        random_state: Any = None,
        unlabeled: str = "error",
    ) -> None:
        self.model = model
        self.inference = inference
        self.random_state = random_state
        self.unlabeled = unlabeled

    @property
    def _fit(self) -> RowFit:
        self._check_fitted()
        return self._row_fit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Check the model's contract on one trace, and infer its parameters."""
        table, plan = as_table(X), Plan.of(self.inference)
        schema, y = Schema.of(table), as_label_column(y, len(table))
        codes, classes = read_labels(y, table.row_numbers, allow_missing=self._uses_unlabeled())
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(table))
        assert weights is not None
        check_some_weight(weights[codes >= 0].sum())
        check_is_classes(classes, np.bincount(codes[codes >= 0]))
        fit = fit_rows(
            self.model, table, codes, weights, classes, plan, seed_from(self.random_state)
        )
        self._record(schema, class_array(classes, label_dtype(y)))
        self._row_fit = fit
        return self

    @property
    def feature_kinds_(self) -> dict[str, str]:
        self._check_fitted()
        return dict.fromkeys(map(self._schema.name, range(self.n_features_in_)), "number")
