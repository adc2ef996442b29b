"""Several chains, which move their parts, jump between modes, and move their shared sites."""

from functools import partial

import numpy as np

from genclf.engines.energy import Energy, State
from genclf.engines.flow import Flow, Kernel, Transition, Tuning
from genclf.engines.modes import Modes
from genclf.engines.whitening import Whitening

QUARTER_ORBIT = 1.5  # it leaves both a Gaussian coordinate and its square uncorrelated
_STRETCH = 1.5
_LONGEST_LEAP, _LONGEST_LOG_LEAP = 40.0, 8.0  # in white coordinates, and in a logarithm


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
        self.n_leaps = 0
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
        if self.n_leaps:
            self.leap()
        return transition

    def leap(self) -> None:
        """Change one white coordinate at a time, to cross between a spike and a long tail."""
        local, each = self.parts.local, partial(self.modes.each, which=self.which)
        vectors, energies = self.state.vectors, local.energies(self.state.terms)
        white = each(Whitening.white, vectors)
        for index in range(self.n_leaps):
            changes, log_ratios = self._leaps(white, is_redrawn=index % 2 == 0)
            moves = each(Whitening.local_moves, changes)
            # Very far out, large numbers cancel inside a density and leave pits that are not real.
            is_too_far = np.abs(moves) * self.energy.potential.is_logarithmic > _LONGEST_LOG_LEAP
            log_ratios[is_too_far | (np.abs(changes) > _LONGEST_LEAP)] = -np.inf
            proposed = vectors + moves
            new_energies = local.energies(self.energy.terms(proposed))
            rise = new_energies - energies - local.sum(log_ratios)
            taken = self.rng.exponential(size=rise.shape) > rise
            taken &= self.modes.nearest(proposed) == self.which
            energies, taken = np.where(taken, new_energies, energies), local.spread(taken)
            vectors, white = np.where(taken, proposed, vectors), white + taken * changes
        new = self.energy(vectors)
        self.state = local.choose(np.isfinite(local.sum(new.gradients)), new, self.state)

    def _leaps(self, white: np.ndarray, is_redrawn: bool) -> tuple[np.ndarray, np.ndarray]:
        """A change of one coordinate in each part, and its Hastings term."""
        changes, log_ratios = np.zeros((2, *white.shape))
        for index in self.parts.local.by_size:
            places = self.rng.integers(index.shape[1], size=(len(white), len(index)))
            at = np.arange(len(white))[:, None], index[np.arange(len(index)), places]
            old = white[at]
            if is_redrawn:
                new = self.rng.standard_cauchy(places.shape)
                log_ratios[at] = np.log1p(new**2) - np.log1p(old**2)
            else:
                log_ratios[at] = self.rng.normal(0.0, _STRETCH, places.shape)
                new = old * np.exp(log_ratios[at])
            changes[at] = new - old
        return changes, log_ratios

    def jump(self, which: np.ndarray, sign: float = 1.0) -> None:
        """Propose the same white place in these modes, or its mirror image."""
        modes, local, old = self.modes, self.parts.local, self.state
        white = modes.each(Whitening.white, old.vectors, self.which)
        vectors = modes.each(Whitening.vectors, np.where(self.is_shared, 1, sign) * white, which)
        new: State = self.energy(np.where(self.is_shared, old.vectors, vectors))
        rise = local.energies(new.terms) - local.energies(old.terms) + 0 * local.sum(new.gradients)
        rise += modes.log_volumes(self.which) - modes.log_volumes(which)
        taken = self.rng.exponential(size=rise.shape) > rise
        taken &= modes.nearest(new.vectors) == which
        self.state, self.which = local.choose(taken, new, old), np.where(taken, which, self.which)
