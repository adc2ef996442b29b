"""MAP, or maximum likelihood: the highest of the maxima that many starts lead to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genclf.engines.collapse import first_optimum, refuse_if_likelihood_is_unbounded
from genclf.engines.hierarchy import prior_widths
from genclf.engines.landscape import Survey, explore, usual_width
from genclf.engines.laplace import laplace
from genclf.engines.potential import Potential
from genclf.engines.search import Ends, Optimum, Search
from genclf.engines.settings import MAP
from genclf.engines.starts import initial_point, plausible
from genclf.engines.target import Outcome, Target
from genclf.runtime.progress import progress_bar

_TOLERANCE = 1e-6  # posterior standard deviations
_GOOD_ENOUGH = 1e-2
_MOST_OPTIMA = 4
_NECK, _NECK_AT_A_MODE = 0.05, 1e-3  # a prior's width, beside its width in the posterior's bulk


class _Peak(NamedTuple):
    vector: np.ndarray
    values: np.ndarray  # (parts,), as are the next two
    failures: np.ndarray
    is_in_neck: np.ndarray


@dataclass(frozen=True)
class _Bulk:
    """A hierarchy's mode in coordinates without a funnel, which exists whatever the data."""

    vector: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, potential: Potential, start: np.ndarray, seed: int) -> "_Bulk | None":
        if not potential.priors or np.isnan(prior_widths(potential, start)).all():
            return None
        found = laplace(potential.target, seed, needs_slopes=True)
        points = found.energy.potential.points(found.modes.whitenings[0].centre[None])
        vector = potential.vectors_of(points)[0]
        return cls(vector, prior_widths(potential, vector))


def run(target: Target, settings: MAP, seed: int, priors: bool = True) -> Outcome:
    potential = Potential.of(target, jacobian=False, priors=priors)
    rng, init = np.random.default_rng(seed), initial_point(potential, settings.init or {})
    given = plausible(potential, (target.head_start or target.starts(seed)) | init, rng)
    bulk = _Bulk.of(potential, given[0], seed)
    if bulk and not init:
        given = np.vstack([bulk.vector, given])
    with progress_bar("Optimising", None) as advance:
        is_wide = target.is_worth_searching and not init
        survey = Survey(rng, advance, settings.max_steps, 0.0, is_wide, needs_slopes=True)
        search, ends = explore(potential, given, usual_width(potential), survey)
        vector, _, failures, is_in_neck = _highest(search, ends, bulk)
    if bulk:
        vector = np.where(search.partition.spread(is_in_neck), bulk.vector, vector)
    problems = [failures[(failures != "") & which][:1] for which in (is_in_neck, ~is_in_neck)]
    return Outcome(potential.points(vector[None]), problems=tuple(np.concatenate(problems)))


def _highest(search: Search, ends: Ends, bulk: _Bulk | None) -> _Peak:
    """In each part, the highest true maximum if there is one."""
    left, has_sound_end = np.isfinite(ends.values), ~ends.is_collapsing.all(0)
    optimum = first_optimum(search, ends, left, _TOLERANCE)
    if not bulk:
        refuse_if_likelihood_is_unbounded(search, optimum, ends.first_scale[0])
    best = _judged(search, optimum, bulk)
    for _ in range(_MOST_OPTIMA - 1):
        is_sound = best.failures == ""
        left &= (ends.values - ends.hopes < best.values - 0.02) | ~is_sound
        left &= ~ends.is_collapsing | (is_sound & has_sound_end & (bulk is None))
        if left.any():
            left &= ~search.slides_to(optimum, ends)
        if not left.any():
            break
        starts = np.where(left.any(0), ends.best(left), ends.best())
        np.put_along_axis(left, starts[None], False, 0)
        optimum = search.polish(ends, starts, _TOLERANCE)
        other = _judged(search, optimum, bulk)
        holds = other.failures == ""
        wins = np.where(holds == is_sound, other.values < best.values - 1e-6, holds)
        masks = search.partition.spread(wins), wins, wins, wins
        best = _Peak(*map(np.where, masks, other, best))
    return best


def _judged(search: Search, optimum: Optimum, bulk: _Bulk | None) -> _Peak:
    partition, potential = search.partition, search.energy.potential
    failures, is_in_neck = _failures(search, optimum), np.zeros(partition.n_parts, bool)
    if bulk:
        least = np.where(optimum.distances <= _GOOD_ENOUGH, _NECK_AT_A_MODE, _NECK)
        is_narrow = prior_widths(potential, optimum.vector) < partition.spread(least) * bulk.widths
        is_in_neck = partition.sum(is_narrow[None])[0] > 0
        for site in potential.site_of[is_narrow][:1]:
            failures[is_in_neck] = (
                f"The joint density rises as the prior of site {str(site)!r} narrows to a point, "
                "so this hierarchy has no useful MAP. The fit there is the mode with that site "
                "standardised and scales in logarithms. Use inference='auto' for the posterior."
            )
    return _Peak(optimum.vector, optimum.values, failures, is_in_neck)


def _failures(search: Search, optimum: Optimum) -> np.ndarray:
    """For each part, a sentence on why this is no mode, or an empty one."""
    energy, partition, whitening = search.energy, search.partition, optimum.whitening
    potential, vector = energy.potential, optimum.vector
    gradient = energy.gradients(vector[None])
    slopes = whitening.slopes(gradient)
    failures = np.full(partition.n_parts, "", object)

    # Towards a boundary the slope fades while Newton's step stays long.
    is_running = (np.abs(whitening.moves(slopes)[0]) > 0.2) & (np.abs(vector) > 8)
    is_running &= optimum.scale > 1e3
    values = potential.points(vector[None]) if is_running.any() else {}
    for coordinate in np.flatnonzero(is_running):
        site = potential.site_of[coordinate]
        if not np.array_equal(values[site].ravel(), vector[potential.site_of == site]):
            failures[partition.of_coordinate[coordinate]] = (
                f"The mode is on the boundary of site {str(site)!r}. Give it a prior that vanishes "
                "there, or use inference='auto'."
            )

    is_astray = ~(optimum.distances <= _GOOD_ENOUGH)
    nearby = energy(whitening.vectors(-1e-2 * slopes / partition.spread(optimum.distances)))
    is_at_wall = np.isinf(partition.energies(nearby.terms)[0]) & np.isfinite(optimum.distances)
    # At a mode such as a Laplace distribution's, the slope reverses without passing zero.
    remaining = partition.dot(whitening.slopes(nearby.gradients), slopes)[0]
    is_resolved = partition.sum((optimum.scale < 2e-9 * np.abs(vector))[None])[0] == 0
    is_astray &= ~(is_resolved & (remaining < 0.5 * optimum.distances**2))
    for part in np.flatnonzero(is_astray & ~(is_at_wall & (partition.sizes == 1))):
        steepness = np.abs(np.nan_to_num(gradient[0] * optimum.scale))
        site = str(potential.site_of[(steepness * (partition.of_coordinate == part)).argmax()])
        failures[part] = (
            f"The optimiser stopped where site {site!r} meets a limit past which the density is "
            "zero, perhaps short of the mode. Use inference='auto'."
            if is_at_wall[part]
            else f"The optimiser did not converge, least of all at site {site!r}. Raise "
            "MAP(max_steps=...), or use inference='auto'."
        )
    return failures
