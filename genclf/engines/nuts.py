"""The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

Each part of each chain builds its own tree. One that has finished waits for the others.
"""

from typing import NamedTuple

import numpy as np

from genclf.engines.energy import State
from genclf.engines.flow import BLOWN_UP, DIVERGENT, Flow, Transition, Tuning


class _Point(NamedTuple):
    state: State
    momenta: np.ndarray


class _Stretch(NamedTuple):
    """Of a trajectory, by its momenta."""

    first: np.ndarray
    last: np.ndarray
    summed: np.ndarray


def transition(
    flow: Flow, start: State, tuning: Tuning, rng: np.random.Generator, max_depth: int
) -> Transition:
    partition, shape = flow.partition, (len(start.vectors), flow.partition.n_parts)

    def choose(mask: np.ndarray, new: _Point, old: _Point) -> _Point:
        momenta = np.where(partition.spread(mask), new.momenta, old.momenta)
        return _Point(partition.choose(mask, new.state, old.state), momenta)

    def goes_on(first: np.ndarray, last: np.ndarray, summed: np.ndarray) -> np.ndarray:
        inner = summed - (first + last) / 2
        return (partition.dot(first, inner) > 0) & (partition.dot(last, inner) > 0)

    def merges(before: _Stretch, after: _Stretch) -> np.ndarray:
        """The whole may have gone once round, so each half is also tried with a point more."""
        return (
            goes_on(before.first, after.last, before.summed + after.summed)
            & goes_on(before.first, after.first, before.summed + after.first)
            & goes_on(before.last, after.last, before.last + after.summed)
        )

    step_size = tuning.step_size / tuning.caution * rng.uniform(0.85, 1.15, shape)
    front = back = chosen = _Point(start, flow.momenta(shape[0], rng))
    first_energy, summed, log_weight = flow.total(*chosen), chosen.momenta, np.zeros(shape)
    growing, (diverging, was_too_coarse) = np.ones(shape, bool), np.zeros((2, *shape), bool)
    acceptance, n_steps, depth = np.zeros(shape), np.zeros(shape, int), np.zeros(shape, int)
    for level in range(max_depth):
        depth += growing
        forwards = rng.random(shape) < 0.5
        tip = candidate = choose(forwards, front, back)
        new_weight = np.full(shape, -np.inf)
        old = _Stretch(choose(forwards, back, front).momenta, tip.momenta, summed)
        subtrees: list[_Stretch] = []  # finished and not yet merged, the longest first
        for leaf in range(2**level):
            sizes = np.where(forwards, step_size, -step_size) * growing
            reached = _Point(*flow.leapfrog(*tip, sizes, 1))
            error = flow.total(*reached) - first_energy
            n_steps += growing
            acceptance += np.where(growing, np.exp(np.minimum(-error, 0.0)), 0.0)
            # An infinite error with none before it is a wall, which no step is fine enough for.
            was_too_coarse |= growing & (error > BLOWN_UP / 2) & np.isfinite(error)
            diverging |= growing & (error > DIVERGENT)
            growing &= ~diverging
            tip, new_weight = choose(growing, reached, tip), np.logaddexp(new_weight, -error)
            candidate = choose(rng.exponential(size=shape) > new_weight + error, tip, candidate)
            latest = _Stretch(tip.momenta, tip.momenta, tip.momenta)
            while len(subtrees) >= (leaf + 1).bit_count():
                earlier = subtrees.pop()
                growing &= merges(earlier, latest)
                latest = _Stretch(earlier.first, latest.last, earlier.summed + latest.summed)
            subtrees.append(latest)
            if not growing.any():
                break
        is_taken = growing & (rng.exponential(size=shape) > log_weight - new_weight)
        chosen, log_weight = (
            choose(is_taken, candidate, chosen),
            np.logaddexp(log_weight, new_weight),
        )
        front, back = choose(forwards, tip, front), choose(~forwards, tip, back)
        growing &= merges(old, latest)
        summed = summed + latest.summed
        if not growing.any():
            break
    kinetic = flow.kinetic(chosen.momenta)
    return Transition(
        chosen.state,
        kinetic,
        acceptance / n_steps,
        step_size,
        n_steps,
        was_too_coarse,
        diverging,
        depth,
        growing,
    )
