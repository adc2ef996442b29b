"""What a Hamiltonian transition is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genclf.engines.energy import Energy, State
from genclf.engines.parts import Partition

BLOWN_UP, DIVERGENT = 20.0, 1000.0  # errors in the energy


@dataclass(frozen=True)
class Flow:
    """Hamilton's equations for the parts of a partition, in white coordinates."""

    energy: Energy
    partition: Partition
    moves: Callable[[np.ndarray], np.ndarray]
    slopes: Callable[[np.ndarray], np.ndarray]
    is_moving: np.ndarray  # (coordinates,)

    def momenta(self, n_chains: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((n_chains, len(self.is_moving))) * self.is_moving

    def kinetic(self, momenta: np.ndarray) -> np.ndarray:
        return self.partition.dot(momenta, momenta) / 2

    def total(self, state: State, momenta: np.ndarray) -> np.ndarray:
        """(chains, parts), and infinite where undefined."""
        total = self.partition.energies(state.terms) + self.kinetic(momenta)
        return np.where(np.isnan(total), np.inf, total)

    def leapfrog(
        self, start: State, momenta: np.ndarray, step_sizes: np.ndarray, n_steps: int
    ) -> tuple[State, np.ndarray]:
        sizes, vectors = self.partition.spread(step_sizes), start.vectors
        momenta = momenta - sizes / 2 * self.slopes(start.gradients)
        for _ in range(n_steps - 1):
            vectors = vectors + self.moves(sizes * momenta)
            momenta -= sizes * self.slopes(self.energy.gradients(vectors))
        end = self.energy(vectors + self.moves(sizes * momenta))
        return end, momenta - sizes / 2 * self.slopes(end.gradients)


@dataclass
class Tuning:
    step_size: np.ndarray  # (parts,): the longest that is accurate enough
    length: np.ndarray  # of a trajectory, unless it finds its own
    caution: float = 1.0  # how many times more steps to take, so that few need a second attempt
    retries: bool = True


class Transition(NamedTuple):
    """Each array is (chains, parts)."""

    state: State
    kinetic: np.ndarray
    acceptance: np.ndarray
    step_size: np.ndarray
    n_steps: np.ndarray
    was_too_coarse: np.ndarray  # it failed, and a smaller step would not have, or did not
    diverging: np.ndarray  # it failed, and was given up
    tree_depth: np.ndarray | None = None
    reached_max_treedepth: np.ndarray | None = None

    @property
    def is_walled(self) -> np.ndarray:
        return self.diverging & ~self.was_too_coarse


Kernel = Callable[[Flow, State, Tuning, np.random.Generator], Transition]
