"""Hamiltonian Monte Carlo, which tries again with smaller steps where a trajectory blows up.

That is delayed rejection (Modi, Barnett and Carpenter 2023). It lets chains into a narrow neck
without slowing every draw to the neck's step size.
"""

import math

import numpy as np

from genclf.engines.energy import State
from genclf.engines.flow import BLOWN_UP, DIVERGENT, Flow, Transition, Tuning

_FINER = 4
_JITTER = 0.3


def transition(
    flow: Flow, start: State, tuning: Tuning, rng: np.random.Generator, max_steps: int
) -> Transition:
    partition, shape = flow.partition, (len(start.vectors), flow.partition.n_parts)
    n_steps = min(
        math.ceil(tuning.caution * (tuning.length / tuning.step_size).max() - 0.2), max_steps
    )
    step_size = np.minimum(tuning.length / n_steps, 1.2 * tuning.step_size)
    step_size = step_size * rng.uniform(1 - _JITTER, 1 + _JITTER, shape)
    momenta = flow.momenta(shape[0], rng)

    def attempt(
        state: State, momenta: np.ndarray, lanes: np.ndarray, level: int
    ) -> tuple[State, np.ndarray, np.ndarray]:
        sizes = step_size * lanes / _FINER**level
        end, last = flow.leapfrog(state, momenta, sizes, n_steps * _FINER**level)
        return (
            end,
            last,
            np.nan_to_num(flow.total(end, last) - flow.total(state, momenta), nan=np.inf),
        )

    state, kinetic, trying = start, flow.kinetic(momenta), np.ones(shape, bool)
    acceptance, steps_taken = np.zeros(shape), np.zeros(shape, int)
    was_too_coarse = np.zeros(shape, bool)
    for level in range(1 + tuning.retries * (1 + (n_steps <= max_steps // _FINER))):
        end, last, error = attempt(start, momenta, trying, level)
        steps_taken += trying * n_steps * _FINER**level
        holds = trying & (np.abs(error) < BLOWN_UP)
        taken = holds & (rng.exponential(size=shape) > error)
        if level:
            was_too_coarse |= holds
        else:
            acceptance = np.where(holds, np.exp(np.minimum(-error, 0.0)), 0.0)
        # To be reversible, the way back must fail at each coarser level too.
        for coarser in range(level if taken.any() else 0):
            origin = partition.choose(taken, end, start)
            backwards = np.where(partition.spread(taken), -last, 0.0)
            taken &= np.abs(attempt(origin, backwards, taken, coarser)[2]) >= BLOWN_UP
        state = partition.choose(taken, end, state)
        kinetic = np.where(taken, flow.kinetic(last), kinetic)
        if not (trying := trying & ~holds).any():
            break
    diverging = trying & (error > DIVERGENT)
    return Transition(state, kinetic, acceptance, step_size, steps_taken, was_too_coarse, diverging)
