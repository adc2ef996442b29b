"""MAP, or maximum likelihood: the highest of the maxima that many starts lead to."""

import numpy as np

from genclf.engines.landscape import Survey, explore, usual_width
from genclf.engines.potential import Potential
from genclf.engines.search import Optimum, Search
from genclf.engines.settings import MAP
from genclf.engines.starts import initial_point, plausible
from genclf.engines.target import Outcome, Target
from genclf.runtime.progress import progress_bar

_TOLERANCE = 1e-6  # posterior standard deviations
_GOOD_ENOUGH = 1e-2
_MOST_OPTIMA = 4


def run(target: Target, settings: MAP, seed: int, priors: bool = True) -> Outcome:
    potential, rng = (
        Potential.of(target, jacobian=False, priors=priors),
        np.random.default_rng(seed),
    )
    init = initial_point(potential, settings.init or {})
    given = plausible(potential, (target.head_start or target.starts(seed)) | init, rng)
    with progress_bar("Optimising", None) as advance:
        is_wide = target.is_worth_searching and not init
        survey = Survey(rng, advance, settings.max_steps, 0.0, is_wide, needs_slopes=True)
        search, ends = explore(potential, given, usual_width(potential), survey)
        partition, left = search.partition, np.isfinite(ends.values)
        best = search.polish(ends, ends.best(), _TOLERANCE)
        vector, values, failures = best.vector, best.values, _failures(search, best)
        for _ in range(_MOST_OPTIMA - 1):
            np.put_along_axis(left, ends.best(left)[None], False, 0)
            is_sound = failures == ""
            left &= (ends.values - ends.hopes < values - 0.02) | ~is_sound
            left &= ~ends.is_collapsing | (
                is_sound & ~np.take_along_axis(ends.is_collapsing, ends.best()[None], 0)
            )
            if left.any():
                left &= ~search.slides_to(best, ends)
            if not left.any():
                break
            starts = np.where(left.any(0), ends.best(left), ends.best())
            best = search.polish(ends, starts, _TOLERANCE)
            failed = _failures(search, best)
            wins = np.where((failed == "") == is_sound, best.values < values - 1e-6, failed == "")
            vector = np.where(partition.spread(wins), best.vector, vector)
            values, failures = np.where(wins, best.values, values), np.where(wins, failed, failures)
    problems = tuple(failures[failures != ""][:1].tolist())
    return Outcome(potential.points(vector[None]), problems=problems)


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

    for part in np.flatnonzero(~(optimum.distances <= _GOOD_ENOUGH) & ~_is_kink(search, optimum)):
        steepness = np.abs(np.nan_to_num(gradient[0] * optimum.scale))
        site = potential.site_of[(steepness * (partition.of_coordinate == part)).argmax()]
        failures[part] = (
            f"The optimiser did not converge, least of all at site {str(site)!r}. Raise "
            "MAP(max_steps=...), or use inference='auto': a hierarchical model often has no mode."
        )
    return failures


def _is_kink(search: Search, optimum: Optimum) -> np.ndarray:
    """A mode such as a Laplace distribution's, where the slope reverses without passing zero."""
    energy, partition, whitening = search.energy, search.partition, optimum.whitening
    slopes = whitening.slopes(energy.gradients(optimum.vector[None]))
    nearby = whitening.vectors(-1e-2 * slopes / partition.spread(optimum.distances))
    remaining = partition.dot(whitening.slopes(energy.gradients(nearby)), slopes)[0]
    is_resolved = partition.sum((optimum.scale < 2e-9 * np.abs(optimum.vector))[None])[0] == 0
    return is_resolved & (remaining < 0.5 * optimum.distances**2)
