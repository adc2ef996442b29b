"""Find the lowest points of an energy, from many starts and part by part."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genclf.engines import curvature
from genclf.engines.descent import Descent, descend
from genclf.engines.energy import Energy
from genclf.engines.parts import Partition, Parts
from genclf.engines.whitening import Whitening

_LEGS = (15, 25, 40, 60, 80, 80)  # steps, between which a start's units are measured again
_ROUGHLY = 0.03  # posterior standard deviations
_KICKS = 4


@dataclass(frozen=True)
class Ends:
    """Where some starts came to rest."""

    vectors: np.ndarray  # (starts, coordinates), as are the next two
    scale: np.ndarray
    first_scale: np.ndarray
    values: np.ndarray  # (starts, parts), as are the next two
    hopes: np.ndarray  # how much lower it might still go
    is_collapsing: np.ndarray  # as in a funnel's neck, where the density has no bound

    def __add__(self, other: "Ends") -> "Ends":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Ends(*map(np.concatenate, pairs))

    def sound(self, among: np.ndarray | bool = True) -> np.ndarray:
        """Those that are not collapsing, or in a part that has none such, all that are defined."""
        allowed = among & np.isfinite(self.values)
        sound = allowed & ~self.is_collapsing
        return np.where(sound.any(0), sound, allowed)

    def best(self, among: np.ndarray | bool = True) -> np.ndarray:
        """A start for each part. Of equals, it is the first."""
        values = np.where(self.sound(among), self.values, np.inf)
        return (values <= values.min(0) + 1e-6).argmax(0)


@dataclass(frozen=True)
class Optimum:
    whitening: Whitening  # centred on it
    scale: np.ndarray
    values: np.ndarray  # (parts,)
    distances: np.ndarray  # from the true optimum, in posterior standard deviations

    @property
    def vector(self) -> np.ndarray:
        return self.whitening.centre

    def as_end(self) -> Ends:
        vectors, scale, values = self.vector[None], self.scale[None], self.values[None]
        return Ends(vectors, scale, scale, values, 0.01 + 0 * values, np.zeros(values.shape, bool))


@dataclass(frozen=True)
class Search:
    energy: Energy
    parts: Parts
    rng: np.random.Generator
    max_steps: int
    advance: Callable[[], None]
    holds_shared: bool = False

    @property
    def partition(self) -> Partition:
        return self.parts.local if self.holds_shared else self.parts.whole

    def settle(
        self, starts: np.ndarray, fallback: np.ndarray, margin: float, earlier: Ends | None = None
    ) -> Ends:
        """Descend from each start, until none that could end within `margin` of the best moves."""
        partition, vectors = self.partition, self._defined(starts, fallback)
        scale = curvature.scales(self.energy, vectors, self.rng)
        usual = earlier.first_scale[0] if earlier else np.median(scale, axis=0)
        first_scale = np.broadcast_to(usual, scale.shape)
        watched, steps_left = np.ones((len(starts), partition.n_parts), bool), self.max_steps
        is_free = partition.of_coordinate < partition.n_parts
        for leg in _LEGS:
            in_units = (scale * is_free).__mul__
            found = self._descend(vectors, (in_units,) * 2, _ROUGHLY, min(leg, steps_left), watched)
            vectors, steps_left = found.vectors, steps_left - found.n_steps
            scale = curvature.scales(self.energy, vectors, self.rng, scale)
            is_collapsing = partition.sum(scale < 1e-6 * first_scale) > 0
            hopes = 0.01 + 3 * found.gains * (found.distances > _ROUGHLY)
            values = np.where(
                self._is_rounding_error(vectors, scale * is_free), np.inf, found.values
            )
            ends = Ends(vectors, scale, first_scale, values, hopes, is_collapsing)
            lowest = np.take_along_axis(values, ends.best()[None], 0)
            watched = (found.gains > 0.1) & (values - hopes < lowest + margin)
            if steps_left <= 0 or not watched.any():
                break
        return ends

    def _is_rounding_error(self, vectors: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Far out, large numbers cancel inside a density and leave pits that are not real."""
        nudges = 1e-3 * scale * self.rng.normal(size=vectors.shape)
        here, *nearby = (
            self.partition.energies(self.energy.terms(vectors + side * nudges))
            for side in (0, 1, -1)
        )
        roughness = np.nan_to_num(np.abs(sum(nearby) - 2 * here), posinf=0.0)
        is_rough = roughness > 0.01 + 1e-4 * self.partition.sizes
        return is_rough & (np.isfinite(here) & ~is_rough).any(0)

    def _defined(self, starts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        for _ in range(12):
            state = self.energy(starts)
            slopes = self.partition.dot(state.gradients, state.gradients)
            is_defined = self.partition.energies(state.terms) + np.sqrt(slopes) < 1e30
            if is_defined.all():
                break
            starts = np.where(
                self.partition.spread(is_defined), starts, (starts + 2 * fallback) / 3
            )
        return starts

    def _descend(self, vectors: np.ndarray, *settings: object) -> Descent:
        self.advance()
        return descend(self.energy, self.partition, vectors, *settings)  # type: ignore[arg-type]

    def widened(self, ends: Ends, prior_spread: np.ndarray, margin: float) -> Ends:
        """With more starts around the best so far, out to the width of the prior.

        A prior far wider than the data reaches only the outermost modes.
        """
        best, n_starts = ends.best(), len(ends.vectors)
        centre, scale = (self.partition.gather(each, best) for each in (ends.vectors, ends.scale))
        widths = np.minimum(np.geomspace(3, 200, n_starts)[:, None] * scale, 2 * prior_spread)
        starts = centre + widths * self.rng.normal(size=widths.shape)
        if not len(self.parts.shared):
            return ends + self.settle(starts, centre, margin, ends)
        local = replace(self, holds_shared=True)
        found = local.settle(local.held_at(centre, ends.vectors, starts), centre, margin, ends)
        return ends + self.settle(
            local.partition.gather(found.vectors, found.best())[None], centre, 0, ends
        )

    def held_at(self, vector: np.ndarray, *starts: np.ndarray) -> np.ndarray:
        """The vector, and then the starts with its shared coordinates."""
        held = np.concatenate([vector[None], *starts])
        held[:, self.parts.shared] = vector[self.parts.shared]
        return held

    def polish(self, ends: Ends, starts: np.ndarray, tolerance: float) -> Optimum:
        """From a start for each part. Small kicks then show that it is no saddle."""
        partition = self.partition
        vector, scale = (partition.gather(each, starts) for each in (ends.vectors, ends.scale))
        for _ in range(_KICKS):
            optimum = self._converged(vector, scale, tolerance)
            coordinates = self._coordinates(optimum.whitening)
            kicks = coordinates[0](0.2 * self.rng.normal(size=(4, len(vector))))
            kicks = kicks.clip(-30 * optimum.scale, 30 * optimum.scale)  # a ridge is flat
            kicked = self._descend(
                optimum.vector + kicks, coordinates, 0.01, min(self.max_steps, 20)
            )
            is_lower = kicked.values.min(0) < optimum.values - 1e-3
            if not is_lower.any() or self.max_steps < 20:
                break
            lower = partition.gather(kicked.vectors, kicked.values.argmin(0))
            vector, scale = (
                np.where(partition.spread(is_lower), lower, optimum.vector),
                optimum.scale,
            )
        return optimum

    def _coordinates(self, whitening: Whitening) -> tuple[Callable[..., np.ndarray], ...]:
        if self.holds_shared or not len(self.parts.shared):
            return whitening.local_moves, whitening.local_slopes
        return whitening.moves, whitening.slopes

    def _converged(self, vector: np.ndarray, scale: np.ndarray, tolerance: float) -> Optimum:
        steps_left, leg = self.max_steps, 15 + int(self.partition.sizes.max()) // 10
        while True:
            scale = curvature.scales(self.energy, vector[None], self.rng, scale[None])[0]
            whitening = curvature.by_curvature(self.energy, self.parts, vector, scale)
            coordinates = self._coordinates(whitening)
            found = self._descend(vector[None], coordinates, tolerance, min(leg, steps_left))
            (vector,), (values,), (gains,), (distances,), n_steps = found
            steps_left, leg = steps_left - max(n_steps, 10), min(leg + 5, 300)
            # Without gains the slope leads nowhere, as at a kink.
            is_done = (gains < 1e-5) | ((distances <= tolerance) & (gains < 0.05))
            if is_done.all() or steps_left <= 0:
                return Optimum(replace(whitening, centre=vector), scale, values, distances)

    def slides_to(self, optimum: Optimum, ends: Ends) -> np.ndarray:
        """For each end and part, whether no barrier lies on the way down to the optimum."""
        slides = ends.values > optimum.values - 1e-3
        for share in (0.05, 0.2, 0.4, 0.6, 0.8, 0.93):
            between = self.energy.terms(ends.vectors + share * (optimum.vector - ends.vectors))
            slides &= self.partition.energies(between) < ends.values + np.minimum(ends.hopes, 1.0)
        return slides
