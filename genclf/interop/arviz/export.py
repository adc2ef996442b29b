"""A fit as the installed ArviZ's own container."""

from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from genclf.data.table import Table
from genclf.inference.fit import Fit, thinned
from genclf.interop.arviz.names import Names, dataset
from genclf.interop.arviz.prior import prior_draws
from genclf.interop.arviz.rows import row_groups
from genclf.interop.arviz.size import Size


def export(fit: Fit, table: Table | None, y: Any, draws: int | None) -> Any:
    """`InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x."""
    if (table is None) != (y is None):
        raise ValueError(
            f"to_arviz got {'y without X' if table is None else 'X without y'}. Pass both the "
            "training X and y, or neither."
        )
    size = Size.of(fit, draws, with_rows=table is not None)
    codes = None
    if table is not None:
        codes = fit.check_training_rows(table, y)
        if codes.min() < 0:  # a row without a label has nothing to score
            table, codes = table[np.flatnonzero(codes >= 0)], codes[codes >= 0]
    points, names = fit.draws(size.n_draws), Names(fit.axes())
    groups = {"posterior": names.draws(points, size.n_chains)}
    if fit.outcome:
        groups["posterior"].attrs.update(fit.outcome.diagnostics)
    if stats := _sample_stats(fit, size):
        groups["sample_stats"] = stats
    if prior := prior_draws(fit, size.n_prior_draws, table, codes):
        groups["prior"] = names.draws(prior, n_chains=1)
    if table is not None and codes is not None:
        groups |= row_groups(fit, points, size, table, codes)
    for group in groups.values():
        group.attrs.update(
            inference_library="genclf",
            inference_library_version=version("genclf"),
            inference=fit.plan.name,
        )
    return _container(groups)


def _sample_stats(fit: Fit, size: Size) -> xr.Dataset | None:
    if not (fit.outcome and fit.outcome.sample_stats):
        return None
    # Thinned as the draws are, so each statistic stays with its draw.
    stats = thinned({name: s.ravel() for name, s in fit.outcome.sample_stats.items()}, size.n_draws)
    return dataset({name: ((), values) for name, values in stats.items()}, {}, size.n_chains)


def _container(groups: dict[str, Any]) -> Any:
    import arviz

    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
