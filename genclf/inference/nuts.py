"""Pyro's NUTS: dispersed starts, a short warm-up, and draws until the chains agree."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genclf.engines.diagnostics import Mixing
from genclf.engines.settings import NUTS
from genclf.engines.target import Outcome, Target
from genclf.inference.chains import StackedChains
from genclf.inference.compiled import compiled_gradients
from genclf.inference.laplace import laplace
from genclf.inference.optimise import Optimum
from genclf.inference.potential import Gradients, Potential
from genclf.likelihoods.tracing import Points
from genclf.runtime.progress import progress_bar

LOW_ESS = 400
MAX_R_HAT = 1.01
_FIRST_DRAWS = 1600  # of all chains together
_MAX_DRAWS = 2000  # of each
_WINDOWS: tuple[int, ...] = (15, 25, 40, 70, 130)
_STEP_TUNING = 20
_SETTLED = 0.4  # the log factor by which a window may still change a scale
_CHEAP_CELLS = 6000  # below this, a gradient for more chains costs almost no more
_RETRIES = 2
_MARGIN = 0.001  # below the limit on R-hat, as other programs round and rank a little differently

Advance = Callable[[], None]


def run(target: Target, settings: NUTS, seed: int) -> Outcome:
    potential, optimum = laplace(target, seed)
    is_cheap = potential.vectorises and target.n_cells + 8 * potential.size < _CHEAP_CELLS
    wants_many = is_cheap and settings.draws is None and target.wanted_ess > _FIRST_DRAWS
    n_chains = settings.chains or (16 if wants_many else 8 if is_cheap else 4)
    gradients = compiled_gradients(potential, optimum.vector.expand(n_chains, -1).clone())
    white = _dispersed(gradients, optimum, n_chains)
    chains = StackedChains(gradients, optimum.whitening, white, settings.max_tree_depth)
    with progress_bar("Warming up", settings.warmup) as advance:
        _warm_up(chains, settings, advance)
    for retries_left in range(_RETRIES, -1, -1):
        with progress_bar("Sampling", settings.draws) as advance:
            outcome = _sample(chains, potential, settings, advance, give_up=retries_left > 0)
        if outcome:
            return outcome
        chains.rescale_step(0.6)
    raise AssertionError("the last attempt never gives up")


def _dispersed(gradients: Gradients, optimum: Optimum, n_chains: int) -> Tensor:
    """Wider than the Laplace approximation, but pulled in where that is far too hopeful."""
    white = 1.3 * torch.randn(n_chains, len(optimum.vector))
    for _ in range(30):
        excess = gradients(optimum.whitening.vectors(white))[0] - optimum.value
        too_far = excess > 2 * white.shape[1] + 10
        if not too_far.any():
            break
        white[too_far] *= 0.7
    return white


def _warm_up(chains: StackedChains, settings: NUTS, advance: Advance) -> None:
    def tune(n_steps: int) -> tuple[list[Tensor], list[Tensor]]:
        whites, slopes = [], []
        for step in range(n_steps):
            miss = chains.step()["acceptance_rate"] - settings.target_accept
            chains.rescale_step(math.exp(miss / (1 + step) ** 0.6))
            whites.append(chains.white)
            slopes.append(chains.slopes)
            advance()
        return whites, slopes

    windows, last = _WINDOWS, _STEP_TUNING
    if settings.warmup is not None:
        windows = tuple(settings.warmup * share // 100 for share in (15, 25, 40))
        last = settings.warmup - sum(windows)
    chains.reach = 3.0
    for index, length in enumerate(windows):
        whites, slopes = tune(length)
        if length >= 10:
            settled = slice(length // 3 if index == 0 else 0, None)
            draws = torch.cat(whites[settled])
            whitening, change = chains.whitening.refined(draws, torch.cat(slopes[settled]))
            spread = whitening.white(chains.whitening.vectors(draws)).std(0).max()
            chains.rewhiten(whitening)
            chains.reach = max(float(spread) / (1 + 3 / len(draws) ** 0.5), 1.0)  # less its noise
            if settings.warmup is None and index > 0 and change < _SETTLED:
                break
    tune(last)
    chains.trim_step()


def _sample(
    chains: StackedChains, potential: Potential, settings: NUTS, advance: Advance, give_up: bool
) -> Outcome | None:
    """None if a trajectory diverges and `give_up` allows another try with smaller steps."""
    whites: list[Tensor] = []
    n_chains, reports = len(chains.white), []
    wanted = settings.draws or min(max(_FIRST_DRAWS // n_chains, 200), _MAX_DRAWS)
    while True:
        while len(whites) < wanted:
            reports.append(chains.step())
            whites.append(chains.white)
            advance()
            if give_up and reports[-1]["diverging"].any():
                return None
        white = torch.stack(whites, dim=1).flatten(0, 1)  # chain after chain
        points = potential.points(chains.whitening.vectors(white))
        mixing = Mixing.of(potential.target.monitored(points), n_chains)
        shortfall = max(
            potential.target.wanted_ess * 1.03 / mixing.ess,
            (mixing.r_hat - 1) / (MAX_R_HAT - _MARGIN - 1),
        )
        hopeless = wanted >= 600 and shortfall * wanted > 5 * _MAX_DRAWS
        if settings.draws or shortfall <= 1 or wanted == _MAX_DRAWS or hopeless:
            return _outcome(points, reports, mixing, n_chains)
        if mixing.ess < 0.04 * wanted * n_chains:  # a random walk, which longer trajectories cure
            chains.reach *= 2
        wanted = min(int(wanted * np.clip(1.05 * shortfall, 1.15, 2.0)), _MAX_DRAWS)


def _outcome(
    points: Points, reports: list[dict[str, Any]], mixing: Mixing, n_chains: int
) -> Outcome:
    stats = {
        name: np.stack([np.broadcast_to(report[name], n_chains) for report in reports], axis=1)
        for name in reports[0]
    }
    divergences, problems = int(stats["diverging"].sum()), []
    if divergences:
        problems.append(
            f"NUTS had {divergences} divergences. Raise NUTS(target_accept=0.95), or use priors "
            "that keep scales away from zero."
        )
    if not mixing.r_hat <= MAX_R_HAT:
        problems.append(
            f"The chains disagree: R-hat is {mixing.r_hat:.3f} at {mixing.r_hat_site!r}."
        )
    if mixing.ess < LOW_ESS:
        problems.append(
            f"The effective sample size (ESS) is only {mixing.ess:.0f} at {mixing.ess_site!r}."
        )
    if len(problems) > bool(divergences):
        problems.append(
            "Raise NUTS(draws=..., warmup=...), and check that the priors suit the data's units "
            "and identify every parameter."
        )
    diagnostics = {
        "max_r_hat": mixing.r_hat,
        "min_ess_bulk": mixing.ess,
        "divergences": divergences,
    }
    return Outcome(points, n_chains, stats, diagnostics, tuple(problems))
