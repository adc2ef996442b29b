"""What to do when a search runs into a place where the density has no bound."""

from dataclasses import replace

import numpy as np

from genclf.engines import curvature
from genclf.engines.search import Ends, Optimum, Search

_TINY = 1e-7  # beside a coordinate's scale at the start
_UNRESOLVED = 1e-13  # beside its value
_ATTEMPTS = 3


def collapsed(search: Search, optimum: Optimum, first_scale: np.ndarray) -> np.ndarray:
    """For each coordinate, whether it has shrunk to nothing without coming to a mode."""
    deviations = optimum.whitening.deviations
    is_astray = search.partition.spread(~(optimum.distances < 1))
    is_unresolved = ~(deviations > np.maximum(_UNRESOLVED * np.abs(optimum.vector), 1e-100))
    return is_unresolved | (is_astray & (deviations < _TINY * first_scale))


def first_optimum(search: Search, ends: Ends, left: np.ndarray, tolerance: float) -> Optimum:
    """From each part's best end that does not collapse. It strikes those it tries off `left`."""
    starts, partition = ends.best(), search.partition
    for _ in range(_ATTEMPTS):
        np.put_along_axis(left, starts[None], False, 0)
        optimum = search.polish(ends, starts, tolerance)
        is_collapsed = partition.sum(collapsed(search, optimum, ends.first_scale[0])[None])[0] > 0
        if not (has_another := is_collapsed & (left & ~ends.is_collapsing).any(0)).any():
            break
        starts = np.where(has_another, ends.best(left), starts)
    return optimum


def refuse_if_likelihood_is_unbounded(
    search: Search, optimum: Optimum, first_scale: np.ndarray
) -> None:
    potential = search.energy.potential
    moved = optimum.vector + 1e-4 * first_scale * collapsed(search, optimum, first_scale)
    before, after = search.energy.terms(np.stack([optimum.vector, moved]))
    # An infinite rise is a wall, against which a mode may well lie.
    rises = np.nan_to_num(after - before, posinf=0.0)[: potential.n_likelihood_terms]
    if rises.max() > 1:
        raise ValueError(
            f"{potential.target.describe_term(int(rises.argmax()))}: the likelihood grows without "
            "bound as a scale shrinks to zero, so there is nothing to estimate. The values "
            "there are constant, mostly tied, or an exact sum of other columns. Drop the column, "
            "or keep the scale from zero, as in `scale = 0.01 + pyro.sample(...)`."
        )


def out_of_the_neck(
    search: Search, optimum: Optimum, is_collapsed: np.ndarray, start: np.ndarray
) -> Optimum:
    """For a funnel that no anchor removed: those parts go back to the start, which is no mode."""
    partition, energy = search.partition, search.energy
    is_reset = partition.spread(partition.sum(is_collapsed[None])[0] > 0)
    vector = np.where(is_reset, start, optimum.vector)
    scale = curvature.scales(energy, vector[None], search.rng)[0]
    whitening = curvature.to_scale(
        energy, curvature.by_curvature(energy, search.parts, vector, scale)
    )
    values = partition.energies(energy.terms(vector[None]))[0]
    return replace(optimum, whitening=whitening, scale=scale, values=values)
