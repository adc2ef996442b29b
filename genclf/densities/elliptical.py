"""Multivariate normal and Student-t densities."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import lapack
from scipy.special import gammaln

from genclf.data.columns import distinct_rows
from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.densities.extremes import MAX_SQUARED_SEPARATION, Frame
from genclf.distributions.observed import marginal_distances
from genclf.runtime.elementwise import log_in_place
from genclf.runtime.threads import spans

_TILE_ROWS = 256
_PANEL_WIDTH = 512
_OWN_MATRIX_WORK = 2**19


class Distances(NamedTuple):
    """Over each row's observed cells. Each broadcasts to (rows, classes)."""

    squared: np.ndarray
    log_det: np.ndarray
    width: np.ndarray


class Mahalanobis:
    """Distances from each class's mean. `root` is (classes or 1, features, features), lower."""

    _last_marginal: "tuple[np.ndarray, Mahalanobis] | None" = None

    def __init__(self, loc: np.ndarray, root: np.ndarray) -> None:
        self.loc, self.root = loc, root
        self.shared = len(root) == 1
        self.log_det = 2 * np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def frame(self) -> Frame:
        return Frame(self.loc, self.root.diagonal(axis1=1, axis2=2).min(axis=0))

    @cached_property
    def whitener(self) -> np.ndarray:
        return np.stack([lapack.dtrtri(root.T, lower=False)[0].T for root in self.root])

    @cached_property
    def white_loc(self) -> np.ndarray:
        offset = self.loc - self.frame.centre
        if self.shared:
            return offset @ self.whitener[0].T
        return (self.whitener @ offset[:, :, None])[:, :, 0]

    @cached_property
    def slope(self) -> np.ndarray | None:
        """The discriminant's coefficients, if it is linear and safe to expand."""
        if self.shared and np.square(self.white_loc).sum(axis=1).max() < MAX_SQUARED_SEPARATION:
            return self.white_loc @ self.whitener[0]
        return None

    def linear_scores(self, values: np.ndarray) -> np.ndarray:
        """Minus half the squared distance, less what all classes share: (classes, rows)."""
        assert self.slope is not None
        scores = self.slope @ self.frame.centred(values).T
        scores -= np.square(self.white_loc).sum(axis=1, keepdims=True) / 2
        return scores

    def __call__(self, values: Matrix) -> Distances:
        values, missing = self.frame.tame(dense(values))
        width = np.array([[float(values.shape[1])]])
        if missing is None:
            return Distances(self._complete(values), self.log_det, width)
        shape = (len(values), len(self.loc))
        found = Distances(np.empty(shape), np.empty(shape), width.repeat(len(values), axis=0))
        partial = np.asarray(missing.any(axis=1))
        found.squared[~partial], found.log_det[:] = self._complete(values[~partial]), self.log_det
        loc, whitener = torch.tensor(self.loc), torch.from_numpy(self.whitener)
        for rows in self._mostly_missing(missing):
            seen = ~missing[rows[0]]
            found.squared[rows], found.log_det[rows], found.width[rows] = self._over(
                seen, values[rows][:, seen]
            )
            partial[rows] = False
        partial_rows = np.flatnonzero(partial)
        for span in spans(len(partial_rows), 2**20 // self.loc.size):
            rows = partial_rows[span]
            cells = torch.from_numpy(values[rows])
            squared, log_det, seen = marginal_distances(loc, whitener, cells)
            found.squared[rows] = squared.clamp(min=0).numpy().T
            found.log_det[rows] = log_det.numpy().T
            found.width[rows, 0] = seen.numpy()
        return found

    def _mostly_missing(self, missing: np.ndarray) -> list[np.ndarray]:
        """Groups of rows with the same few cells, as on a plot's grid.

        Taking gaps out of the whole matrix costs their number squared for each row and class, so
        these are quicker with a matrix of their own.
        """
        n_missing = missing.sum(axis=1)
        rows = np.flatnonzero(2 * n_missing >= missing.shape[1])
        work = len(self.loc) * n_missing[rows] ** 2.0
        if work.sum() < _OWN_MATRIX_WORK:
            return []
        group, _ = distinct_rows(np.packbits(missing[rows], axis=1))
        costly = np.flatnonzero(np.bincount(group, work) >= _OWN_MATRIX_WORK)
        return [rows[group == index] for index in costly]

    def _over(self, seen: np.ndarray, cells: np.ndarray) -> Distances:
        """Of rows that have just the `seen` features."""
        if not seen.any():
            return Distances(np.zeros(1), np.zeros(1), np.zeros(1))
        last = self._last_marginal
        if last is None or not np.array_equal(last[0], seen):
            upper = np.asarray(np.linalg.qr(self.root[:, seen].swapaxes(1, 2), mode="r"))
            root = upper.swapaxes(1, 2) * np.sign(upper.diagonal(axis1=1, axis2=2))[:, None]
            self._last_marginal = last = seen, Mahalanobis(self.loc[:, seen], root)
        return last[1](cells)

    def _complete(self, values: np.ndarray) -> np.ndarray:
        if self.slope is not None:
            squared = self.linear_scores(values)
            squared *= -2
            squared += self._panel_distances(values)[0]
            return np.maximum(squared, 0.0, out=squared).T
        if self.shared:  # classes too far apart to expand
            white = self.frame.centred(values) @ self.whitener[0].T
            return np.stack([np.square(white - loc).sum(axis=1) for loc in self.white_loc]).T
        return self._panel_distances(values).T

    @cached_property
    def _panels(self) -> list[tuple[slice, np.ndarray]]:
        """Stacked slices of the whiteners, cut so that most of their zero halves are skipped."""
        n_matrices, width = self.root.shape[:2]
        offset = np.zeros((1, width)) if self.shared else self.white_loc
        n_cuts = 1 if n_matrices * width < 128 else min(max(width // 16, 1), 3 + width // 256)
        panels = []
        for outputs in spans(width, -(-width // n_cuts)):
            for classes in spans(n_matrices, _PANEL_WIDTH // (outputs.stop - outputs.start)):
                shift = -offset[classes, outputs, None]
                panel = np.concatenate([shift, self.whitener[classes, outputs, : outputs.stop]], 2)
                panels.append((classes, panel.reshape(-1, outputs.stop + 1)))
        return panels

    def _panel_distances(self, values: np.ndarray) -> np.ndarray:
        """(classes, rows); for a shared covariance, one row of distances from the centre."""
        squared = np.zeros((len(self.root), len(values)))
        widest = max(len(panel) for _, panel in self._panels)
        tile = max(min(len(values), max(_TILE_ROWS, 2**16 // widest)), 1)
        basis, buffer = np.ones((tile, values.shape[1] + 1)), np.empty(tile * widest)
        for rows in spans(len(values), tile):
            n_rows = rows.stop - rows.start
            np.subtract(values[rows], self.frame.centre, out=basis[:n_rows, 1:])
            for classes, panel in self._panels:
                white = buffer[: len(panel) * n_rows].reshape(-1, n_rows)
                np.matmul(panel, basis[:n_rows, : panel.shape[1]].T, out=white)
                by_class = white.reshape(classes.stop - classes.start, -1, n_rows)
                squared[classes, rows] += np.einsum("kdr,kdr->kr", by_class, by_class)
        return squared


def normal_log_prob(distances: Distances) -> np.ndarray:
    squared, log_det, width = distances
    return -0.5 * (squared + (log_det + width * math.log(2 * math.pi)))


def student_log_prob(distances: Distances, df: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """For a squared scale of `spread / df` times the matrix that the distances were taken in."""
    squared, log_det, width = distances
    constant = log_gamma_ratio(df / 2, width / 2) - (width * np.log(math.pi * spread) + log_det) / 2
    log_prob = squared / spread
    log_prob += 1
    log_in_place(log_prob)
    log_prob *= -(df + width) / 2
    log_prob += constant
    return log_prob


def log_gamma_ratio(start: np.ndarray, step: np.ndarray) -> np.ndarray:
    """log gamma(start + step) - log gamma(start), looked up when many rows share a few steps."""
    if step.size > 1 and start.ndim == 1:
        steps, which = np.unique(step.ravel(), return_inverse=True)
        return (gammaln(start + steps[:, None]) - gammaln(start))[which]
    return gammaln(start + step) - gammaln(start)


class FullNormal(Density):
    def __init__(self, loc: np.ndarray, root: np.ndarray) -> None:
        self.distances = Mahalanobis(loc, root)

    def log_prob(self, values: Matrix) -> np.ndarray:
        return normal_log_prob(self.distances(values))

    def evidence(self, values: Matrix) -> np.ndarray:
        if self.distances.slope is None:
            return self.log_prob(values)
        values, missing = self.distances.frame.tame(dense(values))
        scores = self.distances.linear_scores(values).T
        if missing is not None:
            partial = missing.any(axis=1)
            scores[partial] = self.log_prob(values[partial])
        return scores


class FullStudentT(Density):
    def __init__(
        self, loc: np.ndarray, root: np.ndarray, df: np.ndarray, spread: np.ndarray
    ) -> None:
        self.distances, self.df, self.spread = Mahalanobis(loc, root), df, spread

    def log_prob(self, values: Matrix) -> np.ndarray:
        return student_log_prob(self.distances(values), self.df, self.spread)
