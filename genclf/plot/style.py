"""Colours, panels, and text that shows users' names as they are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333", "#C9BC1F")
MARKERS = "os^DvPX*<"  # one more than the colours, so that 72 pairs differ
GREY = "#666666"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_SLANTED = LITERAL | {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
_LEGEND_ENTRIES = 32
_LEGEND_ROWS = 16


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def look(index: int) -> dict[str, Any]:
    """The colour and marker of a class or model."""
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def shown(name: Any, width: int = 36) -> str:
    """A name on one line, with the middle of a long one cut."""
    text = "".join(each if each.isprintable() else " " for each in str(name))
    half = (width - 1) // 2
    return text if len(text) <= width else f"{text[:half]}…{text[-half:]}"


def axes_or_new(ax: Any, size: tuple[float, float] = (7, 4.4)) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # starts a backend, which a caller's own figure does not need

    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def panel_shape(n_panels: int) -> tuple[int, int]:
    n_columns = 2 if n_panels == 4 else min(n_panels, 3)
    return math.ceil(n_panels / n_columns), n_columns


def panels_of(ax: Any, n_panels: int) -> list[Axes]:
    """The caller's own panels, or new ones in the place of a single `ax`."""
    if not isinstance(ax, Axes):
        if np.size(ax) != n_panels:
            raise ValueError(f"ax must be one Axes or {n_panels} of them, not {np.size(ax)}.")
        return list(np.ravel(ax))
    if n_panels == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError(f"ax is no subplot, so it cannot be divided. Pass {n_panels} Axes.")
    ax.set_axis_off()
    grid = place.subgridspec(*panel_shape(n_panels))
    return [ax.figure.add_subplot(grid[index]) for index in range(n_panels)]


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(title, fontsize="medium", **LITERAL)
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def name_ticks(axis: Axis, names: Sequence[Any], width: int = 36) -> None:
    texts = [shown(name, width) for name in names]
    crowded = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > 32
    axis.set_ticks(range(len(texts)), texts, **(_SLANTED if crowded else LITERAL))


def legend(
    ax: Axes, names: Sequence[Any], keys: Sequence[tuple[Artist, str]] = (), order: Any = None
) -> None:
    """Beside the axes: the `look` of each name, in `order` if given, and then other keys."""
    order = range(len(names)) if order is None else order
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], linestyle="", **look(index)), shown(names[index], 28))
        for index in order[:_LEGEND_ENTRIES]
    ]
    if len(names) > _LEGEND_ENTRIES:
        entries[-1] = Line2D([], [], linestyle=""), f"and {len(names) - len(entries) + 1:,} more"
    entries += keys
    # Matplotlib drops a label that starts with an underscore, so the names go in afterwards.
    box = ax.legend(
        [handle for handle, _ in entries],
        ["name"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small",
        ncols=1 if len(entries) <= _LEGEND_ROWS else 2,
        columnspacing=0.5,
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, **LITERAL)
