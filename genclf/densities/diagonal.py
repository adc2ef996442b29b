"""Independent normal and Student-t features."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import poch

from genclf.data.matrices import dense, split_missing
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.densities.extremes import MAX_SQUARED_SEPARATION, Frame
from genclf.runtime.elementwise import log_in_place
from genclf.runtime.threads import spans

_CACHE_CELLS = 2**17
_FACTORS = 64  # how many terms are multiplied before a logarithm is taken


class _Diagonal(Density):
    is_smooth = True

    def __init__(self, loc: np.ndarray, variance: np.ndarray) -> None:
        self.loc, self.variance = loc, np.broadcast_to(variance, loc.shape)  # (classes, features)

    @cached_property
    def frame(self) -> Frame:
        return Frame(self.loc, np.sqrt(self.variance.min(axis=0)))

    @cached_property
    def offset(self) -> np.ndarray:
        return self.loc - self.frame.centre

    @cached_property
    def expandable(self) -> bool:
        return bool((self.offset**2 / self.variance).max() < MAX_SQUARED_SEPARATION)

    @abstractmethod
    def _log_density(self, squares: np.ndarray) -> np.ndarray:
        """From squared standardised residuals (rows, classes, features), in place."""

    def terms(self, values: Matrix) -> np.ndarray:
        values, missing = self.frame.tame(dense(values))
        squares = values[:, None] - self.loc
        np.square(squares, out=squares)
        squares /= self.variance
        terms = self._log_density(squares)
        if missing is not None:
            np.copyto(terms, 0.0, where=missing[:, None])
        return terms

    def _summed_terms(self, values: np.ndarray) -> np.ndarray:
        total = np.empty((len(values), len(self.loc)))
        for rows in spans(len(values), _CACHE_CELLS // self.loc.size):
            total[rows] = self.terms(values[rows]).sum(axis=2)
        return total


class DiagonalNormal(_Diagonal):
    @cached_property
    def log_peak(self) -> np.ndarray:
        return -np.log(2 * math.pi * self.variance) / 2

    def _log_density(self, squares: np.ndarray) -> np.ndarray:
        squares *= -0.5
        squares += self.log_peak
        return squares

    @cached_property
    def polynomial(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        # The part of the square that all classes share is kept apart: far out, it would swamp
        # the differences between them.
        slope, curvature = self.offset / self.variance, -0.5 / self.variance
        common = curvature.max(axis=0)
        return self.log_peak - slope * self.offset / 2, slope, curvature - common, common

    def evidence(self, values: Matrix, whole: bool = False) -> np.ndarray:
        if not self.expandable:
            return self._summed_terms(dense(values))
        constant, slope, curvature, common = self.polynomial
        values, missing = self.frame.tame(dense(values))
        centred = self.frame.centred(values, missing).T
        total = slope @ centred  # (classes, rows)
        total += constant.sum(axis=1)[:, None] if missing is None else constant @ ~missing.T
        if whole or curvature.any():
            total += (curvature + common if whole else curvature) @ np.square(centred)
        return total.T

    def log_prob(self, values: Matrix) -> np.ndarray:
        return self.evidence(values, whole=True)


class DiagonalStudentT(_Diagonal):
    """`variance` is the squared scale."""

    def __init__(self, loc: np.ndarray, variance: np.ndarray, df: np.ndarray) -> None:
        super().__init__(loc, variance)
        self.df = np.broadcast_to(df, loc.shape)

    @cached_property
    def log_peak(self) -> np.ndarray:
        return np.log(poch(self.df / 2, 0.5) / np.sqrt(math.pi * self.df * self.variance))

    @cached_property
    def power(self) -> np.ndarray:
        return -(self.df + 1) / 2

    def _log_density(self, squares: np.ndarray) -> np.ndarray:
        squares /= self.df
        np.log1p(squares, out=squares)
        squares *= self.power
        squares += self.log_peak
        return squares

    @cached_property
    def _polynomial(self) -> np.ndarray:
        """1 + (x - loc)^2 / (df variance) in powers of x, with a constant for missing cells."""
        curvature = 1 / (self.df * self.variance)
        constant = curvature * self.offset**2
        parts = [1 + constant, -2 * curvature * self.offset, curvature, -constant]
        return np.stack(parts).T.copy()  # (features, classes, 4)

    def log_prob(self, values: Matrix) -> np.ndarray:
        values = dense(values)
        if not self.expandable or len(values) * self.loc.size < 2048:
            return self._summed_terms(values)
        values, missing = self.frame.tame(values)
        (n_classes, width), n_rows = self.loc.shape, len(values)
        total = np.zeros((n_classes, n_rows))
        with np.errstate(over="ignore"):
            for features in spans(width, _FACTORS):
                gaps = None if missing is None else missing[:, features]
                self._add_log_kernels(total, values[:, features], gaps, features)
        peaks = self.log_peak
        total += peaks.sum(axis=1)[:, None] if missing is None else peaks @ ~missing.T
        if not math.isfinite(total.sum()):
            overflowed = ~np.isfinite(total).all(axis=0)
            total[:, overflowed] = self._summed_terms(values[overflowed]).T
        return total.T

    def _add_log_kernels(
        self, total: np.ndarray, values: np.ndarray, missing: np.ndarray | None, features: slice
    ) -> None:
        (n_classes, n_rows), width = total.shape, values.shape[1]
        n_powers = 3 if missing is None else 4
        polynomial = np.ascontiguousarray(self._polynomial[features, :, :n_powers])
        power = self.power[:, features]
        same_power = (power == power[:, :1]).all()  # true unless training cells were missing
        tile = min(n_rows, max(_CACHE_CELLS // (width * n_classes), 128))
        class_spans = spans(n_classes, _CACHE_CELLS // (width * tile))
        powers = np.ones((n_powers, width, tile))
        buffer = np.empty(width * tile * -(-n_classes // len(class_spans)))
        for rows in spans(n_rows, tile):
            basis = powers[:, :, : rows.stop - rows.start]
            np.subtract(values[rows].T, self.frame.centre[features, None], out=basis[1])
            if missing is not None:
                basis[3] = missing[rows].T
                np.copyto(basis[1], 0.0, where=missing[rows].T)
            np.square(basis[1], out=basis[2])
            for classes in class_spans:
                shape = (width, classes.stop - classes.start, basis.shape[2])
                kernels = buffer[: math.prod(shape)].reshape(shape)
                np.matmul(polynomial[:, classes], basis.transpose(1, 0, 2), out=kernels)
                if same_power:
                    total[classes, rows] += power[classes, :1] * np.log(kernels.prod(axis=0))
                else:
                    logs = log_in_place(kernels).transpose(1, 0, 2)
                    total[classes, rows] += (power[classes, None] @ logs)[:, 0]


class OfLogarithms(Density):
    """The density of x, from that of log x."""

    def __init__(self, of_logs: Density) -> None:
        self.of_logs, self.is_smooth = of_logs, of_logs.is_smooth

    def evidence(self, values: Matrix) -> np.ndarray:
        return self.of_logs.evidence(np.log(dense(values)))

    def log_prob(self, values: Matrix) -> np.ndarray:
        logs = np.log(dense(values))
        return self.of_logs.log_prob(logs) - np.nansum(logs, axis=1, keepdims=True)

    def terms(self, values: Matrix) -> np.ndarray:
        logs = np.log(dense(values))
        return self.of_logs.terms(logs) - split_missing(logs)[0][:, None]
