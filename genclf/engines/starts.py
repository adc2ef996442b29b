"""Where to begin: at a plausible point, at the user's `init`, and far and wide."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger

from genclf.distributions.supports import (
    base_support,
)
from genclf.engines.potential import UNDEFINED, Potential
from genclf.likelihoods.tracing import Points, is_latent, site_log_prob

_PRIOR_DRAWS = 15
_MOST_SWAPS = 300


class _PriorMedians(Messenger):
    """Each site's draws are given the medians of those before it, so none is in a funnel's neck."""

    def __init__(self) -> None:
        self.draws: Points = {}
        self.medians: Points = {}

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if is_latent(site) and not site["fn"].support.is_discrete:
            try:
                with warnings.catch_warnings(action="ignore"):  # Wishart's false alarms
                    draws = site["fn"].sample((_PRIOR_DRAWS,))
            except (NotImplementedError, ValueError):  # an improper prior
                return
            is_joint = base_support(site["fn"].support).event_dim
            site["value"] = draws.mean(0) if is_joint else draws.median(0).values
            self.draws[site["name"]] = draws.numpy()
            self.medians[site["name"]] = site["value"][None].numpy()


def _from_priors(potential: Potential) -> _PriorMedians:
    with potential.at(torch.zeros(potential.size)), _PriorMedians() as found:
        potential.target.sample_parameters()
    return found


def _values(potential: Potential, vectors: np.ndarray) -> np.ndarray:
    def value(vector: np.ndarray) -> float:
        try:
            total = float(potential(torch.tensor(vector)).sum())
        except UNDEFINED:
            return math.inf
        return total if math.isfinite(total) else math.inf

    return np.array([value(vector) for vector in vectors])


def plausible(potential: Potential, known: Points, rng: np.random.Generator) -> np.ndarray:
    """A vector for each known point, with its other sites at the default that suits the data."""
    medians, vectors = _from_priors(potential).medians, []
    for index in range(max(map(len, known.values()), default=1)):
        point = {name: values[[index % len(values)]] for name, values in known.items()}
        guesses = np.concatenate([potential.vectors_of(each) for each in (point, medians | point)])
        values = _values(potential, guesses)
        for spread in (1, 2, 4, 8, 16):  # a support that depends on parameters may exclude both
            if not np.isfinite(values).any():
                noise = spread * (
                    rng.normal(size=(16, 1)) + rng.normal(size=(16, potential.size)) / 2
                )
                guesses = np.concatenate([potential.vectors_of(point, each) for each in noise])
                values = _values(potential, guesses)
        is_found = np.isfinite(values).any()
        vectors.append(guesses[values.argmin()] if is_found else _mended(potential, point, rng))
    return np.stack(vectors)


def _mended(potential: Potential, point: Points, rng: np.random.Generator) -> np.ndarray:
    """Swap in values from the priors, while that breaks no more of the model's constraints."""

    def n_undefined(vector: np.ndarray) -> float:
        try:
            return float((~potential(torch.tensor(vector)).isfinite()).sum())
        except UNDEFINED:
            return math.inf

    first = vector = potential.vectors_of(point)[0]
    others, count = dispersed(potential, first, 2 * _PRIOR_DRAWS, rng)[0], n_undefined(first)
    for _ in range(_MOST_SWAPS):
        is_swapped = rng.random(len(first)) < rng.uniform() ** 2 + 1 / len(first)
        swapped = np.where(is_swapped, rng.choice(others), vector)
        if (new_count := n_undefined(swapped)) <= count:
            vector, count = swapped, new_count
        if not count:
            return vector
    raise ValueError(undefined(potential, first))


def dispersed(
    potential: Potential, centre: np.ndarray, n_starts: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Starts from the priors and around a vector, and the width of each coordinate's prior."""
    draws = _from_priors(potential).draws
    try:
        drawn = potential.vectors_of(draws, centre)
    except UNDEFINED:
        drawn = centre[None]
    drawn = np.where(np.isfinite(drawn), drawn, centre)
    spread = 1.5 * np.median(np.abs(drawn - centre), axis=0)
    n_drawn = min(n_starts // 2, len(drawn))
    widths = np.resize([1.0, 0.3, 2.0], n_starts - n_drawn)[:, None]
    widths = widths * np.where(spread > 0, np.minimum(spread, 1.0), 1.0)
    around = centre + widths * rng.normal(size=widths.shape)
    return np.concatenate([around, drawn[:n_drawn]]), np.where(spread > 0, spread, np.inf)


def initial_point(potential: Potential, init: Mapping[str, Any]) -> Points:
    """The user's values, checked. A site may go by the name that its own function gives it."""
    with potential.at(torch.zeros(potential.size)) as state:
        potential.target.sample_parameters()
    point = {}
    for given, value in init.items():
        names = potential.target.sites_called(given, list(potential.shapes))
        if names is None:
            raise ValueError(
                f"init names {given!r}, which is not among the sites, {list(potential.shapes)}."
            )
        for name in names:
            shape = tuple(state.sites[name]["value"].shape)
            values = torch.as_tensor(value, dtype=torch.float64).detach().numpy()
            try:
                point[name] = np.broadcast_to(values, (1, *shape)).copy()
            except ValueError:
                raise ValueError(
                    f"init gives site {given!r} shape {values.shape}, but it has shape {shape}."
                ) from None
            try:
                is_inside = np.isfinite(potential.vectors_of(point)).all()
            except UNDEFINED:
                is_inside = False
            if not is_inside:
                support = base_support(state.sites[name]["fn"].support)
                raise ValueError(f"init gives site {given!r} a value that is not inside {support}.")
    return point


def undefined(potential: Potential, vector: np.ndarray) -> str:
    with potential.at(torch.tensor(vector)) as state:
        where = potential.target.blame()
    bad = [name for name, site in state.sites.items() if not site_log_prob(site).isfinite().all()]
    return (
        f"The log density or its gradient is not finite in {f'site {bad[0]!r}' if bad else where} "
        "at any starting point. Check that the data lie in the distribution's support, and that "
        "NaN cells are filled before they are masked. Or give a valid start as init=."
    )
