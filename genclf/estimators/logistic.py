"""Logistic regression on a raw table."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from genclf.data.design import Design
from genclf.data.labels import Labels
from genclf.data.limits import check_table_size
from genclf.data.table import Table
from genclf.discriminative.fit import Layer
from genclf.discriminative.logistic_loss import LogisticLoss
from genclf.discriminative.logistic_solver import minimise
from genclf.estimators.discriminative import DiscriminativeClassifier
from genclf.runtime.arguments import check_count, check_positive


class LogisticRegression(DiscriminativeClassifier):
    """Binary or multinomial logistic regression, which scales, fills and one-hots its input.

    It minimises the summed log loss plus `alpha / 2` times the squared coefficients of the
    standardised terms. The intercept is not penalised.

    Args:
        alpha: The strength of the penalty. 0 gives the maximum-likelihood fit.
        text: Columns of raw text, by name, position or selector. Their words are counted.
        categorical: Columns to read as categories whatever their type.
        tol: Stop once the mean loss is estimated to be this near its minimum.
        max_iter: Stop with a `ConvergenceWarning` after this many iterations.

    Attributes:
        coef_: (classes, terms) in the data's units, named by `terms_`. With two classes it has one
            row, for the log odds of the second.
        intercept_: One for each row of `coef_`.

    Examples:
        >>> model = LogisticRegression().fit([[0.0], [1.0], [3.0], [4.0]], ["a", "a", "b", "b"])
        >>> model.predict([[3.5]]).tolist()
        ['b']
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        text: Any = None,
        categorical: Any = None,
        tol: float = 1e-9,
        max_iter: int = 1000,
    ) -> None:
        self.alpha = alpha
        self.text = text
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    @property
    def coef_(self) -> np.ndarray:
        self._check_fitted()
        return _as_reported(self._fit.weights[0].T)

    @property
    def intercept_(self) -> np.ndarray:
        self._check_fitted()
        return _as_reported(self._fit.biases[0])

    def _check_settings(self) -> None:
        check_positive("alpha", self.alpha, or_zero=True)
        check_positive("tol", self.tol, or_zero=True)
        check_count("max_iter", self.max_iter)

    def _train(
        self, design: Design, table: Table, labels: Labels, workers: int
    ) -> tuple[list[Layer], int]:
        check_table_size(labels.n_classes, design.width)
        if labels.n_classes == 1:
            return [(np.zeros((design.width, 1)), np.zeros(1))], 0
        with ThreadPoolExecutor(workers) as pool:
            loss = LogisticLoss(design, table, labels, self.alpha, pool if workers > 1 else None)
            parameters, n_iter, converged = minimise(loss, self.tol, self.max_iter)
        if not converged:
            message = (
                f"LogisticRegression had not converged after {n_iter:,} iterations. Raise "
                "max_iter, or raise alpha."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if labels.n_classes == 2:
            parameters = parameters - parameters[0]
        return [(parameters[:, :-1].T, parameters[:, -1])], n_iter


def _as_reported(per_class: np.ndarray) -> np.ndarray:
    return per_class[1:] - per_class[:1] if len(per_class) == 2 else per_class.copy()
