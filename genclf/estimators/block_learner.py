"""Fit a classifier of blocks from a table, from batches or from Dask partitions."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from genclf.data.cells import check_is_categorical
from genclf.data.columns import Column, Levels, in_order
from genclf.data.schema import Schema
from genclf.data.strays import Locate, StrayRows, check_not_numbers, naming_the_row, row_of
from genclf.data.table import Table, as_table, is_dask
from genclf.data.targets import (
    as_label_column,
    check_is_classes,
    check_same_kind_of_labels,
    class_array,
    count_classes,
    label_dtype,
    marks_unlabeled,
    read_labels,
    unlabeled_rows,
    with_marks_as_null,
)
from genclf.data.weights import are_shares, as_counts, as_weights, check_some_weight, count_weighted
from genclf.engines.settings import Inference, Plan
from genclf.estimators.changed_settings import with_current_settings
from genclf.estimators.declarations import Feature, check_batch_types, declare, guessed_categories
from genclf.estimators.learned import Learned
from genclf.estimators.probabilistic import ProbabilisticClassifier
from genclf.inference.block_fit import BlockFit
from genclf.inference.forgetting import BETWEEN_BATCHES
from genclf.inference.semi_supervised import Unlabeled
from genclf.likelihoods.label import LabelPrior, checked_label_prior
from genclf.runtime.arguments import seed_from
from genclf.statistics.summary import Summary, add_all, summarise

_UNLABELED_IN_BATCHES = (
    "Unlabeled rows, with a label of null or -1, must all be in memory at once, not in batches. "
    "Use fit."
)


class BlockLearner(ProbabilisticClassifier):
    """Every way in gives a summary of the rows, and the fit follows from that."""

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
            sample_weight: How many times each row counts. Weights that sum to 1 are shares of the
                table, so equal shares give the unweighted fit.
        """
        if is_dask(X):
            return self._fit_partitions(X, y, sample_weight)
        table, labels, weights = self._read(X, y, sample_weight)
        labels = with_marks_as_null(labels) if self._uses_unlabeled() else labels
        weights = as_counts(weights)
        learned = self._begin(table, X, labels, lambda: count_classes(labels, weights))
        summary = summarise(learned.declarations, table, labels, weights, self._uses_unlabeled())
        unlabeled = None
        if summary.class_rows.sum() < len(table):
            rows = unlabeled_rows(labels, weights)
            if len(rows):
                row_weights = np.ones(len(rows)) if weights is None else weights[rows]
                unlabeled = Unlabeled(table[rows], row_weights)
                summary += unlabeled.categories(learned.declarations, summary.classes)
        learned.summary = summary
        declared = self._declared_categorical(table, X)
        return self._finish(learned, declared, partial(row_of, table), unlabeled)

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
        learned.summary = partitions.summarise(learned.forgetter)
        return self._finish(learned, self._declared_categorical(table, example), partitions.row_of)

    def fit_batches(self, batches: Iterable[tuple[Any, ...]]) -> Self:
        """`fit` on batches of `(X, y)` or `(X, y, sample_weight)`, holding one at a time."""
        stream = iter(batches)
        first = next(stream, None)
        if first is None:
            raise ValueError("There are no batches, so the table is empty.")
        table, labels, _ = self._read(*first)
        learned = self._begin(table, first[0], labels, lambda: count_classes(labels, None))
        declared, n_rows = self._declared_categorical(table, first[0]), 0
        n_weighted, strays = 0, StrayRows()

        def summaries() -> Iterable[Summary]:
            nonlocal n_rows, n_weighted
            for batch in chain([first], stream):
                table, labels, weights = self._read(*batch)
                table, n_rows = table.renumbered(n_rows), n_rows + len(table)
                n_weighted += count_weighted(weights, len(table))
                if len(table):
                    summary = self._summarise_batch(learned, table, labels, weights)
                    strays.note(table, guessed_categories(learned.declarations, summary, declared))
                    check_batch_types(learned.declarations, summary, table, declared)
                    yield summary

        summary = add_all(summaries(), learned.forgetter.bounded)
        self._refuse_marks(summary.classes)
        learned.summary = summary.as_counts(n_weighted)
        return self._finish(learned, declared, strays.locate)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. Batches give what one `fit` gives, also if classes or categories come late.

        Closed forms are solved when the model is next used, so a stream of batches costs one solve.
        A setting that has changed applies to all rows so far, or is refused if it needs them again.

        Args:
            X: The batch's rows.
            y: Their labels.
            classes: Classes to list in `classes_` even before they have rows.
            sample_weight: How many times each row counts. Weights that sum to 1 are shares of
                this batch.
        """
        table, labels, weights = self._read(X, y, sample_weight)
        weights = as_counts(weights)
        listed: Levels = ()
        if classes is not None:
            listed = read_labels(as_label_column(classes), range(len(classes)))[1]
        if self.__sklearn_is_fitted__():
            learned = replace(self._learned, solved=None, imputation=None, **self._settings())
            if learned.summary is None:
                learned.check_streams()
                raise ValueError(
                    "This model was saved in format 1 without its statistics, so no rows can be "
                    "added. Use fit on all the rows."
                )
        else:
            learned = self._begin(
                table, X, labels, lambda: len(listed) or count_classes(labels, None)
            )
        Schema.of(table)  # refuses an empty batch
        if learned.summary:
            learned.schema.check(table, type(self).__name__)
            learned = with_current_settings(learned, self._features, table, X)
        summary = self._summarise_batch(learned, table, labels, weights)
        earlier = learned.summary
        declared = self._declared_categorical(table, X)
        check_batch_types(learned.declarations, summary, table, declared)
        if earlier:
            check_same_kind_of_labels(earlier.classes, summary.classes)
            summary = earlier + summary
            _warn_of_shares(summary)
        if not (earlier and marks_unlabeled(earlier.classes)):  # else -1 is known to be a class
            self._refuse_marks(summary.classes)
        with naming_the_row(partial(row_of, table)):
            for _, name, levels in guessed_categories(learned.declarations, summary, declared):
                check_not_numbers(levels, name)
        learned.summary = summary.over(in_order(summary.classes + listed))
        check_some_weight(summary.class_weights.sum())
        if classes is None:
            check_is_classes(summary.classes, summary.class_rows, whole_table=False)
        learned.summary = learned.forgetter.bounded(learned.summary, BETWEEN_BATCHES)
        if not learned.can_wait:
            learned.solve()
        elif not earlier or earlier.layout != summary.layout:
            learned.check_binds()  # what it refuses, no later batch could mend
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
        seed = seed_from(self.random_state)
        return Learned(schema, declarations, None, label_dtype(y), seed=seed, **settings)

    def _summarise_batch(
        self, learned: Learned, table: Table, y: Column, weights: np.ndarray | None
    ) -> Summary:
        learned.schema.check(table, type(self).__name__)
        learned.check_streams()
        summary = summarise(learned.declarations, table, y, weights, self._uses_unlabeled())
        if summary.class_rows.sum() < len(table):
            raise ValueError(_UNLABELED_IN_BATCHES)
        return summary

    def _refuse_marks(self, classes: Levels) -> None:
        if self._uses_unlabeled() and marks_unlabeled(classes):
            raise ValueError(_UNLABELED_IN_BATCHES)

    def _finish(
        self,
        learned: Learned,
        declared: np.ndarray,
        locate: Locate,
        unlabeled: Unlabeled | None = None,
    ) -> Self:
        summary = learned.summary
        assert summary
        check_some_weight(summary.class_weights.sum())
        check_is_classes(summary.classes, summary.class_rows)
        checked_label_prior(learned.label_prior, summary.classes)
        n_rows = int(summary.class_rows.sum()) + (len(unlabeled.table) if unlabeled else 0)
        for _, name, levels in guessed_categories(learned.declarations, summary, declared):
            with naming_the_row(locate):
                check_is_categorical(levels, n_rows, name)
        learned.solve(unlabeled)
        learned.forget_rows(unlabeled)
        return self._keep(learned, summary.classes)

    def _keep(self, learned: Learned, classes: Levels) -> Self:
        self._record(learned.schema, class_array(classes, learned.label_dtype))
        self._learned = learned
        return self


def _warn_of_shares(summary: Summary) -> None:
    if are_shares(summary.class_weights.sum()):
        warnings.warn(
            "The sample weights of all batches together sum to 1, so the model counts them as one "
            "row. If they are shares, multiply them by the number of rows, or use fit_batches.",
            stacklevel=3,
        )
