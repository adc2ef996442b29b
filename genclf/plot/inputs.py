"""The rows that a plot shows, and the values at which it asks the model."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from genclf.analysis.trials import fresh_copy, is_fitted
from genclf.data.columns import Levels
from genclf.data.matrices import dense
from genclf.data.ordering import declared_order, ranks, some_of
from genclf.data.table import FrameTable, Table, as_table
from genclf.data.targets import as_label_column, class_indices
from genclf.estimators.generative import BlockClassifier
from genclf.likelihoods.multinomial import Multinomial

_RANKING_CELLS = 2**22
_PAIRED = 8  # the best single columns, among which the best pair is sought


@dataclass(frozen=True)
class Shown:
    """A fitted model, with rows labelled by position in its classes."""

    model: Any
    table: Table
    codes: np.ndarray  # -1 where a row has no label
    label_order: Levels = ()  # what ordered labels declare

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> "Shown":
        table = as_table(X)
        if not is_fitted(model):
            model = fresh_copy(model, 0).fit(X, y)
        names = getattr(model, "feature_names_in_", None)
        if names is not None and table.names not in (None, tuple(names)):
            raise ValueError(f"X must have the columns of the fit, in order: {list(names)[:20]}.")
        if (width := getattr(model, "n_features_in_", table.n_columns)) != table.n_columns:
            raise ValueError(f"X has {table.n_columns} columns, but the model has {width}.")
        if y is None:
            return cls(model, table, np.full(len(table), -1))
        y = as_label_column(y, len(table))
        codes = class_indices(y, classes_of(model), len(table), allow_missing=True)
        return cls(model, table, codes, declared_order(y))

    def in_label_order(self, codes: np.ndarray) -> np.ndarray:
        """Some of the classes, in the order in which a legend lists them."""
        return codes[ranks(some_of(classes_of(self.model), codes), self.label_order)]

    @property
    def kinds(self) -> np.ndarray:
        """How the model reads each column; "" if it does not."""
        table, everything = self.table, np.arange(self.table.n_columns)
        if not hasattr(self.model, "feature_kinds_"):
            return np.array(table.kinds(everything))
        names = getattr(self.model, "feature_names_in_", None)
        names = map(table.name, range(table.n_columns)) if names is None else names
        read = self.model.feature_kinds_
        return np.array([read.get(name, "") for name in names])

    def numbers(self, columns: Any) -> np.ndarray:
        return dense(self.table.numbers(np.asarray(columns)))

    def by_separation(self, columns: np.ndarray) -> np.ndarray:
        """The numeric columns that vary, those that best tell the classes apart first."""
        frame, codes = self._sample(columns)
        total = frame.var()
        left = (frame - frame.groupby(codes).transform("mean")).var() / total
        return left[total > 0].round(9).sort_values(kind="stable").index.to_numpy()

    def best_pair(self) -> np.ndarray:
        """The two numeric columns of least Wilks' lambda."""
        ranked = self.by_separation(np.flatnonzero(self.kinds == "number"))[:_PAIRED]
        if len(ranked) < 2:
            raise ValueError("This plot needs two numeric columns that vary.")
        frame, codes = self._sample(ranked)
        total = frame.corr()
        within = ((frame - frame.groupby(codes).transform("mean")) / frame.std()).cov()

        def wilks(pair: list[int]) -> float:
            with np.errstate(invalid="ignore"):  # columns that are never observed together
                top, bottom = (np.linalg.det(each.loc[pair, pair]) for each in (within, total))
            return round(top / bottom, 9) if bottom > 1e-6 else np.inf

        return np.sort(min(map(list, combinations(ranked, 2)), key=wilks))

    def _sample(self, columns: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        rows = some_rows(len(self.table), max(_RANKING_CELLS // max(len(columns), 1), 100))
        values = dense(self.table[rows].numbers(columns))
        return pd.DataFrame(values, columns=columns), self.codes[rows]


def classes_of(model: Any) -> Levels:
    return tuple(pd.Index(model.classes_, tupleize_cols=False))


def some_rows(n_rows: int, most: int) -> np.ndarray:
    """In random order, so that no class is drawn over the others."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


def check_has_blocks(model: Any, plot: str) -> None:
    if not isinstance(model, BlockClassifier):
        raise ValueError(
            f"{plot} needs a generative classifier made of likelihoods, such as NaiveBayes or "
            f"QDA, not {type(model).__name__}."
        )


def columns_with_density(model: BlockClassifier) -> list[int]:
    """Text and word counts have none of their own: they are modelled given their total."""
    return sorted(
        column
        for block in model.model_.blocks[1:]
        if block.likelihood.kind != "text" and not isinstance(block.likelihood, Multinomial)
        for column in block.columns.tolist()
    )


def only(model: Any, cells: dict[int, np.ndarray], n_rows: int) -> Table:
    """Rows that have these columns, and all others missing."""
    missing = np.full(n_rows, np.nan)
    columns = [cells.get(column, missing) for column in range(model.n_features_in_)]
    return FrameTable(columns, None, n_rows, "numpy")


def log_class_shares(model: BlockClassifier) -> np.ndarray:
    """log p(y), with 0 for an impossible class, so that it can be subtracted from a log joint."""
    return np.nan_to_num(model.predict_joint_log_proba(only(model, {}, 1))[0], neginf=0.0)


def observed(values: np.ndarray, name: str) -> np.ndarray:
    values = values[np.isfinite(values)]
    if not len(values) or values.min() == values.max():
        raise ValueError(f"Column {name!r} does not vary in these rows. Choose another.")
    return values


def is_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def limits(values: np.ndarray, margin: float) -> tuple[float, float]:
    """The range with a margin, but not past a 0 or 1 that may bound the model's support."""
    least, most = values.min(), values.max()
    low, high = least - margin * (most - least), most + margin * (most - least)
    if least >= 0:
        low, high = max(low, least / 2), min(high, (most + 1) / 2) if most <= 1 else high
    return (np.ceil(low), np.floor(high)) if is_whole(values) else (low, high)


def points_over(values: np.ndarray, margin: float, n_points: int) -> np.ndarray:
    """Whole numbers where the values are, since a model of counts takes no others."""
    points = np.linspace(*limits(values, margin), n_points)
    return np.unique(points.round() if is_whole(values) else points)
