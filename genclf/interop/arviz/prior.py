"""Draws from a fit's prior, by running its Pyro programs forward."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch

from genclf.data.table import Table
from genclf.distributions.improper import Flat
from genclf.inference.fit import Fit
from genclf.inference.hand_written import RowFit
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points, UntilDrawn, probe
from genclf.runtime.internals import is_deterministic
from genclf.runtime.pyro_state import isolated

_STREAM = 1  # apart from the posterior's random numbers


def prior_draws(fit: Fit, n_draws: int, table: Table | None, codes: np.ndarray | None) -> Points:
    """Of the sites whose program has a proper prior."""
    if fit.plan.name == "mle":
        return {}
    rng = np.random.default_rng([fit.seed, _STREAM])
    if isinstance(fit, RowFit):
        if table is None:  # the model runs only on rows, and may scale its priors by them
            return {}
        model = partial(fit.model, fit.encode(table, {}), torch.tensor(codes))
        if not _can_run_forward(model, fit.model.layout.row_sites):
            return {}
        return _run_forward(model, fit.axes(), n_draws, int(rng.integers(2**31)))
    points: Points = {}
    for block in fit.model.blocks:
        program, seed = block.program, int(rng.integers(2**31))
        if block.axes and _can_run_forward(program):
            draw = partial(_run_forward, program, block.axes)
            drawn = (program.draw if isinstance(program, Conjugate) else draw)(n_draws, seed)
            points |= {f"{block.name}_{site}": values for site, values in drawn.items()}
    return points


def _can_run_forward(program: Callable[[], Any], row_sites: Collection[str] = ()) -> bool:
    """False if a prior is improper, or reweighted by a factor, a mask or a scale."""
    return all(
        _is_plain_draw(site)
        for name, site in probe(program)[0].nodes.items()
        if site["type"] == "sample" and name not in row_sites and not is_deterministic(site)
    )


def _is_plain_draw(site: dict[str, Any]) -> bool:
    prior = site["fn"]
    while isinstance(prior, dist.Independent | dist.torch_distribution.ExpandedDistribution):
        prior = prior.base_dist
    if isinstance(prior, Flat | dist.ImproperUniform | dist.MaskedDistribution):
        return False
    unscaled = bool((torch.as_tensor(site["scale"]) == 1).all())
    return unscaled and site["mask"] is None and not site["is_observed"]


def _run_forward(
    program: Callable[[], Any], sites: Collection[str], n_draws: int, seed: int
) -> Points:
    drawn: dict[str, list[np.ndarray]] = {site: [] for site in sites}
    with isolated(seed):
        for _ in range(n_draws):
            with UntilDrawn(sites) as run:
                program()
            for site, values in drawn.items():
                values.append(run.sites[site]["value"].detach().numpy())
    return {site: np.stack(values) for site, values in drawn.items()}
