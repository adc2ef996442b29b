"""When the quick, expanded forms of a squared distance can be trusted."""

import numpy as np

from genclf.data.matrices import sum_of_squares

# Expanding (x - mean)^2 about a common centre loses this many times the rounding error.
MAX_SQUARED_SEPARATION = 1e7
_FURTHEST = 1e60  # standard deviations; squares and products of these stay finite


class Frame:
    """A centre for the classes' means, and a fence that keeps far rows from overflowing."""

    def __init__(self, loc: np.ndarray, sd: np.ndarray) -> None:
        """`loc` is (classes, features), and `sd` (features,) the narrowest class's spread."""
        centre = loc.mean(axis=0)
        self.at_origin = bool((np.abs(centre) < 30 * sd).all())  # then subtracting gains nothing
        self.centre = np.zeros_like(centre) if self.at_origin else centre
        self.reach = _FURTHEST * sd + np.abs(loc - self.centre).max(axis=0)
        self.safe = min(float(self.reach.min()), 1e150) ** 2

    def tame(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The values within the fence, and which are missing (None if none is)."""
        if sum_of_squares(values) < self.safe:
            return values, None
        missing = np.isnan(values)
        fenced = np.maximum(values, self.centre - self.reach)
        np.minimum(fenced, self.centre + self.reach, out=fenced)
        return fenced, missing if missing.any() else None

    def centred(self, values: np.ndarray, missing: np.ndarray | None = None) -> np.ndarray:
        """Not to be written to: it may be `values` itself. Missing cells become 0."""
        centred = values if self.at_origin else values - self.centre
        return centred if missing is None else np.where(missing, 0.0, centred)
