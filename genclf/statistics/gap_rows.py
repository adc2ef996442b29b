"""Fill in the missing cells of Gaussian rows, under many sets of parameters at once.

Throughout, `loc` is (sets, classes, features). `whitener` is the inverse Cholesky factor of each
covariance: (sets, classes, features, features), with one class if it is shared.
"""

import numpy as np
import torch

from genclf.statistics.base import ratio
from genclf.statistics.gaps import Gaps
from genclf.statistics.rows import Rows

Stacked = tuple[np.ndarray, np.ndarray, np.ndarray]  # count, mean and scatter, sets first


class GapRows:
    """Rows in order of class, with the plan for conditioning on their observed cells."""

    def __init__(self, rows: Rows, pooled: bool) -> None:
        order = rows.labels.codes.argsort(kind="stable")
        self.values, self.labels, self.pooled = rows.values[order], rows.labels[order], pooled
        missing = np.isnan(self.values)
        self._missing_cells = np.flatnonzero(missing)
        self.gaps = Gaps.of(missing, None if pooled else self.labels.codes)
        self._classes, self._starts = np.unique(self.labels.codes, return_index=True)
        spans = map(slice, self._starts, [*self._starts[1:], None])
        self._by_covariance = (
            [(0, slice(None))] if pooled else list(zip(self._classes, spans, strict=False))
        )

    def log_prob(self, loc: np.ndarray, whitener: np.ndarray) -> np.ndarray:
        """(sets, rows), less a constant for each row."""
        residual, pull, precision = self._residuals(loc, whitener)
        deviance = np.einsum("srd,srd->sr", residual, pull)
        for correction in self.gaps.corrections(precision, torch.from_numpy(pull)):
            deviance += correction.numpy()
        log_det = np.log(whitener.diagonal(axis1=2, axis2=3)).sum(axis=2)
        return (log_det if self.pooled else log_det[:, self.labels.codes]) - deviance / 2

    def completed(
        self,
        loc: np.ndarray,
        whitener: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator | None = None,
    ) -> Stacked:
        """The statistics of the whole rows, for `weights` (sets, rows): expected, or drawn.

        A row of weight w stands for w rows, whose errors add up to the root of w times one row's.
        That much of its weight gets a draw, and the rest gets the expectation.
        """
        drawn = np.minimum(weights, np.sqrt(weights)) if rng else np.zeros_like(weights)
        expected = weights - drawn
        means, pull, precision = self._residuals(loc, whitener)
        draws = means.copy() if rng else means
        second = np.zeros(whitener.shape)
        for batch, fill, root, _ in self.gaps.condition(precision, torch.from_numpy(pull)):
            cells = slice(None), batch.cells.numpy()
            means.reshape(len(loc), -1)[cells] = fill.numpy()
            if rng:
                noise = torch.from_numpy(rng.standard_normal(fill.shape))
                draws.reshape(len(loc), -1)[cells] = (fill + batch.times(noise, root)).numpy()
            if expected[:, batch.rows.numpy()].any():  # the means alone understate the spread
                batch.add_by_pattern(
                    torch.from_numpy(second), root.mT @ root, torch.from_numpy(expected)
                )
        first = np.zeros(loc.shape)
        for points, shares in ((means, expected), (draws, drawn)):
            if shares.any():
                self._accumulate(first, second, points, shares)
        count = np.zeros(loc.shape[:2])
        count[:, self._classes] = np.add.reduceat(weights, self._starts, axis=1)
        offset = ratio(first, count[:, :, None])
        second -= outer_products(offset, count, self.pooled)
        return count, np.where(count[:, :, None] > 0, loc + offset, 0.0), second

    def _residuals(
        self, loc: np.ndarray, whitener: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, torch.Tensor]:
        """With zeros for missing cells; the precision times them; and the precision."""
        residual = loc.take(self.labels.codes, axis=1)
        np.subtract(self.values, residual, out=residual)
        if self.gaps.batches:
            residual.reshape(len(loc), -1)[:, self._missing_cells] = 0.0
        precision, pull = whitener.mT @ whitener, np.empty_like(residual)
        for index, rows in self._by_covariance:
            np.matmul(residual[:, rows], precision[:, index], out=pull[:, rows])
        return residual, pull, torch.from_numpy(precision)

    def _accumulate(
        self, first: np.ndarray, second: np.ndarray, points: np.ndarray, weights: np.ndarray
    ) -> None:
        weighted = points * weights[:, :, None]
        first[:, self._classes] += np.add.reduceat(weighted, self._starts, axis=1)
        for index, rows in self._by_covariance:
            gram = weighted[:, rows].mT @ points[:, rows]
            second[:, index] += (gram + gram.mT) / 2


def outer_products(vectors: np.ndarray, weights: np.ndarray, pooled: bool) -> np.ndarray:
    """Each class's weighted outer product, or if `pooled` their sum as that of one class."""
    scaled = vectors * np.sqrt(weights)[..., None]
    if pooled:
        return (scaled.mT @ scaled)[..., None, :, :]
    return scaled[..., :, None] * scaled[..., None, :]


def added(first: Stacked, second: Stacked, pooled: bool) -> Stacked:
    """The statistics of two sets of rows together, with any leading axes."""
    count = first[0] + second[0]
    step, share = second[1] - first[1], ratio(second[0], count)
    scatter = outer_products(step, first[0] * share, pooled)
    scatter += first[2]
    scatter += second[2]
    return count, first[1] + share[..., None] * step, scatter
