"""L-BFGS from many starts at once, in which each part of each start goes at its own pace."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genclf.engines.energy import Energy
from genclf.engines.parts import Partition

_MEMORY = 10
_SHORTEST = 1e-9  # as a share of the step that was proposed
_LONGEST_LEAP = 4.0
_ROUNDING = 1e-14

Linear = Callable[[np.ndarray], np.ndarray]


class Descent(NamedTuple):
    vectors: np.ndarray
    values: np.ndarray  # (starts, parts), as are the next two
    gains: np.ndarray
    distances: np.ndarray  # the length of the slope, in the coordinates that were given
    n_steps: int


def descend(
    energy: Energy,
    partition: Partition,
    vectors: np.ndarray,
    coordinates: tuple[Linear, Linear],
    tolerance: float,
    max_steps: int,
    watched: np.ndarray | bool = True,
) -> Descent:
    """`coordinates` turns white steps into moves, and gradients into white slopes.

    It ends once the `watched` starts and parts have converged.
    """
    (moves, slopes_of), dot, spread = coordinates, partition.dot, partition.spread
    state = energy(vectors)
    values = first_values = partition.energies(state.terms)
    slopes = slopes_of(state.gradients)
    squares = dot(slopes, slopes)
    is_defined = np.isfinite(values + squares)
    gain = np.ones_like(values)  # the inverse curvature that the latest step saw
    length = np.where(is_defined, (3 * (partition.sizes / squares) ** 0.5).clip(1e-3, 1.0), 0.0)
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    n_steps = 0
    while n_steps < max_steps:
        moving = (squares > tolerance**2) & (length > _SHORTEST)
        if not (moving & watched).any():
            break
        n_steps += 1
        step, shares = -slopes, []
        for earlier_step, change, weight in reversed(history):
            shares.append(weight * dot(earlier_step, step))
            step -= spread(shares[-1]) * change
        step *= spread(gain)
        for earlier_step, change, weight in history:
            step += spread(shares.pop() - weight * dot(change, step)) * earlier_step
        step = np.where(spread(moving), step * spread(length), 0.0)
        move = moves(step)
        # A logarithm that leaps may land where large numbers cancel, and never come back.
        if (leaps := np.abs(move) * energy.potential.is_logarithmic).max() > _LONGEST_LEAP:
            excess = partition.sum((leaps / _LONGEST_LEAP).clip(max=1e30) ** 8) ** (1 / 8)
            share = spread(1 / np.fmax(excess, 1.0))
            step, move = step * share, move * share

        trial = energy(vectors + move)
        new_values, new_slopes = partition.energies(trial.terms), slopes_of(trial.gradients)
        new_squares, rise = dot(new_slopes, new_slopes), new_values - values
        is_lower = rise < 1e-4 * np.minimum(dot(slopes, step), 0.0)
        is_flatter = (rise < _ROUNDING * np.abs(values)) & (new_squares < squares / 2)
        taken = moving & (is_lower | is_flatter) & np.isfinite(new_squares)

        chosen = spread(taken)
        change = np.where(chosen, new_slopes - slopes, 0.0)
        curvature, change_squares = dot(step, change), dot(change, change)
        is_convex = taken & (curvature > 1e-10 * np.sqrt(change_squares * dot(step, step)))
        if is_convex.any():
            history.append((np.nan_to_num(step), change, np.where(is_convex, 1 / curvature, 0.0)))
        gain = np.where(is_convex, curvature / change_squares, gain)
        length = length * np.where(taken, 4.0, np.where(np.isfinite(rise), 0.3, 0.1))
        length = np.where(is_convex, np.minimum(length, 1.0), length)
        vectors, slopes = (
            np.where(chosen, trial.vectors, vectors),
            np.where(chosen, new_slopes, slopes),
        )
        values, squares = np.where(taken, new_values, values), np.where(taken, new_squares, squares)
    gains = np.where(is_defined, first_values - values, 0.0)
    distances = np.where(is_defined, np.sqrt(squares), np.inf)
    return Descent(vectors, np.where(is_defined, values, np.inf), gains, distances, n_steps)
