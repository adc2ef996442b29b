"""What a fitted classifier of blocks can do beyond prediction."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from genclf.data.columns import Levels, positions
from genclf.estimators.block_learner import BlockLearner
from genclf.estimators.sampling import simulated_table
from genclf.inference.evidence import evidence
from genclf.inference.marginal import log_marginal_likelihood
from genclf.likelihoods.label import LabelPrior, checked_label_prior
from genclf.runtime.arguments import check_count, seed_from


class BlockClassifier(BlockLearner):
    """Base of the classifiers whose likelihood is a product of blocks."""

    @property
    def feature_kinds_(self) -> dict[str, str]:
        self._check_fitted()
        declared = self._learned.declarations
        kinds = {
            column: each.likelihood.kind for each in declared for column in each.columns.tolist()
        }
        return {self._schema.name(column): kinds[column] for column in sorted(kinds)}

    @property
    def categories_(self) -> dict[str, Levels]:
        """The levels of each categorical column."""
        model = self._fit.model
        return {
            self._schema.name(column): levels
            for block in (*model.blocks, *model.idle_blocks)
            if block.likelihood.kind == "category"
            for column, levels in zip(block.declaration.columns, block.levels or (), strict=True)
        }

    def explain(self, X: Any) -> Any:
        """Each term's log evidence, as an `xarray.DataArray` (row, term, class).

        The terms are the label prior, each independent feature or word, and each joint block.
        Summed, they are `predict_joint_log_proba`.
        """
        import xarray  # slow to import

        terms, names = evidence(self._fit, self._table(X))
        terms = self._per_class(terms, 0.0, axis=2)
        terms[:, 0, self._class_sources < 0] = -np.inf
        rows = X.index.to_numpy() if isinstance(X, pd.DataFrame) else np.arange(len(terms))
        coordinates = {"row": rows, "term": names, "class": self.classes_}
        return xarray.DataArray(terms, coordinates, tuple(coordinates), name="log_evidence")

    def sample(
        self, n: int = 1, label: Any = None, random_state: Any = None
    ) -> tuple[Any, np.ndarray]:
        """Simulate `(X, y)` in the training table's form.

        Args:
            n: How many rows.
            label: A class for all rows. None draws each row's from the label prior.
            random_state: Overrides the classifier's own.
        """
        check_count("n", n)
        fit, index = self._fit, None
        if label is not None and (index := int(positions((label,), fit.classes)[0])) < 0:
            raise ValueError(
                f"Class {label!r} is not among the fitted classes {list(fit.classes)[:20]}."
            )
        seed = seed_from(self.random_state if random_state is None else random_state)
        X, codes = simulated_table(fit, self._schema, n, index, seed)
        return X, self._fitted_classes[codes]

    def with_label_prior(self, prior: LabelPrior) -> Self:
        """A copy for other class frequencies, with no refit. `prior` is as `label_prior`."""
        self._check_fitted()
        changed = copy(self)
        checked = checked_label_prior(prior, tuple(self.classes_.tolist()))
        changed._learned = self._learned.with_label_prior(checked)
        changed.label_prior = prior
        return changed

    def log_marginal_likelihood(self) -> float:
        """log p(X, y) of the training rows, for conjugate blocks with priors that you stated."""
        return log_marginal_likelihood(self._fit)
