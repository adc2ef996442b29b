"""Decision regions over two columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import distance_transform_edt

from genclf.analysis.trials import fresh_copy
from genclf.data.schema import select_columns
from genclf.engines.settings import Plan
from genclf.plot import style
from genclf.plot.inputs import Shown, classes_of, is_whole, some_rows
from genclf.plot.planes import MASSES, OTHERS, Plane, plane_of

MAX_POINTS = 3000
_JITTERED_RANGE = 30  # whole numbers this close together would hide each other
_LISTED_CLASSES = 16  # more are named only in their regions
_REGION_NAME: dict[str, Any] = {"ha": "center", "va": "center", "size": "x-small", "clip_on": True}
_DASHES: Any = ("dotted", "dashed")  # of each of MASSES; boundaries are solid


def decision_regions(
    model: Any, X: Any, y: Any = None, columns: Any = None, *, others: str = "auto", ax: Any = None
) -> Any:
    """The predicted class over two numeric columns, paler where it is less sure, with the rows.

    A generative model also gets the contours that hold 50% and 90% of each class's density.

    Args:
        model: Any classifier. If it is not fitted, a copy is fitted on `X` and `y`.
        X: The rows, with all the model's columns.
        y: Their labels.
        columns: Two names or positions. None takes the pair that best separates the classes.
        others: What to do with the other columns: "marginalise" them, "refit" without them, or
            hold them at "typical" values. "auto" takes the first that the model allows.
        ax: Where to draw.
    """
    shown = Shown.of(model, X, y)
    pair = _pair(shown, X, columns)
    plane, ax = plane_of(shown, pair, others), style.axes_or_new(ax)
    _draw(ax, shown, pair, plane, type(model).__name__)
    _legend(ax, shown, plane)
    return ax


def map_vs_bayes(model: Any, X: Any, y: Any, columns: Any = None, *, ax: Any = None) -> Any:
    """`decision_regions` of one generative model, fitted by MAP and by its full posterior.

    Both copies are fitted on `X` and `y`. `ax` is two Axes, or one to divide.
    """
    if not hasattr(model, "inference"):
        raise ValueError(f"map_vs_bayes needs a generative classifier, not {type(model).__name__}.")
    own = Plan.of(model.inference)
    fits = {
        title: Shown.of(fresh_copy(model, 0).set_params(inference=inference), X, y)
        for title, inference in (
            ("MAP", model.inference if own.name == "map" else "map"),
            ("Full posterior", "auto" if own.is_point else model.inference),
        )
    }
    pair, ax = _pair(fits["MAP"], X, columns), style.axes_or_new(ax, (10.5, 4.2))
    for panel, (title, shown) in zip(style.panels_of(ax, 2), fits.items(), strict=True):
        plane = plane_of(shown, pair, "auto")
        _draw(panel, shown, pair, plane, title)
    _legend(panel, shown, plane)
    return ax


def _pair(shown: Shown, X: Any, columns: Any) -> np.ndarray:
    if columns is None:
        return shown.best_pair()
    pair = select_columns(columns, shown.table, X)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"columns must be two different columns, not {columns!r}.")
    for column, kind in zip(pair, shown.kinds[pair], strict=True):
        if kind != "number":
            raise ValueError(
                f"The model does not read column {shown.table.name(column)!r} as a number. "
                "Choose two that it does."
            )
    return pair


def _draw(ax: Axes, shown: Shown, pair: np.ndarray, plane: Plane, title: str) -> None:
    classes, winner = classes_of(shown.model), plane.proba.argmax(axis=2)
    second, first = np.moveaxis(np.sort(plane.proba, axis=2)[..., -2:], 2, 0)[[0, -1]]
    colours = to_rgba_array([style.colour(index) for index in range(len(classes))])[winner]
    colours[..., 3] = 0.33 - 0.3 * np.sqrt(second / first)
    extent = (plane.x[0], plane.x[-1], plane.y[0], plane.y[-1])
    ax.imshow(colours, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")

    few = len(classes) <= len(style.COLOURS)
    for index in np.unique(winner):
        wins = winner == index
        lead = plane.proba[..., index] - np.where(wins, second, first)
        _contour(ax, plane, lead, 0, colors=style.GREY, linewidths=0.7)
        if not few and wins.mean() > 0.004:  # colours repeat, so regions carry their names
            depth = distance_transform_edt(np.pad(wins, 1))[1:-1, 1:-1]
            row, column = np.unravel_index(depth.argmax(), depth.shape)
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            name = style.shown(classes[index], 18)
            ax.text(plane.x[column], plane.y[row], name, bbox=box, **_REGION_NAME, **style.LITERAL)
    if few and plane.log_density is not None and plane.levels is not None:
        for (index, mass), level in np.ndenumerate(plane.levels):
            line = {"colors": style.colour(index), "linestyles": _DASHES[mass], "linewidths": 1.4}
            _contour(ax, plane, plane.log_density[..., index], level, **line)

    _scatter(ax, shown, pair, extent)
    title += f", {OTHERS[plane.others]}" if plane.others else ""
    ax.set_title(title, fontsize="medium", **style.LITERAL)


def _scatter(ax: Axes, shown: Shown, pair: np.ndarray, extent: tuple[float, ...]) -> None:
    rows = some_rows(len(shown.codes), MAX_POINTS)
    cells, codes = shown.numbers(pair)[rows], shown.codes[rows]
    names, view = [style.shown(shown.table.name(c)) for c in pair], np.reshape(extent, (2, 2))
    for axis, values in enumerate(cells.T):
        if np.ptp(view[axis]) <= _JITTERED_RANGE and is_whole(values[np.isfinite(values)]):
            values += np.random.default_rng(axis).uniform(-0.25, 0.25, len(values))
            names[axis] += " (jittered)"
            view[axis] += (-0.4, 0.4)
    for code in np.unique(codes):
        look = style.look(code) if code >= 0 else {"color": style.GREY, "marker": "."}
        size = 45 if len(rows) < 60 else 22 if len(rows) < 600 else 12
        x, y = cells[codes == code].T
        ax.scatter(x, y, size, edgecolors="white", linewidths=0.4, **look)
    ax.set(xlim=view[0], ylim=view[1])
    style.label(ax, "", *names)


def _contour(ax: Axes, plane: Plane, heights: np.ndarray, level: float, **line: Any) -> None:
    if heights.min() < level < heights.max():
        ax.contour(plane.x, plane.y, heights, [level], **line)


def _legend(ax: Axes, shown: Shown, plane: Plane) -> None:
    classes = classes_of(shown.model)
    keys: list[tuple[Any, str]] = [(Patch(color=style.GREY, alpha=0.15), "paler: less sure")]
    if plane.levels is not None and len(classes) <= len(style.COLOURS):
        keys += [
            (Line2D([], [], color=style.GREY, linestyle=dashes), f"{mass:.0%} of a class")
            for mass, dashes in zip(MASSES, _DASHES, strict=True)
        ]
    listed = classes if len(classes) <= _LISTED_CLASSES else ()
    style.legend(ax, listed, keys, shown.in_label_order(np.arange(len(listed))))
