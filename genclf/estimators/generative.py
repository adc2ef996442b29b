"""Classifiers made of a label prior and likelihood blocks."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from genclf.data.columns import Column, Levels, in_order, positions
from genclf.data.schema import Schema
from genclf.data.table import Table, as_table, is_dask
from genclf.data.targets import (
    as_label_column,
    check_is_classes,
    class_array,
    count_classes,
    label_dtype,
    read_labels,
    unlabeled_rows,
)
from genclf.data.weights import as_weights, check_some_weight
from genclf.estimators.declarations import Feature, check_batch_types, check_categories, declare
from genclf.estimators.learned import Learned
from genclf.estimators.probabilistic import ProbabilisticClassifier, check_count, seed_from
from genclf.estimators.sampling import simulated_table
from genclf.inference.block_fit import BlockFit
from genclf.inference.evidence import evidence
from genclf.inference.marginal import log_marginal_likelihood
from genclf.inference.semi_supervised import Unlabeled
from genclf.inference.settings import Inference, Plan
from genclf.likelihoods.label import LabelPrior, checked_label_prior
from genclf.statistics.summary import Summary, add_all, summarise


class BlockClassifier(ProbabilisticClassifier):
    """Base of the classifiers whose likelihood is a product of blocks."""

    label_prior: LabelPrior
    inference: Inference

    @abstractmethod
    def _features(self, table: Table, X: Any) -> Sequence[Feature]: ...

    def _declared_categorical(self, table: Table, X: Any) -> np.ndarray:
        """The columns that the user made categorical, which are not second-guessed."""
        return np.arange(table.n_columns)

    @property
    def _fit(self) -> BlockFit:
        self._check_fitted()
        return self._learned.fit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Reduce the rows to statistics in one pass, and infer the parameters from those.

        Args:
            X: An array, a pandas, Polars or Dask frame, a tensor or a sparse matrix.
            y: A label of any type for each row.
            sample_weight: How many times each row counts.
        """
        if is_dask(X):
            return self._fit_partitions(X, y, sample_weight)
        table, labels, weights = self._read(X, y, sample_weight)
        learned = self._begin(table, X, labels, lambda: count_classes(labels, weights))
        summary = summarise(learned.declarations, table, labels, weights, self._uses_unlabeled())
        unlabeled = None
        if summary.class_rows.sum() < len(table):
            rows = unlabeled_rows(labels, weights)
            if len(rows):
                unlabeled = Unlabeled(
                    table[rows], np.ones(len(rows)) if weights is None else weights[rows]
                )
                summary += unlabeled.categories(learned.declarations, summary.classes)
        return self._finish(
            replace(learned, summary=summary), self._declared_categorical(table, X), unlabeled
        )

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> Self:
        from genclf.interop import dask  # an optional dependency

        if self._uses_unlabeled():
            raise ValueError(
                "unlabeled='use' needs all the rows in memory. Call .compute() on a sample."
            )
        example, labels = dask.example(X), as_label_column(dask.example(y))
        table, partitions = as_table(example), dask.Partitions(X, y, sample_weight)
        learned = self._begin(table, example, labels, partitions.n_classes)
        learned.check_streams()
        learned.summary = partitions.summarise(learned.declarations)
        return self._finish(learned, self._declared_categorical(table, example))

    def fit_batches(self, batches: Iterable[tuple[Any, ...]]) -> Self:
        """`fit` on batches of `(X, y)` or `(X, y, sample_weight)`, holding one at a time."""
        stream = iter(batches)
        first = next(stream, None)
        if first is None:
            raise ValueError("There are no batches, so the table is empty.")
        table, labels, _ = self._read(*first)
        learned = self._begin(table, first[0], labels, lambda: count_classes(labels, None))
        declared, n_rows = self._declared_categorical(table, first[0]), 0

        def summaries() -> Iterable[Summary]:
            nonlocal n_rows
            for batch in chain([first], stream):
                table, labels, weights = self._read(*batch)
                table, n_rows = table.renumbered(n_rows), n_rows + len(table)
                if len(table):
                    summary = self._summarise_batch(learned, table, labels, weights)
                    check_batch_types(learned.declarations, summary, table, declared)
                    yield summary

        return self._finish(replace(learned, summary=add_all(summaries())), declared)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. Batches give what one `fit` gives, also if classes or categories come late.

        Closed forms are solved when the model is next used, so a stream of batches costs one solve.

        Args:
            X: The batch's rows.
            y: Their labels.
            classes: Classes to list in `classes_` even before they have rows.
            sample_weight: How many times each row counts.
        """
        table, labels, weights = self._read(X, y, sample_weight)
        listed = (
            () if classes is None else read_labels(as_label_column(classes), range(len(classes)))[1]
        )
        if self.__sklearn_is_fitted__():
            learned = replace(self._learned, solved=None, **self._settings())
            if learned.summary is None:
                raise ValueError(
                    "This fit needed all its rows, and has not kept them, so none can be added. "
                    "Use fit on all the rows or, if missing cells are the cause, use "
                    "partial_fit throughout."
                )
        else:
            learned = self._begin(
                table, X, labels, lambda: len(listed) or count_classes(labels, None)
            )
        Schema.of(table)  # refuses an empty batch
        summary = self._summarise_batch(learned, table, labels, weights)
        earlier = learned.summary
        check_batch_types(
            learned.declarations, summary, table, self._declared_categorical(table, X)
        )
        if earlier and {isinstance(c, str) for c in earlier.classes}.isdisjoint(
            isinstance(c, str) for c in summary.classes
        ):
            raise ValueError(
                f"Labels such as {summary.classes[0]!r} follow labels such as "
                f"{earlier.classes[0]!r}. Convert them to one type."
            )
        summary = earlier + summary if earlier else summary
        learned.summary = summary.over(in_order(summary.classes + listed))
        check_some_weight(summary.class_weights.sum())
        check_is_classes(
            summary.classes if classes is None else (), summary.class_rows, whole_table=False
        )
        if not learned.can_wait:
            learned.solve()
        elif not earlier or earlier.layout != summary.layout:
            learned.bind()  # what it refuses, no later batch could mend
        return self._keep(learned, learned.summary.classes)

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Table, Column, np.ndarray | None]:
        table = as_table(X)
        return table, as_label_column(y, len(table)), as_weights(sample_weight, len(table))

    def _settings(self) -> dict[str, Any]:
        return {
            "label_prior": checked_label_prior(self.label_prior),
            "plan": Plan.of(self.inference),
        }

    def _begin(self, table: Table, X: Any, y: Column, n_classes: Callable[[], int]) -> Learned:
        schema, settings = Schema.of(table), self._settings()
        declarations = declare(self._features(table, X), table, X, n_classes)
        return Learned(
            schema,
            declarations,
            None,
            label_dtype(y),
            seed=seed_from(self.random_state),
            **settings,
        )

    def _summarise_batch(
        self, learned: Learned, table: Table, y: Column, weights: np.ndarray | None
    ) -> Summary:
        learned.schema.check(table, type(self).__name__)
        learned.check_streams()
        summary = summarise(learned.declarations, table, y, weights, self._uses_unlabeled())
        if summary.class_rows.sum() < len(table):
            raise ValueError(
                "Unlabeled rows must all be in memory at once, not in batches. Use fit."
            )
        return summary

    def _finish(
        self, learned: Learned, declared: np.ndarray, unlabeled: Unlabeled | None = None
    ) -> Self:
        summary = learned.summary
        assert summary
        check_some_weight(summary.class_weights.sum())
        check_is_classes(summary.classes, summary.class_rows)
        checked_label_prior(learned.label_prior, summary.classes)
        check_categories(
            learned.declarations, summary, declared, len(unlabeled.table) if unlabeled else 0
        )
        learned.solve(unlabeled)
        learned.forget_rows()
        return self._keep(learned, summary.classes)

    def _keep(self, learned: Learned, classes: Levels) -> Self:
        self._record(learned.schema, class_array(classes, learned.label_dtype))
        self._learned = learned
        return self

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
        return X, self.classes_[self._class_sources >= 0][codes]

    def with_label_prior(self, prior: LabelPrior) -> Self:
        """A copy for other class frequencies, with no refit. `prior` is as `label_prior`."""
        self._check_fitted()
        changed = copy(self)
        changed._learned = self._learned.with_label_prior(
            checked_label_prior(prior, tuple(self.classes_.tolist()))
        )
        changed.label_prior = prior
        return changed

    def log_marginal_likelihood(self) -> float:
        """log p(X, y) of the training rows, for conjugate blocks with priors that you stated."""
        return log_marginal_likelihood(self._fit)
