"""A fit in words and numbers."""

import math
from html import escape
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from genclf.inference.block_fit import BlockFit
from genclf.inference.fit import Fit
from genclf.inference.shortcuts.entries import first_entries
from genclf.inference.uncertainty import n_parameters
from genclf.likelihoods.tracing import Points

_SHOWN = 8  # names in a list
_ROWS_PER_SITE = 200
_PRINTED_PER_SITE = 24
_DRAWS, _FEWEST_DRAWS, _DRAWN_CELLS = 1000, 200, 2**22
_METHODS = {
    "mle": "maximum likelihood",
    "map": "MAP",
    "exact": "exact posterior",
    "augmented": "posterior sampled by data augmentation",
    "approximate": "approximate posterior, from EM's expected statistics",
    "svi": "approximate posterior by SVI",
    "hmc": "posterior sampled by Hamiltonian Monte Carlo",
    "nuts": "posterior sampled by NUTS",
}


class FitSummary(str):
    """The text of a summary. `parameters` is its table: up to 200 entries of each site."""

    lines: list[str]
    parameters: pd.DataFrame

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        words = "<br>".join(escape(line) for line in self.lines)
        table = self.parameters.to_html(max_rows=60, float_format="{:.4g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{words}</p>{table}</div>'


def summarise_fit(title: str, fit: Fit) -> FitSummary:
    counts = [
        f"{label} ({weight:,.10g})"
        for label, weight in zip(fit.classes, fit.class_weights, strict=True)
    ]
    lines = [
        f"{title}: {fit.class_weights.sum():,.10g} labelled rows, {n_parameters(fit):,} parameters",
        f"Classes: {_listed(counts)}",
    ]
    if isinstance(fit, BlockFit):
        lines += _block_lines(fit)
    else:
        lines.append(f"Fit: {_METHODS[fit.plan.engine_method]}")
    if fit.outcome and fit.outcome.diagnostics:
        figures = (f"{name} {value:.5g}" for name, value in fit.outcome.diagnostics.items())
        lines.append(f"Diagnostics: {', '.join(figures)}")
    lines += fit.outcome.problems if fit.outcome else ()
    table = _parameters(fit)
    summary = FitSummary("\n".join(lines + _table_lines(table, n_parameters(fit))))
    summary.lines, summary.parameters = lines, table
    return summary


def _table_lines(table: pd.DataFrame, n_in_all: int) -> list[str]:
    if table.empty:
        return []
    sites = table.index.str.split("[", n=1).str[0]
    printed = table.groupby(sites, sort=False).head(_PRINTED_PER_SITE)
    lines = ["", printed.to_string(float_format="{:.4g}".format)]
    if len(printed) < n_in_all:
        lines.append(f"{len(printed):,} of {n_in_all:,} parameters shown; draws() has them all.")
    return lines


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _block_lines(fit: BlockFit) -> list[str]:
    lines = []
    for estimate in fit.estimates:
        block = estimate.block
        over = f" of {_listed(block.features)}" if block.features else ""
        method = f": {_METHODS[estimate.method]}" if block.axes else ""
        family = " ".join(str(block.likelihood).split())
        lines.append(f"Block {block.name}, {family}{over}{method}")
    idle = [
        block.declaration.schema.name(column)
        for block in (*fit.model.blocks, *fit.model.idle_blocks)
        if block.used is not None
        for column in np.delete(block.declaration.columns, block.used)
    ]
    lines += [f"Ignored, as they never varied: {_listed(idle)}"] if idle else []
    return lines + ["Unlabeled rows were used, by summing over their labels."] * fit.used_unlabeled


def _shown_draws(fit: Fit, n_draws: int) -> Points:
    if not isinstance(fit, BlockFit):
        return first_entries(fit.draws(n_draws), _ROWS_PER_SITE)
    return {
        f"{estimate.block.name}_{site}": draws
        for index, estimate in enumerate(fit.estimates)
        for site, draws in estimate.entry_draws(_ROWS_PER_SITE, n_draws, fit.seed + index).items()
    }


def _parameters(fit: Fit) -> pd.DataFrame:
    axes, names, columns = fit.axes(), [], []
    sizes = (math.prod(len(labels) for _, labels in each) for each in axes.values())
    n_shown = sum(min(size, _ROWS_PER_SITE) for size in sizes)
    n_draws = min(_DRAWS, max(_DRAWN_CELLS // max(n_shown, 1), _FEWEST_DRAWS))
    for site, draws in _shown_draws(fit, n_draws).items():
        entries = islice(product(*(labels for _, labels in axes[site])), _ROWS_PER_SITE)
        names += [f"{site}[{', '.join(map(str, entry))}]" if entry else site for entry in entries]
        columns.append(draws)
    values = np.concatenate(columns, axis=1) if columns else np.empty((1, 0))
    table: dict[str, Any] = {"estimate": values[0]}
    if not fit.plan.is_point:
        low, high = np.quantile(values, [0.05, 0.95], axis=0)
        table = {"mean": values.mean(axis=0), "sd": values.std(axis=0), "5%": low, "95%": high}
    return pd.DataFrame(table, index=names)
