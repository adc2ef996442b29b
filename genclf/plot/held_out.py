"""Calibration and confusion of predictions on rows that a model has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from genclf.analysis.comparison import cross_validate
from genclf.analysis.folds import count_rows, take_rows
from genclf.analysis.scores import Predictions
from genclf.analysis.trials import is_fitted, named_models, predictions_of, uses_unlabeled
from genclf.data.columns import Levels, in_order, positions
from genclf.data.ordering import declared_order, ranks, some_of
from genclf.data.targets import as_label_column, held_out_labels
from genclf.plot import style
from genclf.plot.inputs import classes_of

MAX_CONFUSED_CLASSES = 30
_FEWEST_IN_BIN = 5


def calibration(
    models: Any, X: Any, y: Any, *, cv: Any = None, groups: Any = None, ax: Any = None
) -> Any:
    """How often the likeliest class is right, against the probability that it was given.

    Args:
        models: One classifier or several, as in `compare`. Fitted ones are scored as they are,
            so give them new rows. Unfitted ones are cross-validated.
        X: The rows.
        y: Their labels.
        cv: As in `compare`, as is `groups`. It cross-validates fitted models too.
        groups: Each row's group.
        ax: Where to draw.
    """
    predictions, _, source = _predictions(models, X, y, cv, groups)
    for name, made in predictions.items():
        if not made.has_probabilities:
            raise ValueError(f"Model {name!r} has no predict_proba, so it has no calibration.")
    return draw_calibration(style.axes_or_new(ax), predictions, source)


def confusion_matrix(
    model: Any, X: Any, y: Any, *, cv: Any = None, groups: Any = None, ax: Any = None
) -> Any:
    """Counts of each true and predicted class, shaded by share of the true class.

    Past 30 classes, those with the most mistakes are shown. Arguments are as in `calibration`.
    """
    predictions, classes, source = _predictions({type(model).__name__: model}, X, y, cv, groups)
    ((name, made),) = predictions.items()
    ax = style.axes_or_new(ax, confusion_size(len(classes)))
    return draw_confusion(ax, made, classes, f"{name}, {source}")


def confusion_size(n_classes: int) -> tuple[float, float]:
    height = max(4.8, 1.8 + 0.27 * min(n_classes, MAX_CONFUSED_CLASSES))
    return height + 1.6, height


def _predictions(
    models: Any, X: Any, y: Any, cv: Any, groups: Any
) -> tuple[dict[Any, Predictions], Levels, str]:
    models = named_models(models)
    if cv is None and groups is None and all(map(is_fitted, models.values())):
        fitted = tuple(label for model in models.values() for label in classes_of(model))
        has_unlabeled = any(map(uses_unlabeled, models.values()))
        y = as_label_column(y, count_rows(X))
        codes, found = held_out_labels(y, fitted, has_unlabeled)
        if codes.min(initial=0) < 0:
            X, codes = take_rows(X, np.flatnonzero(codes >= 0)), codes[codes >= 0]
        if not set(found) & set(fitted):
            raise ValueError(f"y holds {found[:5]}, but the fitted classes are {fitted[:20]}.")
        classes = in_order([*found, *fitted])
        classes = some_of(classes, ranks(classes, declared_order(y)))
        truth = positions(found, classes)[codes]
        made = {name: predictions_of(each, X, truth, classes) for name, each in models.items()}
        return made, classes, "on the given rows"
    result = cross_validate(models, X, y, 5 if cv is None else cv, groups, 0)
    for name in models:
        if name not in result.predictions:
            raise ValueError(f"Model {name!r}: {result.table['note'][name]}")
    made = {name: result.predictions[name] for name in models}
    return made, result.task.classes, "cross-validated"


def draw_calibration(ax: Axes, predictions: dict[Any, Predictions], source: str) -> Axes:
    lowest = 0.5
    for index, made in enumerate(predictions.values()):
        rows, confidence, correct = _merged(*made.calibration_bins())
        ax.plot(confidence, correct, color=style.colour(index), linewidth=1)
        areas = 15 + 120 * np.sqrt(rows / rows.sum())
        ax.scatter(confidence, correct, areas, edgecolors="white", zorder=3, **style.look(index))
        lowest = min(lowest, confidence.min(), correct.min())
    (diagonal,) = ax.plot([lowest, 1], [lowest, 1], color=style.GREY, linestyle=":", zorder=0)
    style.label(ax, f"Calibration, {source}", "probability of the likeliest class", "share correct")
    size = Line2D([], [], color=style.GREY, marker="o", markersize=9, linestyle="")
    style.legend(ax, list(predictions), [(diagonal, "calibrated"), (size, "larger: more rows")])
    return ax


def _merged(rows: np.ndarray, *means: np.ndarray) -> list[np.ndarray]:
    """Join each bin of only a few rows to the next, since its share would be mostly noise."""
    starts, held = [0], 0
    for index, count in enumerate(rows[:-1]):
        held += count
        if held >= _FEWEST_IN_BIN and rows[index + 1 :].sum() >= _FEWEST_IN_BIN:
            starts, held = [*starts, index + 1], 0
    totals = np.add.reduceat(rows, starts)
    return [totals, *(np.add.reduceat(rows * mean, starts) / totals for mean in means)]


def draw_confusion(ax: Axes, made: Predictions, classes: Sequence[Any], title: str) -> Axes:
    names, places = list(classes), np.arange(len(classes))
    if len(classes) > MAX_CONFUSED_CLASSES:
        mistakes = np.bincount(made.truth, made.mistakes, len(classes))
        kept = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CONFUSED_CLASSES])
        places = np.full(len(classes), len(kept))
        places[kept] = np.arange(len(kept))
        names = [*(classes[code] for code in kept), f"{len(classes) - len(kept):,} others"]
    counts = np.zeros((len(names), len(names)), dtype=np.intp)
    np.add.at(counts, (places[made.truth], places[made.predicted]), 1)
    counts = counts[:MAX_CONFUSED_CLASSES]  # a row for the others would count mix-ups as right
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="share of the true class", format=PercentFormatter(1))
    cell = 72 * (confusion_size(len(names))[1] - 1.8) / len(names)  # points
    size = min(10, 1.3 * cell / max(len(str(counts.max())), 2))
    for row, column in np.argwhere(counts >= (len(names) > 8)):
        ink = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=size)
    style.name_ticks(ax.xaxis, names, 20)
    style.name_ticks(ax.yaxis, names[: len(counts)], 20)
    ax.tick_params(labelsize="small" if len(names) > 12 else "medium")
    style.label(ax, title, "predicted class", "true class")
    return ax
