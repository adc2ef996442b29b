"""Independent gamma features, of which exponential ones are a special case."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.base import Density


class Gammas(Density):
    is_smooth = True

    def __init__(self, shape: np.ndarray | float, rate: np.ndarray) -> None:
        self.shape, self.rate = np.broadcast_to(shape, rate.shape), rate  # (classes, features)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Of 1, log x and x: (features, 3, classes)."""
        constant = self.shape * np.log(self.rate) - gammaln(self.shape)
        return np.stack([constant.T, self.shape.T - 1, -self.rate.T], axis=1)

    def terms(self, values: Matrix) -> np.ndarray:
        return (_basis(values).swapaxes(0, 1) @ self._coefficients).transpose(1, 2, 0)

    def log_prob(self, values: Matrix) -> np.ndarray:
        coefficients = self._coefficients.reshape(-1, len(self.rate))
        return _basis(values).reshape(-1, len(coefficients)) @ coefficients


def _basis(values: Matrix) -> np.ndarray:
    """(rows, features, 3), and 0 for missing cells. Only an exponential feature can be 0."""
    values = dense(values)
    basis = np.stack([np.ones_like(values), np.log(np.where(values > 0, values, 1.0)), values], 2)
    basis[np.isnan(values)] = 0.0
    return basis
