"""What the scripts share: worker processes, printed tables and saved plots."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import genclf as gc

OUTPUT = Path(__file__).parent / "output"


def in_parallel(function: Callable[..., pd.DataFrame], jobs: Iterable[tuple]) -> pd.DataFrame:
    """`function(*job)` for each job, joined. LOKY_MAX_CPU_COUNT limits the cores."""
    parts = Parallel(n_jobs=-1)(delayed(_expecting_unseen)(function, job) for job in jobs)
    return pd.concat(parts, ignore_index=True)


def _expecting_unseen(function: Callable[..., pd.DataFrame], job: tuple) -> pd.DataFrame:
    """A small training set nearly always lacks some category."""
    with warnings.catch_warnings(action="ignore", category=gc.UnseenCategoryWarning):
        return function(*job)


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def panels(rows: int, columns: int, **options: Any) -> tuple[Figure, list[Any]]:
    """A figure and its axes, row by row."""
    figure = Figure(figsize=(3.3 * columns, 2.6 * rows + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend_below(figure: Figure) -> None:
    """One legend for all panels, from the first."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)


def save(figure: Figure, name: str) -> None:
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / f"{name}.png", dpi=100)
    print(f"Wrote {OUTPUT / name}.png")
