"""A model's predictions over two columns, whatever other columns it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator

from genclf.analysis.trials import for_labelled_rows, fresh_copy
from genclf.data.columns import as_array
from genclf.data.probabilities import softmax
from genclf.data.table import Table
from genclf.data.targets import class_array
from genclf.estimators.base import Classifier
from genclf.estimators.generative import BlockClassifier
from genclf.plot.inputs import (
    Shown,
    classes_of,
    columns_with_density,
    limits,
    log_class_shares,
    observed,
    only,
    points_over,
    some_rows,
)
from genclf.runtime.threads import spans

OTHERS = {
    "marginalise": "other columns marginalised",
    "refit": "refitted on these two columns",
    "typical": "other columns at typical values",
}
MASSES = (0.9, 0.5)
MAX_OTHER_COLUMNS = 2000  # every point of the grid is a whole row
_MARGIN = 0.06
_DENSITY_MARGIN = 0.3  # contours enclose a share of the whole density, not of the part in view
_DENSITY_POINTS = 110
_CELLS_AT_ONCE = 2**22
_LOWEST = -1e12  # stands for log 0, which cannot be interpolated


@dataclass(frozen=True)
class Plane:
    x: np.ndarray
    y: np.ndarray
    proba: np.ndarray  # (y, x, classes)
    others: str  # a key of OTHERS, or "" if there are none
    log_density: np.ndarray | None = None  # (y, x, classes)
    levels: np.ndarray | None = None  # (classes, masses): the log density that encloses each


def plane_of(shown: Shown, pair: np.ndarray, others: str) -> Plane:
    if others not in ("auto", *OTHERS):
        raise ValueError(f"others must be one of {['auto', *OTHERS]}, not {others!r}.")
    generative = isinstance(shown.model, BlockClassifier)
    if shown.table.n_columns > MAX_OTHER_COLUMNS:
        if others not in ("auto", "refit"):
            raise ValueError(f"Past {MAX_OTHER_COLUMNS:,} columns, use others='refit'.")
        others = "refit"
    if others == "auto":
        try:
            return plane_of(shown, pair, "marginalise" if generative else "refit")
        except (ValueError, KeyError, IndexError, RuntimeError):
            # The model cannot do without its other columns. The plot's title says what was done.
            return plane_of(shown, pair, "typical")
    values = [
        observed(cells, shown.table.name(column))
        for column, cells in zip(pair, shown.numbers(pair).T, strict=True)
    ]
    size = 240 if len(shown.model.classes_) <= 100 else 80
    x, y = (np.linspace(*limits(each, _MARGIN), size) for each in values)
    said = others if shown.table.n_columns > 2 else ""
    if others == "marginalise":
        if not generative:
            raise ValueError("Only a generative classifier can marginalise. Use others='refit'.")
        return _marginal_plane(shown.model, pair, values, x, y, said)
    if said == "refit":
        return Plane(x, y, _refitted(shown, pair, x, y), said)
    if not generative:
        return Plane(x, y, _at_typical(shown, pair, x, y), said)
    axes = [points_over(each, _MARGIN, size) for each in values]
    return Plane(x, y, _resampled(_at_typical(shown, pair, *axes), axes, x, y), said)


def _on_grid(
    score: Callable[[np.ndarray], np.ndarray], x: np.ndarray, y: np.ndarray, n_columns: int
) -> np.ndarray:
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    scores = [score(points[rows]) for rows in spans(len(points), _CELLS_AT_ONCE // n_columns)]
    return np.concatenate(scores).reshape(len(y), len(x), -1)


def _resampled(grid: np.ndarray, axes: list[np.ndarray], x: np.ndarray, y: np.ndarray) -> Any:
    return RegularGridInterpolator(axes[::-1], grid)(tuple(np.meshgrid(y, x, indexing="ij")))


def _marginal_plane(
    model: Any, pair: np.ndarray, values: list[np.ndarray], x: np.ndarray, y: np.ndarray, said: str
) -> Plane:
    def log_joint(points: np.ndarray) -> np.ndarray:
        cells = dict(zip(pair.tolist(), points.T, strict=True))
        return model.predict_joint_log_proba(only(model, cells, len(points))).clip(_LOWEST)

    axes = [points_over(each, _DENSITY_MARGIN, _DENSITY_POINTS) for each in values]
    wide = _on_grid(log_joint, axes[0], axes[1], model.n_features_in_)
    in_view = _resampled(wide, axes, x, y)
    proba = softmax(in_view.reshape(-1, in_view.shape[2]).copy()).reshape(in_view.shape)
    if not set(pair.tolist()) <= set(columns_with_density(model)):
        return Plane(x, y, proba, said)
    shares = log_class_shares(model)
    areas = np.outer(np.gradient(axes[1]), np.gradient(axes[0])).ravel()
    levels = [_levels(each.ravel(), areas) for each in np.moveaxis(wide - shares, 2, 0)]
    return Plane(x, y, proba, said, in_view - shares, np.array(levels))


def _levels(log_density: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """NaN for a mass that the grid does not hold."""
    order = np.argsort(-log_density)
    mass = np.cumsum(np.exp(log_density[order]) * areas[order])
    return np.append(log_density[order], np.nan)[np.searchsorted(mass, MASSES)]


def _refitted(shown: Shown, pair: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cells = shown.numbers(pair)
    kept = (shown.codes >= 0) & ~np.isnan(cells).any(axis=1)
    if not kept.any():
        raise ValueError("Refitting needs y, and rows that have both columns.")
    model, classes = for_labelled_rows(fresh_copy(shown.model, 0)), classes_of(shown.model)
    if isinstance(model, Classifier):  # these settings name columns that are now gone
        model.set_params(**dict.fromkeys({"text", "categorical"} & set(model.get_params())))
    names = [shown.table.name(column) for column in pair]
    labels = class_array(classes, np.asarray(shown.model.classes_).dtype)
    model.fit(pd.DataFrame(cells[kept], columns=names), labels[shown.codes[kept]])
    return _on_grid(lambda at: _proba(model, pd.DataFrame(at, columns=names), classes), x, y, 2)


def _at_typical(shown: Shown, pair: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    table = shown.table
    typical = _typical_row(table[some_rows(len(table), 2000)])

    def proba(points: np.ndarray) -> np.ndarray:
        rows = typical.iloc[np.zeros(len(points), dtype=np.intp)].reset_index(drop=True)
        for column, cells in zip(pair, points.T, strict=True):
            rows.isetitem(column, cells)
        X = rows.to_numpy() if table.names is None else rows.set_axis(table.names, axis=1)
        return _proba(shown.model, X, classes_of(shown.model))

    return _on_grid(proba, x, y, table.n_columns)


def _typical_row(table: Table) -> pd.DataFrame:
    """Each number's median, and each other column's most common value."""
    cells = {}
    for column, kind in enumerate(table.kinds(np.arange(table.n_columns))):
        values = pd.Series(as_array(table.column(column)))
        known = values.dropna()
        if len(known):
            values = known.sort_values()[len(known) // 2 :] if kind == "number" else known.mode()
        cells[column] = values.iloc[:1].reset_index(drop=True)
    return pd.DataFrame(cells)


def _proba(model: Any, X: Any, classes: tuple[Any, ...]) -> np.ndarray:
    own = np.asarray(model.classes_)
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(X)
    else:
        scores = np.asarray(model.predict(X))[:, None] == own
    proba = np.zeros((len(scores), len(classes)))
    proba[:, [classes.index(each) for each in classes_of(model)]] = scores
    return proba
