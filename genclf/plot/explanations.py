"""Why a row got its class."""

from numbers import Integral
from typing import Any

import numpy as np

from genclf.data.columns import positions
from genclf.data.table import as_table
from genclf.plot import style
from genclf.plot.inputs import check_has_blocks, classes_of

MAX_TERMS = 14


def evidence(model: Any, X: Any, row: int = 0, classes: Any = None, *, ax: Any = None) -> Any:
    """Each term's log evidence for one class against another. The bars sum to the log odds.

    Args:
        model: A fitted generative classifier.
        X: Rows with all the model's columns.
        row: The position of the row to explain.
        classes: The two classes. None takes the row's two likeliest.
        ax: Where to draw.
    """
    check_has_blocks(model, "evidence")
    table = as_table(X)
    if not isinstance(row, Integral) or not -len(table) <= row < len(table):
        raise ValueError(f"row must be a position among X's {len(table):,} rows, not {row!r}.")
    terms = model.explain(table[np.array([row])])[0]
    fitted, values = classes_of(model), terms.to_numpy()
    pair = np.argsort(-values.sum(axis=0))[:2]
    if classes is not None:
        pair = positions(tuple(classes), fitted)
    if len(set(pair)) != 2 or len(pair) != 2 or pair.min() < 0:
        raise ValueError(f"classes must be two of {list(fitted)[:20]}, not {classes!r}.")
    first, second = values[:, pair].T
    odds = np.subtract(first, second, out=np.zeros(len(first)), where=first != second)

    order = np.argsort(-abs(odds), kind="stable")
    names, bars = terms["term"].to_numpy()[order].tolist(), odds[order]
    if len(bars) > MAX_TERMS:
        rest = bars[MAX_TERMS - 1 :]
        names = [*names[: MAX_TERMS - 1], f"{len(rest):,} other terms"]
        bars = np.append(bars[: MAX_TERMS - 1], rest.sum())
    reach = 1.2 * abs(bars[np.isfinite(bars)]).max(initial=1)  # for a term that rules a class out

    ax = style.axes_or_new(ax, (7, 1.5 + 0.3 * len(bars)))
    colours = [style.colour(int(bar < 0)) for bar in bars]
    drawn = ax.barh(range(len(bars)), bars.clip(-reach, reach), color=colours)
    ax.bar_label(drawn, [f"{bar:+.2f}" for bar in bars], padding=3, fontsize="small")
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_ylim(len(bars) - 0.4, -0.6)
    style.name_ticks(ax.yaxis, names)
    chosen, rival = (style.shown(fitted[index], 20) for index in pair)
    title = f"Row {row}: log odds of {chosen} against {rival} are {odds.sum():+.2f}"
    style.label(ax, title, f"log evidence: negative for {rival}, positive for {chosen}")
    return ax
