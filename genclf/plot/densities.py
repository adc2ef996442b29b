"""Each feature's fitted distribution in each class, over the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from genclf.data.columns import factorize
from genclf.data.ordering import reordered
from genclf.data.schema import select_columns
from genclf.data.targets import class_array
from genclf.plot import style
from genclf.plot.inputs import (
    Shown,
    check_has_blocks,
    classes_of,
    columns_with_density,
    is_whole,
    log_class_shares,
    observed,
    only,
    points_over,
)

DEFAULT_PANELS = 6
MAX_PANELS = 60
_LEVELS = 12
_BINS = 30
_FEWEST_FOR_BARS = 10  # fewer rows get a tick each, since their spikes would dwarf the rest


def class_densities(model: Any, X: Any, y: Any, columns: Any = None, *, ax: Any = None) -> Any:
    """A panel for each column: the model's distribution in each class, over the rows' histogram.

    Of many classes or categories, the most common are shown.

    Args:
        model: A generative classifier. If it is not fitted, a copy is fitted on `X` and `y`.
        X: The rows, with all the model's columns.
        y: Their labels.
        columns: Names or positions. None takes up to six, the most separating numbers first.
        ax: An Axes for each column, or one to divide.
    """
    check_has_blocks(model, "class_densities")
    shown = Shown.of(model, X, y)
    chosen, kinds, classes = _columns(shown, X, columns), shown.kinds, classes_of(shown.model)
    drawn = shown.in_label_order(_most_common(shown.codes, len(style.COLOURS)))
    n_rows, n_columns = style.panel_shape(len(chosen))
    size = (3.1 * n_columns + 1.4, 2.7 * n_rows) if len(chosen) > 1 else (7, 4.4)
    ax = style.axes_or_new(ax, size)
    panels = style.panels_of(ax, len(chosen))
    for panel, column in zip(panels, chosen.tolist(), strict=True):
        (_numbers if kinds[column] == "number" else _categories)(panel, shown, column, drawn)
    keys = [
        (Patch(color=style.GREY, alpha=0.3), "data"),
        (Line2D([], [], color=style.GREY), "model"),
    ]
    if len(drawn) < len(classes):
        keys.append((Line2D([], [], linestyle=""), f"{len(drawn)} of {len(classes):,} classes"))
    style.legend(panels[n_columns - 1], [classes[code] for code in drawn], keys)
    return ax


def _columns(shown: Shown, X: Any, columns: Any) -> np.ndarray:
    possible = np.array(columns_with_density(shown.model), dtype=np.intp)
    if columns is None:
        if not len(possible):
            raise ValueError("No column has a density of its own: text and word counts have none.")
        is_number = shown.kinds[possible] == "number"
        ranked = np.concatenate([shown.by_separation(possible[is_number]), possible[~is_number]])
        return np.sort(ranked[:DEFAULT_PANELS]).astype(np.intp)
    chosen = select_columns(columns, shown.table, X)
    if not 1 <= len(chosen) <= MAX_PANELS:
        raise ValueError(f"Choose from 1 to {MAX_PANELS} columns, not {len(chosen):,}.")
    if len(lacking := np.setdiff1d(chosen, possible)):
        raise ValueError(
            f"Column {shown.table.name(lacking[0])!r} has no density of its own: it is unused, "
            "constant, text or a word count. Choose another."
        )
    return chosen


def _most_common(codes: np.ndarray, most: int) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0])
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def _density(model: Any, column: int, points: np.ndarray) -> np.ndarray:
    """p(point given class): (points, classes)."""
    log_joint = model.predict_joint_log_proba(only(model, {column: points}, len(points)))
    return np.exp(log_joint - log_class_shares(model))


def _numbers(ax: Axes, shown: Shown, column: int, drawn: np.ndarray) -> None:
    name, cells = shown.table.name(column), shown.numbers([column])[:, 0]
    values = observed(cells, name)
    edges = np.linspace(values.min(), values.max(), _BINS + 1)
    if is_whole(values):  # each bin takes equally many whole numbers
        step = np.ceil((np.ptp(values) + 1) / _BINS)
        edges = np.arange(values.min() - 0.5, values.max() + step, step)
    points = points_over(values, 0.1, 300)
    density = _density(shown.model, column, points)
    for index, code in enumerate(drawn):
        own = cells[(shown.codes == code) & np.isfinite(cells)]
        if len(own) < _FEWEST_FOR_BARS:
            ax.vlines(own, 0, 0.08, style.colour(index), transform=ax.get_xaxis_transform())
        else:
            heights = np.histogram(own, edges, density=True)[0]
            ax.stairs(heights, edges, fill=True, alpha=0.3, color=style.colour(index))
        marked = None if len(points) <= _BINS else [int(density[:, code].argmax())]
        ax.plot(points, density[:, code], markevery=marked, markersize=5, **style.look(index))
    ax.set_ylim(bottom=0)
    ax.locator_params(nbins=5)
    style.label(ax, x=style.shown(name), y="density")


def _categories(ax: Axes, shown: Shown, column: int, drawn: np.ndarray) -> None:
    name, (codes, levels) = shown.table.name(column), factorize(shown.table.column(column))
    fitted = shown.model.categories_.get(name, levels)
    if fitted and isinstance(fitted[0], str):
        levels = tuple(map(str, levels))  # as the fit names intervals
    (codes, levels), known = reordered(codes, levels, fitted), set(fitted)
    codes = np.where(np.array([level in known for level in levels] + [False])[codes], codes, -1)
    if not len(kept := _most_common(codes, _LEVELS)):
        raise ValueError(f"Column {name!r} has no known value in these rows. Choose another.")
    names = tuple(levels[level] for level in kept)
    shares = _density(shown.model, column, class_array(names, np.dtype(object)))
    width = 0.8 / len(drawn)
    for index, code in enumerate(drawn):
        counts = np.bincount(codes[(shown.codes == code) & (codes >= 0)], minlength=len(levels))
        places = np.arange(len(kept)) - 0.4 + width * (index + 0.5)
        heights = counts[kept] / max(counts.sum(), 1)
        ax.bar(places, heights, width, alpha=0.3, color=style.colour(index))
        ax.plot(places, shares[:, code], linestyle="", markersize=5, **style.look(index))
    style.name_ticks(ax.xaxis, names, 14)
    part = f" ({len(kept)} of {len(levels):,} values)" if len(kept) < len(levels) else ""
    style.label(ax, x=style.shown(name) + part, y="probability")
