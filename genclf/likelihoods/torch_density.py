"""Any distribution's own `log_prob`, by running its program at every point."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from scipy import sparse

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.distributions.observed import log_terms
from genclf.likelihoods.tracing import Points, at_points, n_points
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import spans

_TILE_CELLS = 2**20
_TABLE_CELLS = 2**23
# Their densities have no gap or spike that interpolation could step over. A subclass's may.
_SMOOTH = (
    *(dist.AsymmetricLaplace, dist.Beta, dist.Cauchy, dist.Chi2, dist.Gumbel, dist.HalfCauchy),
    *(dist.HalfNormal, dist.InverseGamma, dist.Kumaraswamy, dist.Laplace, dist.Logistic),
    *(dist.SkewLogistic, dist.SoftLaplace, dist.VonMises, dist.Weibull),
)


class TorchDensity(Density):
    thread_safe = False

    def __init__(self, program: Callable[[], Any], points: Points, returned: Any) -> None:
        """`returned` is an example of the program's result."""
        self.program, self.points = program, points
        self.width = n_points(points) * returned.batch_shape[0]
        self.has_term_per_feature = not returned.event_shape
        self.is_smooth = type(returned) in _SMOOTH

    def _terms(self, values: np.ndarray) -> torch.Tensor:
        """(points, rows, classes, terms)."""
        with isolated():
            x = torch.tensor(values)
            terms = at_points(self.program, self.points, lambda per_class: log_terms(per_class, x))
        return terms.detach()

    def terms(self, values: Matrix) -> np.ndarray:
        return self._terms(dense(values)).transpose(0, 1).flatten(1, 2).numpy()

    def log_prob(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        if (total := self._from_distinct_values(values)) is not None:
            return total
        total = np.empty((len(values), self.width))
        for rows in self._tiles(values):
            total[rows] = self._terms(values[rows]).sum(-1).transpose(0, 1).flatten(1).numpy()
        return total

    def _tiles(self, values: np.ndarray) -> list[slice]:
        return spans(len(values), _TILE_CELLS // (self.width * values.shape[1]))

    def _from_distinct_values(self, values: np.ndarray) -> np.ndarray | None:
        """`log_prob`, if the columns have so few distinct values that a table is quicker."""
        n_rows, n_features = values.shape
        if not self.has_term_per_feature or n_rows < 2 or self.width * values.size < _TILE_CELLS:
            return None
        columns = [np.unique(column, return_inverse=True) for column in values.T]
        n_levels = max(len(levels) for levels, _ in columns)
        if 2 * n_levels > n_rows or n_levels * n_features * self.width > _TABLE_CELLS:
            return None
        cells = np.column_stack([np.resize(levels, n_levels) for levels, _ in columns])
        table = np.empty((n_levels, n_features, self.width))
        for rows in self._tiles(cells):
            table[rows] = self.terms(cells[rows]).swapaxes(1, 2)
        slots = np.column_stack([codes for _, codes in columns]) * n_features + np.arange(
            n_features
        )
        starts = np.arange(0, slots.size + 1, n_features)
        chosen = sparse.csr_array(
            (np.ones(slots.size), slots.ravel(), starts), (n_rows, cells.size)
        )
        return chosen @ table.reshape(cells.size, -1)
