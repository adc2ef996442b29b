"""Draws of a row's log density under a normal-inverse-Wishart, with no draw of a covariance.

Take a row's m observed cells, of d. Their covariance is inverse-Wishart too, and once whitened by
its scale their precision is W ~ Wishart(df - d + m, I). If r is the row's whitened residual from
a class's mean, then with z standard normal

    -2 log p = (sqrt(r' W r) - z / sqrt(kappa))^2 + chi2(m - 1) / kappa - log det W + constants.

W looks the same in every basis, so the basis may start along the residuals. By Bartlett's
decomposition W = B B', where B is lower triangular: standard normal below its diagonal, and with
the roots of c[m], c[m - 1], ..., c[1] on it, for independent c[k] ~ chi2(df - d + k).

All rows use the same random numbers, so a row's draws do not depend on the other rows.
"""

import numpy as np
import torch

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.runtime.threads import spans

_PANEL_CELLS = 2**21
_CACHED_CELLS = 2**23
_SHIFT, _REST, _DIAGONAL, _BELOW = range(4)  # streams of random numbers


class _GaussianScores:
    def __init__(self, program: NormalInverseWishart, n_draws: int, seed: int) -> None:
        self.program, self.seed = program, seed
        n_classes, self.width = program.mean.shape
        self.shape, self.kappa = (n_classes, n_draws), program.kappa[:, None]
        self.shift = self._rng(_SHIFT).standard_normal(self.shape) / np.sqrt(self.kappa)

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def _rest(self, n_observed: int) -> np.ndarray:
        """The mean's squared error across the residual: (classes, draws)."""
        halves = self._rng(_REST, n_observed).standard_gamma((n_observed - 1) / 2, self.shape)
        return 2 * halves / self.kappa

    def _scores(self, lengths: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """In place, from sqrt(r' W r): (rows, classes, draws)."""
        lengths -= self.shift
        np.square(lengths, out=lengths)
        lengths += rest
        lengths *= -0.5
        return lengths


class OwnCovariances(_GaussianScores):
    """Each class has its own W, so r' W r is c[m] r' r, and det W the product of c[1] to c[m]."""

    def __init__(self, program: NormalInverseWishart, n_draws: int, seed: int) -> None:
        super().__init__(program, n_draws, seed)
        self.panels = spans(self.width, _PANEL_CELLS // self.shift.size)
        self._last_panel = -1, np.empty(0)
        self.log_det = self._log_product_after(0)
        self._known: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _chi_squares(self, panel: slice) -> np.ndarray:
        """c[k] for each k - 1 in the panel: (k, classes, draws)."""
        start, found = self._last_panel
        if start != panel.start:
            df = self.program.df - self.width + 1 + np.arange(panel.start, panel.stop)[:, None]
            rng = self._rng(_DIAGONAL, panel.start)
            found = rng.chisquare(df[:, :, None], (len(df), *self.shape))
            self._last_panel = panel.start, found
        return found

    def _log_product_after(self, k: int) -> np.ndarray:
        total = np.zeros(self.shape)
        for panel in self.panels:
            if panel.stop > k:
                total += np.log(self._chi_squares(panel)[max(k - panel.start, 0) :]).sum(axis=0)
        return total

    def _given(self, n_observed: int) -> tuple[np.ndarray, np.ndarray]:
        """The root of c[m], and the terms that do not depend on the cells."""
        if (found := self._known.get(n_observed)) is None:
            panel = next(panel for panel in self.panels if panel.stop >= n_observed)
            stretch = np.sqrt(self._chi_squares(panel)[n_observed - 1 - panel.start])
            log_det = self.log_det - self._log_product_after(n_observed)
            found = stretch, self._rest(n_observed) - log_det
            if len(self._known) * stretch.size < _CACHED_CELLS:
                self._known[n_observed] = found
        return found

    def __call__(self, values: Matrix) -> np.ndarray:
        squared, log_det, width = self.program.distances(values)
        log_det = np.broadcast_to(log_det, squared.shape)
        n_observed = np.broadcast_to(width[:, 0], len(squared)).astype(int)

        def of_rows(rows: np.ndarray | slice, count: int) -> np.ndarray:
            stretch, rest = self._given(count)
            scores = self._scores(np.sqrt(squared[rows])[:, :, None] * stretch, rest)
            scores -= log_det[rows][:, :, None] / 2
            return scores

        if (n_observed == self.width).all():
            return of_rows(slice(None), self.width)
        found = np.zeros((len(squared), *self.shape))
        for count in np.unique(n_observed[n_observed > 0]).tolist():
            found[n_observed == count] = of_rows(n_observed == count, count)
        return found


class SharedCovariance(_GaussianScores):
    """All classes have one W, whose determinant cancels. It is needed only on their residuals."""

    def __init__(self, program: NormalInverseWishart, n_draws: int, seed: int) -> None:
        super().__init__(program, n_draws, seed)
        self.distances, n_classes = program.distances, self.shape[0]
        self.size = min(n_classes + 1, self.width)
        self.below = self._rng(_BELOW).standard_normal((n_draws, self.size, self.size))
        self.below *= np.tri(self.size, k=-1)
        df = program.df[0] - self.width + 1 + np.arange(self.width)
        self.diagonals = np.sqrt(self._rng(_DIAGONAL).chisquare(df, (n_draws, self.width)))
        self.complete: tuple[np.ndarray, ...] | None = None

    def _bartlett(self, n_observed: int, size: int) -> np.ndarray:
        """The leading block of B: (draws, size, size)."""
        factor, index = self.below[:, :size, :size].copy(), np.arange(size)
        factor[:, index, index] = self.diagonals[:, n_observed - 1 - index]
        return factor

    def __call__(self, values: Matrix) -> np.ndarray:
        cells, missing = self.distances.frame.tame(dense(values))
        n_observed = np.full(len(cells), self.width) - (0 if missing is None else missing.sum(1))
        # Without a slope the classes are too far apart to expand the squares.
        is_quick = (n_observed == self.width) & (self.distances.slope is not None)
        if is_quick.all():
            return self._of_complete(cells)
        found = np.zeros((len(cells), *self.shape))
        if is_quick.any():
            found[is_quick] = self._of_complete(cells[is_quick])
        for count in np.unique(n_observed[~is_quick & (n_observed > 0)]).tolist():
            rows = np.flatnonzero(~is_quick & (n_observed == count))
            found[rows] = self._row_by_row(cells[rows], count)
        return found

    def _prepare_complete(self) -> tuple[np.ndarray, ...]:
        """Coordinates in which the means lie, with one more for what a row has across them."""
        basis, means = np.linalg.qr(self.distances.white_loc.T)
        means = np.pad(means.T, [(0, 0), (0, self.size - len(means))])  # (classes, size)
        factors, squares = self._bartlett(self.width, self.size), np.empty(self.shape)
        precision = np.empty((self.size, self.size, self.shape[1]))
        for draws in spans(len(factors), _PANEL_CELLS // means.size):
            projected = means @ factors[draws]
            squares[:, draws] = np.einsum("dks,dks->kd", projected, projected)
            precision[:, :, draws] = (factors[draws] @ factors[draws].swapaxes(1, 2)).T
        return basis, means, squares, precision.reshape(self.size, -1), self._rest(self.width)

    def _of_complete(self, cells: np.ndarray) -> np.ndarray:
        self.complete = self.complete or self._prepare_complete()
        basis, means, squares, precision, rest = self.complete
        white = self.distances.frame.centred(cells) @ self.distances.whitener[0].T
        rows = white @ basis
        if self.size > basis.shape[1]:
            rows = np.column_stack([rows, np.linalg.norm(white - rows @ basis.T, axis=1)])
        pulled = (rows @ precision).reshape(len(rows), self.size, -1)
        forms = (-2 * means) @ pulled
        forms += squares
        forms += rows[:, None] @ pulled
        return self._scores(np.sqrt(np.maximum(forms, 0.0, out=forms), out=forms), rest)

    def _row_by_row(self, cells: np.ndarray, n_observed: int) -> np.ndarray:
        """Each row is whitened over its own observed cells, and has a basis of its own."""
        n_classes, n_draws = self.shape
        size = min(n_classes, n_observed)
        factors = self._bartlett(n_observed, size).transpose(1, 2, 0).reshape(size, -1)
        forms = np.empty((len(cells), n_classes, n_draws))
        for rows in spans(len(cells), _PANEL_CELLS // (n_observed * max(n_observed, n_classes))):
            residuals = self._coordinates(cells[rows], n_observed).reshape(-1, size)
            out = forms[rows].reshape(-1, n_draws)
            for part in spans(len(residuals), _PANEL_CELLS // (size * n_draws)):
                projected = (residuals[part] @ factors).reshape(-1, size, n_draws)
                out[part] = np.einsum("ksd,ksd->kd", projected, projected)
        return self._scores(np.sqrt(forms, out=forms), self._rest(n_observed))

    def _coordinates(self, cells: np.ndarray, n_observed: int) -> np.ndarray:
        """Of each class's whitened residual: (rows, classes, the fewer of classes and cells)."""
        seen = (~np.isnan(cells)).nonzero()[1].reshape(-1, n_observed)
        residuals = np.take_along_axis(cells, seen, axis=1)[:, :, None] - self.program.mean.T[seen]
        scales = torch.from_numpy(self.program.scale[0][seen[:, :, None], seen[:, None]])
        roots = torch.linalg.cholesky(scales)
        white = torch.linalg.solve_triangular(roots, torch.from_numpy(residuals), upper=False)
        if n_observed > self.shape[0]:
            white = torch.linalg.qr(white, mode="r").R
        return white.mT.numpy()
