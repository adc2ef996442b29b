"""A block's posterior predictive density, as an average over draws of its parameters."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.averager import N_REPLICATES, Averager
from genclf.densities.base import Density
from genclf.densities.columnwise import N_NODES, by_column
from genclf.densities.diagonal import DiagonalNormal
from genclf.runtime.elementwise import exp_in_place
from genclf.runtime.threads import spans

_CACHE_CELLS = 2**17
_TILE_CELLS = 2**20
_COLUMN_CELLS = 2**22
_UNDERFLOW = -650.0


class DrawAverage(Density):
    """`make_kernel` gives the density in which each (draw, class) counts as a class."""

    def __init__(
        self, make_kernel: Callable[[], Density], averager: Averager, n_classes: int
    ) -> None:
        self.make_kernel, self.averager, self.n_classes = make_kernel, averager, n_classes
        self.thread_safe = self.of_draws.thread_safe

    def __getstate__(self) -> dict[str, Any]:
        kernels = ("of_draws", "_polynomial")  # they hold the draws again
        return {name: value for name, value in vars(self).items() if name not in kernels}

    @cached_property
    def of_draws(self) -> Density:
        return self.make_kernel()

    @property
    def by_feature(self) -> bool:
        return self.averager.n_parts > 1 and self.averager.has_part_per_term

    def log_prob(self, values: Matrix) -> np.ndarray:
        return self.replicates(values)[:, :, 0].copy()

    def terms(self, values: Matrix) -> np.ndarray:
        if not self.by_feature or self.averager.n_groups > 1:
            return super().terms(values)
        terms = np.zeros((values.shape[0], self.n_classes, values.shape[1]))
        for feature, rows, log_means in self._by_column(dense(values)):
            terms[rows, :, feature] = log_means[:, :, 0]
        return terms

    def replicates(self, values: Matrix) -> np.ndarray:
        """(rows, classes, replicates), as in `Averager`."""
        (n_rows, width), averager = values.shape, self.averager
        if n_rows > 1 and not width:  # the label prior is the same for all rows
            return self.replicates(values[:1]).repeat(n_rows, axis=0)
        found = np.empty((n_rows, self.n_classes, N_REPLICATES))
        if self.by_feature:
            per_row = max(self.n_classes * averager.n_means, 4 * width)
            for rows in spans(n_rows, _COLUMN_CELLS // per_row):
                found[rows] = averager.over_groups(self._summed_features(dense(values[rows])))
        else:
            for rows in self._tiles(n_rows, 1 if averager.n_parts == 1 else width):
                found[rows] = averager.replicates(self.by_draw(values[rows]))
        return found

    def by_draw(self, values: Matrix) -> np.ndarray:
        """Log densities (rows, draws, classes, terms), with one term if there is one part."""
        if self.averager.n_parts == 1 and self._polynomial is not None:
            powers = self._powers(dense(values)).reshape(values.shape[0], -1)
            joint = powers @ self._polynomial.reshape(powers.shape[1], -1)
            return joint.reshape(len(joint), self.n_classes, -1, 1).swapaxes(1, 2)
        score = self.of_draws.log_prob if self.averager.n_parts == 1 else self.of_draws.terms
        return score(values).reshape(values.shape[0], self.averager.n_draws, self.n_classes, -1)

    def _tiles(self, n_rows: int, n_terms: int) -> list[slice]:
        per_row = self.averager.n_draws * self.n_classes * n_terms
        if n_terms == 1:  # each tile reads all the parameters, so it needs many rows to pay
            wanted = max(_TILE_CELLS // per_row, 128 if self.thread_safe else 1024)
            return spans(n_rows, min(wanted, 8 * _TILE_CELLS // per_row))
        return spans(n_rows, (_CACHE_CELLS if self.thread_safe else _TILE_CELLS) // per_row)

    def _summed_features(self, values: np.ndarray) -> np.ndarray:
        """(rows, classes, means)."""
        if len(values) <= N_NODES // 4:
            return self._log_means(values).sum(axis=1)
        total = np.zeros((len(values), self.n_classes, self.averager.n_means))
        for _, rows, log_means in self._by_column(values):
            total[rows] += log_means
        return total

    def _by_column(self, values: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        def flat(cells: np.ndarray) -> np.ndarray:
            return self._log_means(cells).reshape(*cells.shape, -1)

        for feature, rows, scores in by_column(flat, values, self.of_draws.is_smooth):
            yield feature, rows, scores.reshape(len(rows), self.n_classes, -1)

    def _log_means(self, values: np.ndarray) -> np.ndarray:
        """(rows, features, classes, means)."""
        if self._polynomial is None:
            return self._in_logs(values)
        log_means = self._of_normals(values)
        underflowed = ~(log_means > _UNDERFLOW).all(axis=(1, 2, 3))
        log_means[underflowed] = self._in_logs(values[underflowed])
        return log_means

    def _in_logs(self, values: np.ndarray) -> np.ndarray:
        found = np.empty((*values.shape, self.n_classes, self.averager.n_means))
        for rows in self._tiles(*values.shape):
            found[rows] = self.averager.log_means(self.by_draw(values[rows])).swapaxes(1, 2)
        return found

    @cached_property
    def _polynomial(self) -> np.ndarray | None:
        """For independent normals, log densities in powers of x: (features, 3, classes * draws)."""
        normal = self.of_draws
        if not (isinstance(normal, DiagonalNormal) and normal.expandable):
            return None
        slope = normal.offset / normal.variance
        stacked = np.stack(
            [normal.log_peak - slope * normal.offset / 2, slope, -0.5 / normal.variance]
        )
        by_feature = stacked.reshape(3, self.averager.n_draws, self.n_classes, -1).transpose(
            3, 0, 2, 1
        )
        return np.ascontiguousarray(by_feature).reshape(len(by_feature), 3, -1)

    def _powers(self, values: np.ndarray) -> np.ndarray:
        """(rows, features, 3), and all 0 for a missing cell."""
        assert isinstance(self.of_draws, DiagonalNormal)
        values, missing = self.of_draws.frame.tame(values)
        centred = self.of_draws.frame.centred(values, missing)
        observed = np.ones_like(centred) if missing is None else ~missing
        return np.stack([observed, centred, np.square(centred)], axis=2)

    def _of_normals(self, values: np.ndarray) -> np.ndarray:
        """One product and one exp for each draw and cell, with no guard against underflow."""
        assert self._polynomial is not None
        powers = self._powers(values).swapaxes(0, 1)
        (n_rows, width), averager = values.shape, self.averager
        means = np.empty((width, n_rows, self.n_classes, averager.n_means))
        n_cells = _CACHE_CELLS // self._polynomial.shape[2]
        for features in spans(width, n_cells // n_rows):
            for rows in spans(n_rows, n_cells):
                densities = exp_in_place(powers[features, rows] @ self._polynomial[features])
                shape = (*densities.shape[:2], self.n_classes, averager.n_groups, -1)
                means[features, rows] = averager.means(densities.reshape(shape))
        with np.errstate(divide="ignore"):
            return np.log(means).swapaxes(0, 1)
