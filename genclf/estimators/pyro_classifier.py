"""A classifier from a whole hand-written Pyro model."""

from collections.abc import Callable
from typing import Any, Self

from genclf.data.schema import Schema
from genclf.data.table import as_table
from genclf.data.targets import (
    Targets,
)
from genclf.engines.settings import Inference, Plan
from genclf.estimators.probabilistic import ProbabilisticClassifier
from genclf.inference.hand_written import RowFit, fit_rows
from genclf.runtime.arguments import seed_from


class PyroClassifier(ProbabilisticClassifier):
    """For models whose parameters depend on the row. They are fitted on the rows.

    Args:
        model: `model(x, y=None)`, where `x` is a float64 tensor and `y` holds class indices. Its
            label site is "y", inside a plate over rows. Other discrete sites in that plate are
            summed out. A row's density must not depend on the other rows, as with `x.mean()`.
        inference: "auto" or "hmc", "nuts", "svi", "map" or "mle"; or `HMC(...)`, `NUTS(...)`,
            `SVI(...)` or `MAP(...)`.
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
        """Check the model's contract, and infer its parameters."""
        table, plan = as_table(X), Plan.of(self.inference)
        schema = Schema.of(table)
        targets = Targets.of(y, sample_weight, len(table), self._uses_unlabeled())
        fit = fit_rows(self.model, table, targets, plan, seed_from(self.random_state))
        self._record(schema, targets.class_array)
        self._row_fit = fit
        return self

    @property
    def feature_kinds_(self) -> dict[str, str]:
        self._check_fitted()
        return dict.fromkeys(map(self._schema.name, range(self.n_features_in_)), "number")
