"""What every classifier with a Pyro model can do once it is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch

from genclf.data.chunks import Unseen, warn_of_unseen
from genclf.data.columns import positions
from genclf.data.probabilities import log_softmax, softmax
from genclf.data.table import Table
from genclf.densities.mixtures import log_sum_exp
from genclf.estimators.base import Classifier
from genclf.estimators.fit_summary import FitSummary, summarise_fit
from genclf.estimators.lazy import lazy_labels, lazy_per_class, lazy_per_row
from genclf.inference.fit import Fit, check_possible
from genclf.inference.monte_carlo_error import NoisyRows
from genclf.inference.uncertainty import credible_intervals
from genclf.likelihoods.tracing import as_tensors
from genclf.runtime.arguments import check_count


class ProbabilisticClassifier(Classifier, ABC):
    """Base of the generative classifiers. A class whose rows have no weight has probability 0."""

    random_state: Any
    unlabeled: str

    @property
    @abstractmethod
    def _fit(self) -> Fit: ...

    def _uses_unlabeled(self) -> bool:
        if self.unlabeled not in ("error", "use"):
            raise ValueError(f"unlabeled must be 'error' or 'use', not {self.unlabeled!r}.")
        return self.unlabeled == "use"

    def _per_class(self, values: np.ndarray, fill: float, axis: int = 1) -> np.ndarray:
        """From the classes that have rows to all of `classes_`."""
        if values.shape[axis] == len(self.classes_):
            return values
        padding = [(0, int(dimension == axis)) for dimension in range(values.ndim)]
        return np.pad(values, padding, constant_values=fill).take(self._class_sources, axis=axis)

    @property
    def _class_sources(self) -> np.ndarray:
        return positions(tuple(self.classes_.tolist()), self._fit.classes)

    @property
    def _fitted_classes(self) -> np.ndarray:
        """Those of `classes_` that have rows."""
        has_all = len(self._fit.classes) == len(self.classes_)
        return self.classes_ if has_all else self.classes_[self._class_sources >= 0]

    def _predict(
        self, X: Any, finish: Callable[[np.ndarray], np.ndarray], one_each: type | None = None
    ) -> np.ndarray:
        table, fit, noisy = self._table(X), self._fit, NoisyRows()

        def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
            if not fit.averages_draws:
                return finish(check_possible(fit.log_joint(chunk, unseen, whole=False), chunk))
            replicates = fit.replicates(chunk, unseen, whole=False)
            log_joint = check_possible(replicates[:, :, 0].copy(), chunk)
            noisy.add(replicates, chunk.row_numbers)
            return finish(log_joint)

        shape = () if one_each else (len(fit.classes),)
        found = fit.map_rows(of_chunk, table, shape, dtype=one_each or np.float64)
        noisy.warn(len(table), stacklevel=4, from_completions=fit.outcome is None)
        return found

    @lazy_per_class
    def predict_proba(self, X: Any) -> np.ndarray:
        """p(y given x): (rows, classes). A posterior averages the joint, and then normalises."""
        return self._per_class(self._predict(X, softmax), 0.0)

    @lazy_per_class
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log p(y given x): (rows, classes)."""
        return self._per_class(self._predict(X, log_softmax), -np.inf)

    @lazy_labels
    def predict(self, X: Any, costs: Any = None) -> np.ndarray:
        """The most probable class of each row, or the one of least expected cost.

        Args:
            X: The rows.
            costs: `costs[i, j]` is the cost of predicting class j when the truth is class i, in
                the order of `classes_`. A pandas frame is matched by its index and columns.
        """
        self._check_fitted()
        if costs is None:
            best = self._predict(X, lambda scores: scores.argmax(axis=1), np.int16)
            return self._fitted_classes.take(best)
        matrix = self._cost_matrix(costs)[self._class_sources >= 0]

        def cheapest(scores: np.ndarray) -> np.ndarray:
            return (softmax(scores) @ matrix).argmin(axis=1)

        return self.classes_.take(self._predict(X, cheapest, np.int16))

    def _cost_matrix(self, costs: Any) -> np.ndarray:
        classes = self.classes_.tolist()
        if isinstance(costs, pd.DataFrame):
            if odd := (set(costs.index) ^ set(classes)) | (set(costs.columns) ^ set(classes)):
                raise ValueError(
                    f"costs must have the classes {classes} as index and columns. Check {odd}."
                )
            costs = costs.reindex(index=classes, columns=classes)
        matrix = np.asarray(costs, dtype=np.float64)
        if matrix.shape != (len(classes), len(classes)):
            raise ValueError(
                f"costs has shape {matrix.shape}, but must be {len(classes), len(classes)}: "
                "a row for each true class and a column for each predicted one, in the order "
                f"{classes}."
            )
        if not np.isfinite(matrix).all():
            raise ValueError(
                "costs must be finite. Use a large number for an unacceptable mistake."
            )
        return matrix

    @lazy_per_class
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p(x, y): (rows, classes)."""
        table, fit = self._table(X), self._fit
        return self._per_class(fit.map_rows(fit.log_joint, table, (len(fit.classes),)), -np.inf)

    @lazy_per_row
    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each row. Low values mark rows unlike any class."""
        table, fit = self._table(X), self._fit
        return fit.map_rows(lambda *chunk: log_sum_exp(fit.log_joint(*chunk), axis=1), table, ())

    def predict_interval(self, X: Any, prob: float = 0.9, draws: int = 1000) -> np.ndarray:
        """An equal-tailed credible interval of p(y given x, parameters): (rows, classes, 2).

        Args:
            X: The rows. Each one's interval is the same whichever others are passed.
            prob: The share of the posterior inside the interval.
            draws: How many posterior draws to use. A large model uses fewer, down to 250.
        """
        check_count("draws", draws)
        return self._per_class(credible_intervals(self._fit, self._table(X), prob, draws), 0.0)

    @property
    def model_(self) -> Any:
        """The plain Pyro model. Call it as `model_(encode(X), y=None)`; its label site is "y"."""
        return self._fit.model

    def encode(self, X: Any) -> torch.Tensor:
        """Rows as `model_` takes them: dense float64, categories as codes, NaN if missing."""
        unseen: Unseen = {}
        x = self._fit.encode(self._table(X), unseen)
        warn_of_unseen(unseen, stacklevel=2)
        return x

    def draws(self, n: int = 1000) -> dict[str, torch.Tensor]:
        """Posterior draws of each site, draws first. A point fit has one.

        A sampled fit thins the draws that it made in `fit`, or repeats them if `n` is more.
        """
        check_count("n", n)
        return as_tensors(self._fit.draws(n))

    def summary(self) -> FitSummary:
        """The fit in words and numbers. It is a string, with the table in `.parameters`."""
        return summarise_fit(type(self).__name__, self._fit)

    def to_arviz(self, X: Any = None, y: Any = None, draws: int | None = None) -> Any:
        """The fit in the installed ArviZ's own container.

        Args:
            X: With `y`, the training rows. They add the observed data, posterior predictive and
                log likelihood, which is that of the joint p(x, y). To rank classifiers, use
                `genclf.loo(model, X, y).to_arviz()`.
            y: Their labels.
            draws: The most draws to export, over all chains.
        """
        from genclf.interop.arviz.export import export  # ArviZ is slow to import

        return export(self._fit, None if X is None else self._table(X), y, draws)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), "text/html": self.summary()._repr_html_()}
