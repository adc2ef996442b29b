"""A fit as the installed ArviZ's own container."""

from typing import Any

import arviz as az
import xarray as xr

from genclf.data.table import Table
from genclf.inference.fit import Fit
from genclf.likelihoods.tracing import n_points


def export(fit: Fit, table: Table | None, y: Any, draws: int | None) -> Any:
    n_chains, total = 4, 2000
    if fit.plan.is_point:
        n_chains, total = 1, 1
    elif fit.outcome and fit.outcome.sample_stats:
        n_chains, n_draws = fit.outcome.sample_stats["diverging"].shape
        total = n_chains * n_draws
    points, axes = fit.draws(total), fit.axes()
    assert n_points(points) == total
    posterior = xr.Dataset(
        {
            site: xr.DataArray(
                values.reshape(n_chains, -1, *values.shape[1:]),
                dims=("chain", "draw", *(name for name, _ in axes[site])),
                coords={name: [str(label) for label in labels] for name, labels in axes[site]},
            )
            for site, values in points.items()
        },
        {"chain": range(n_chains), "draw": range(total // n_chains)},
    )
    if az.__version__.startswith("0."):
        return az.InferenceData(posterior=posterior)
    return xr.DataTree.from_dict({"posterior": posterior})
