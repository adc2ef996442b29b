"""A Gaussian at each mode of each part. Space is divided among them, by which is the highest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genclf.engines.parts import Parts
from genclf.engines.whitening import Whitening


@dataclass(frozen=True)
class Modes:
    """`which` is always (lanes, parts): the mode in which each part of each lane lies."""

    whitenings: tuple[Whitening, ...]  # they agree on the shared sites
    log_weights: np.ndarray  # (modes, parts), and -inf where a part has fewer modes

    @property
    def parts(self) -> Parts:
        return self.whitenings[0].parts

    @property
    def counts(self) -> np.ndarray:
        return np.isfinite(self.log_weights).sum(0)

    def each(
        self,
        method: Callable[[Whitening, np.ndarray], np.ndarray],
        values: np.ndarray,
        which: np.ndarray,
    ) -> np.ndarray:
        """A method of `Whitening`, under each part's own mode."""
        found = method(self.whitenings[0], values)
        for index, whitening in enumerate(self.whitenings[1:], 1):
            if (is_here := which == index).any():
                found = np.where(self.parts.local.spread(is_here), method(whitening, values), found)
        return found

    def log_volumes(self, which: np.ndarray) -> np.ndarray:
        return np.take_along_axis(
            np.stack([each.log_volumes for each in self.whitenings]), which, 0
        )

    def nearest(self, vectors: np.ndarray) -> np.ndarray:
        local = self.parts.local
        if len(self.whitenings) == 1:
            return np.zeros((len(vectors), local.n_parts), int)
        heights = [
            log_weight - each.log_volumes - local.sum(np.square(each.white(vectors))) / 2
            for each, log_weight in zip(self.whitenings, self.log_weights, strict=True)
        ]
        return np.argmax(heights, axis=0)

    def allotted(self, n_lanes: int, rng: np.random.Generator) -> np.ndarray:
        """A `which` in proportion to the weights, and in no order."""
        weights = np.exp(self.log_weights - self.log_weights.max(0))
        bounds = weights.cumsum(0) / weights.sum(0)
        places = (np.arange(n_lanes)[:, None] + rng.random(bounds.shape[1])) / n_lanes
        return rng.permuted((places[:, None] > bounds[:-1]).sum(1), axis=0)
