"""Leave-one-out scores as the installed ArviZ's own `ELPDData`."""

from typing import Any

import arviz
import numpy as np
import xarray as xr

# ArviZ's stacking takes exp of each score, which is zero below this.
_UNDERFLOW = np.log(np.finfo(np.float64).tiny)


def elpd_data(
    log_score: np.ndarray,
    p: float,
    n_draws: int,
    pareto_k: np.ndarray | None,
    good_k: float,
) -> Any:
    """Rows whose `log_score` is NaN are left out. `p` is the effective number of parameters."""
    rows = np.flatnonzero(~np.isnan(log_score))
    scores = log_score[rows]
    if np.isinf(scores).any():
        raise ValueError(
            f"Row {rows[np.isinf(scores).argmax()]} has probability zero for its own class, so "
            "the elpd is minus infinity, which ArviZ cannot compare. An 'mle' fit does that to "
            "whatever it has not seen; use inference='auto' or inference='map'."
        )

    def by_row(name: str, values: np.ndarray) -> xr.DataArray:
        return xr.DataArray(values[rows], {"row": rows}, ("row",), name=name)

    elpd, se = float(scores.sum()), float(np.sqrt(len(scores) * scores.var()))
    common = {
        "n_samples": n_draws,
        "n_data_points": len(rows),
        "warning": bool(scores.min() < _UNDERFLOW),
        "scale": "log",
        "good_k": good_k,
    }
    if pareto_k is not None:
        common["pareto_k"] = by_row("pareto_k", pareto_k)
    if arviz.__version__.startswith("0."):
        fields = {"elpd_loo": elpd, "se": se, "p_loo": p, **common}  # it prints by position
        fields["loo_i"] = by_row("loo_i", log_score)
        return arviz.ELPDData(data=list(fields.values()), index=list(fields))
    fields = {"elpd": elpd, "se": se, "p": p, "elpd_i": by_row("elpd_i", log_score), **common}
    if hasattr(arviz, "ELPDDataLOO"):  # earlier 1.x releases have one class for every kind
        return arviz.ELPDDataLOO(**fields)
    return arviz.ELPDData(kind="loo", **fields)
