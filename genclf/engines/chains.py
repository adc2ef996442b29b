"""Several chains, which move their parts, jump between modes, and move their shared sites."""

from functools import partial

import numpy as np

from genclf.engines.energy import Energy, State
from genclf.engines.flow import Flow, Kernel, Transition, Tuning
from genclf.engines.modes import Modes
from genclf.engines.whitening import Whitening

QUARTER_ORBIT = 1.5  # it leaves both a Gaussian coordinate and its square uncorrelated
_STRETCH = 1.5


class Entangled(Exception):
    """Parts that seemed independent near the start are not so everywhere."""


class Chains:
    def __init__(
        self, energy: Energy, modes: Modes, kernel: Kernel, n_chains: int, rng: np.random.Generator
    ) -> None:
        self.energy, self.modes, self.kernel, self.rng = energy, modes, kernel, rng
        parts = self.parts = modes.parts
        self.is_shared = parts.local.of_coordinate == parts.local.n_parts
        sizes = [parts.local.sizes, *[np.array([len(parts.shared)])] * bool(len(parts.shared))]
        # For the parts, and then for the shared sites if there are any.
        self.tunings = [Tuning(each**-0.25, np.full(len(each), QUARTER_ORBIT)) for each in sizes]
        self.n_stretches = 0
        self.place(self._dispersed(n_chains))

    def _dispersed(self, n_chains: int) -> np.ndarray:
        """Wider than the Laplace approximation, but pulled in where that is far too hopeful."""
        which, whole = self.modes.allotted(n_chains, self.rng), self.parts.whole
        white = 1.3 * self.rng.normal(size=(n_chains, len(self.is_shared)))
        lowest = whole.energies(
            self.energy.terms(self.modes.each(Whitening.vectors, 0 * white, which))
        )
        for _ in range(100):
            state = self.energy(self.modes.each(Whitening.vectors, white, which))
            excess = whole.energies(state.terms) + 0 * whole.sum(state.gradients) - lowest
            if (is_near := excess < 2 * whole.sizes + 5).all():
                break
            white = np.where(whole.spread(is_near), white, -0.7 * white)
        return state.vectors

    def place(self, vectors: np.ndarray) -> None:
        self.state, self.which = self.energy(vectors), self.modes.nearest(vectors)

    def check_parts(self) -> None:
        """The parts' terms were kept apart, so they should be those of the whole vectors."""
        kept = self.state.terms
        self.place(self.state.vectors)
        if not np.allclose(kept, self.state.terms, 1e-8, 1e-8, equal_nan=True):
            raise Entangled

    def white(self) -> tuple[np.ndarray, np.ndarray]:
        """Each chain's place and slope, in the white coordinates of its modes."""
        vectors, _, gradients = self.state
        each = partial(self.modes.each, which=self.which)
        return each(Whitening.white, vectors), each(Whitening.slopes, gradients)

    def step(self) -> list[Transition]:
        """One transition for each tuning."""
        transitions = [self.move_parts(self.kernel)]
        if len(self.parts.shared):
            self.check_parts()
            first = self.modes.whitenings[0]
            flow = Flow(
                self.energy,
                self.parts.whole,
                first.shared_moves,
                first.shared_slopes,
                self.is_shared,
            )
            transitions.append(self.kernel(flow, self.state, self.tunings[1], self.rng))
            self.state = transitions[-1].state
        return transitions

    def move_parts(self, kernel: Kernel) -> Transition:
        local, each = self.parts.local, partial(self.modes.each, which=self.which)
        moves, slopes = partial(each, Whitening.local_moves), partial(each, Whitening.local_slopes)
        flow = Flow(self.energy, local, moves, slopes, ~self.is_shared)
        transition = kernel(flow, self.state, self.tunings[0], self.rng)
        if len(self.modes.whitenings) == 1:
            self.state = transition.state
        else:  # the way back would have another metric, so only a jump may change the mode
            stays = self.modes.nearest(transition.state.vectors) == self.which
            self.state = local.choose(stays, transition.state, self.state)
            self.jump(self.rng.integers(self.modes.counts, size=self.which.shape))
        for _ in range(self.n_stretches):
            self.stretch()
        return transition

    def stretch(self) -> None:
        """Scale one white coordinate of each part, to cross between a spike and a long tail."""
        local, n_chains = self.parts.local, len(self.which)
        factors, chains = np.ones_like(self.state.vectors), np.arange(n_chains)[:, None]
        for index in local.by_size:
            places = self.rng.integers(index.shape[1], size=(n_chains, len(index)))
            chosen = index[np.arange(len(index)), places]
            factors[chains, chosen] = self.rng.lognormal(0.0, _STRETCH, chosen.shape)
        self.jump(self.which, factors)

    def jump(self, which: np.ndarray, factors: np.ndarray | float = 1.0) -> None:
        """Propose the same white place in other modes. A factor is as likely as its inverse."""
        modes, local, old = self.modes, self.parts.local, self.state
        factors = np.where(self.is_shared, 1.0, factors * np.ones_like(old.vectors))
        white = modes.each(Whitening.white, old.vectors, self.which)
        vectors = modes.each(Whitening.vectors, factors * white, which)
        new: State = self.energy(np.where(self.is_shared, old.vectors, vectors))
        rise = local.energies(new.terms) - local.energies(old.terms) + 0 * local.sum(new.gradients)
        rise += modes.log_volumes(self.which) - modes.log_volumes(which)
        rise -= local.sum(np.log(np.abs(factors)))
        taken = (self.rng.exponential(size=rise.shape) > rise) & (
            modes.nearest(new.vectors) == which
        )
        self.state, self.which = local.choose(taken, new, old), np.where(taken, which, self.which)
