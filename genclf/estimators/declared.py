"""A classifier whose blocks the user lists."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from genclf.data.table import Table
from genclf.engines.settings import Inference
from genclf.estimators.declarations import Feature
from genclf.estimators.generative import BlockClassifier
from genclf.estimators.presets import NaiveBayes
from genclf.likelihoods.label import LabelPrior


class GenerativeClassifier(BlockClassifier):
    """A label prior, and blocks of columns that are independent of each other given the class.

    Args:
        features: A list of `(name, likelihood, columns)`, with columns by name, position, slice,
            mask or selector. Unlisted columns are unused. None chooses as `NaiveBayes` does.
            `set_params(name__setting=...)` reaches a block.
        label_prior: A Dirichlet concentration, "empirical", "uniform", or a mapping from class
            to a fixed probability.
        inference: "auto" (the full posterior: exact where conjugate, else HMC), "exact", "map",
            "mle", "svi", "hmc" or "nuts"; or `MAP(...)`, `SVI(...)`, `HMC(...)` or `NUTS(...)`.
        random_state: Seeds the draws.
        unlabeled: "error" refuses a null label; "use" learns from its row.

    Examples:
        >>> import genclf as gc
        >>> X, y = gc.load_penguins()
        >>> model = gc.GenerativeClassifier([
        ...     ("bill", gc.MultivariateNormal(), ["bill_length_mm", "bill_depth_mm"]),
        ...     ("where", gc.Categorical(), ["island"]),
        ... ])
        >>> model.fit(X, y).predict(X.head(1)).tolist()
        ['Adelie']
    """

    def __init__(
        self,
        features: Sequence[Feature] | None = None,
        *,
        label_prior: LabelPrior = 2.0,
        inference: Inference = "auto",
        random_state: Any = None,
        unlabeled: str = "error",
    ) -> None:
        self.features = features
        self.label_prior = label_prior
        self.inference = inference
        self.random_state = random_state
        self.unlabeled = unlabeled

    def _features(self, table: Table, X: Any) -> Sequence[Feature]:
        if self.features is None:
            return NaiveBayes()._features(table, X)
        if not isinstance(self.features, list | tuple):
            raise ValueError(
                f"features must be a list of (name, likelihood, columns), not {self.features!r}."
            )
        return self.features

    def _declared_categorical(self, table: Table, X: Any) -> np.ndarray:
        return np.arange(0 if self.features is None else table.n_columns)

    def _blocks(self) -> dict[str, Any]:
        """Each block's likelihood, leaving any complaint about `features` to `fit`."""
        listed = self.features if isinstance(self.features, list | tuple) else ()
        blocks = {
            each[0]: each[1] for each in listed if isinstance(each, list | tuple) and len(each) == 3
        }
        own = super().get_params(deep=False)
        return {name: value for name, value in blocks.items() if name not in own}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name, likelihood in self._blocks().items() if deep else ():
            settings = likelihood.get_params() if isinstance(likelihood, BaseEstimator) else {}
            params[name] = likelihood
            params |= {f"{name}__{key}": value for key, value in settings.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.features = params.pop("features", self.features)
        if replaced := {name: params.pop(name) for name in self._blocks() if name in params}:
            self.features = [
                (name, replaced.get(name, old), columns)
                for name, old, columns in self.features or ()
            ]
        return super().set_params(**params)
