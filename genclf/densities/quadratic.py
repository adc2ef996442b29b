"""Thousands of multivariate normals at once, as the draws of a posterior make."""

import math
from functools import cached_property

import numpy as np

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.elliptical import FullNormal

_FEWEST_ROWS = 16
_MOST_CANCELLATION = 1e5  # the expanded form loses this many times the rounding error


class ManyNormals(FullNormal):
    """One matrix product with each row's pairwise products scores every normal."""

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.distances.loc.mean(axis=0)

    @cached_property
    def _coefficients(self) -> np.ndarray | None:
        """Of the upper triangle of the outer product of (1, x - centre): (pairs, normals)."""
        distances, width = self.distances, len(self._centre)
        whitener, offset = distances.whitener, distances.loc - self._centre
        sd = np.linalg.norm(distances.root, axis=2)
        reach = np.abs(whitener) @ (np.abs(offset) + sd)[:, :, None]
        if not np.square(reach).max() < _MOST_CANCELLATION:
            return None
        affine = np.concatenate([-whitener @ offset[:, :, None], whitener], axis=2)
        first, second = np.triu_indices(width + 1)
        coefficients = (affine.swapaxes(1, 2) @ affine)[:, first, second]
        coefficients *= np.where(first == second, -0.5, -1.0)
        coefficients[:, 0] -= (distances.log_det + width * math.log(2 * math.pi)) / 2
        return np.ascontiguousarray(coefficients.T)

    def log_prob(self, values: Matrix) -> np.ndarray:
        if values.shape[0] < _FEWEST_ROWS or self._coefficients is None:
            return super().log_prob(values)
        values, missing = self.distances.frame.tame(dense(values))
        basis = np.column_stack([np.ones(len(values)), np.nan_to_num(values - self._centre)])
        first, second = np.triu_indices(basis.shape[1])
        log_prob = (basis[:, first] * basis[:, second]) @ self._coefficients
        if missing is not None:
            partial = missing.any(axis=1)
            log_prob[partial] = super().log_prob(values[partial])
        return log_prob


def full_normals(loc: np.ndarray, root: np.ndarray) -> FullNormal:
    """The quicker kernel. Past a few dozen features, whitening costs no more than the pairs."""
    is_many = len(root) >= 256 and root.shape[1] <= 40
    return (ManyNormals if is_many else FullNormal)(loc, root)
