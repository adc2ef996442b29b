"""What every engine does first: record the energy, split it into parts, and explore it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genclf.engines import curvature
from genclf.engines.energy import Energy
from genclf.engines.gradient_check import check_gradients, check_has_no_steps
from genclf.engines.parts import Parts
from genclf.engines.potential import Potential
from genclf.engines.search import Ends, Search
from genclf.engines.starts import dispersed, undefined

_CHEAP_CELLS, _COSTLY_CELLS = 1500, 20_000  # below the first, more lanes cost almost no more


class Survey(NamedTuple):
    """How to explore."""

    rng: np.random.Generator
    advance: Callable[[], None]
    max_steps: int
    margin: float  # optima this far above the lowest are still of interest
    is_wide: bool  # whether to look beyond the given starts
    needs_slopes: bool  # False for a sampler, which is right on a likelihood with jumps too
    splits: bool = True


def usual_width(potential: Potential) -> int:
    """How many vectors to evaluate at once."""
    cells = potential.target.n_cells + 8 * potential.size
    return 16 if cells < _CHEAP_CELLS else 8 if cells < _COSTLY_CELLS else 4


def explore(
    potential: Potential, given: np.ndarray, width: int, survey: Survey
) -> tuple[Search, Ends]:
    rng, energy = survey.rng, Energy(potential, given[0], width)
    starts = given
    if survey.is_wide:
        n_starts = -(-(len(given) + 3) // width) * width if energy.is_recorded else len(given) + 3
        more, prior_spread = dispersed(potential, given[0], n_starts - len(given), rng)
        starts = np.concatenate([given, more])
    if not len(probes := checked_near(energy, given[0], survey)):
        raise ValueError(undefined(potential, given[0]))
    parts = Parts.of(energy, probes, rng) if survey.splits else Parts.single(energy)
    search = Search(energy, parts, rng, survey.max_steps, survey.advance)
    # A symmetric start may have no gradient at all.
    ends = search.settle(
        starts if survey.is_wide else np.vstack([given, probes[0]]), probes[0], survey.margin
    )
    ends = search.widened(ends, prior_spread, survey.margin) if survey.is_wide else ends
    best = search.partition.gather(ends.vectors, ends.best())
    is_sound = not ends.is_collapsing.all(0).any() and np.isfinite(ends.values.min(0)).all()
    if survey.is_wide and is_sound and not potential.anchors:
        checked_near(energy, best, survey)  # far from the data, rounding may have hidden a cut
    return search, ends


def checked_near(energy: Energy, vector: np.ndarray, survey: Survey) -> np.ndarray:
    """Vectors near this one, at which the gradient has been checked. Walls may leave none.

    Anchors would add rounding errors of their own, so a potential is checked before it has any.
    """
    probes, scale = _defined_near(energy, vector, survey.rng)
    if len(probes) and not energy.potential.anchors:
        check_gradients(energy, probes, scale, survey.rng)
        if survey.needs_slopes:
            check_has_no_steps(energy, probes, scale, survey.rng)
    return probes


def _defined_near(
    energy: Energy, vector: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some vectors with nothing special about them, and their scales."""
    scale = np.minimum(curvature.scales(energy, vector[None], rng), 1.0)
    for reach in np.geomspace(0.3, 1e-7, 8):
        vectors = vector + reach * scale * rng.normal(size=(energy.width, len(vector)))
        state = energy(vectors)
        vectors = vectors[np.isfinite(state.terms.sum(1) + state.gradients.sum(1))]
        if len(vectors):
            return vectors, curvature.scales(energy, vectors, rng, scale.repeat(len(vectors), 0))
    return vectors, scale
