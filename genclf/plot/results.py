"""Pictures of the frames that `compare` and `learning_curve` return."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from genclf.plot import style

_METRICS = {
    "log_loss": "log loss",
    "log_loss_diff": "log loss above the best, paired by row",
    "error": "error rate",
    "brier": "Brier score",
    "calibration_error": "calibration error",
    "fit_seconds": "seconds to fit",
}


def comparison(result: pd.DataFrame, metric: str = "log_loss", *, ax: Any = None) -> Any:
    """One score of each model in a result of `compare`, with two standard errors each way.

    To see whether two models differ, use `metric="log_loss_diff"`.
    """
    _check(result, metric, "compare", "log_loss_se")
    ax = style.axes_or_new(ax, (7, comparison_height(len(result))))
    scores, errors = result[metric].to_numpy(), result.get(f"{metric}_se")
    bars = None if errors is None else 2 * errors.to_numpy()
    ax.errorbar(scores, range(len(result)), xerr=bars, fmt="o", color=style.colour(0), capsize=3)
    for row in np.flatnonzero(np.isnan(scores)):
        reason = "failed" if np.isnan(result["error"].iloc[row]) else "not scored"
        place = ax.get_yaxis_transform()
        ax.text(0.02, row, reason, transform=place, va="center", color=style.GREY, style="italic")
    if metric == "log_loss_diff":
        ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    style.name_ticks(ax.yaxis, list(result.index))
    ax.set_ylim(len(result) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    ax.locator_params(axis="x", nbins=6)
    spread = "" if errors is None else ", ± 2 standard errors"
    style.label(ax, "Held-out score: lower is better", _METRICS[metric] + spread)
    return ax


def comparison_height(n_models: int) -> float:
    return 1.3 + 0.3 * n_models


def learning_curve(result: pd.DataFrame, metric: str = "error", *, ax: Any = None) -> Any:
    """Each model's mean score in a result of `learning_curve`, in a band of 80% of the repeats.

    A size at which any repeat failed is left out: the mean of the others would flatter it.
    """
    _check(result, metric, "learning_curve", "size")
    ax, names = style.axes_or_new(ax), []
    for index, (name, rows) in enumerate(result.groupby("model", sort=False)):
        scores = rows.groupby("size")[metric]
        whole = scores.count() == scores.size()
        mean, low, high = (
            each.where(whole) for each in (scores.mean(), *map(scores.quantile, (0.1, 0.9)))
        )
        ax.plot(mean.index, mean, markersize=5, **style.look(index))
        ax.fill_between(mean.index, low, high, color=style.colour(index), alpha=0.15, linewidth=0)
        names.append(name if whole.any() else f"{name} (no score)")
    smallest, largest = result["size"].min(), result["size"].max()
    ax.set_xlim(smallest / 1.1, largest * 1.1)
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if largest < 300 * smallest else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(bottom=0)
    style.label(ax, "Learning curves", "training rows", f"held-out {_METRICS[metric]}")
    style.legend(ax, names, [(Patch(color=style.GREY, alpha=0.2), "80% of repeats")])
    return ax


def _check(result: Any, metric: str, maker: str, telltale: str) -> None:
    if not isinstance(result, pd.DataFrame) or telltale not in result or result.empty:
        raise ValueError(f"This plot takes the frame that genclf.{maker} returns.")
    if metric not in (metrics := [name for name in _METRICS if name in result]):
        raise ValueError(f"metric must be one of {metrics}, not {metric!r}.")
