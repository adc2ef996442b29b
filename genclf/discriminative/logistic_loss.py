"""The penalised mean log loss of a linear softmax model, and its derivatives, chunk by chunk."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from scipy import sparse

from genclf.data.design import Design
from genclf.data.labels import Labels
from genclf.data.matrices import dense, with_cells
from genclf.data.table import Matrix, Table
from genclf.runtime.threads import spans

Result = TypeVar("Result")


@dataclass(frozen=True)
class Point:
    """The loss at some parameters, which are (classes, terms + 1) with the intercept last."""

    parameters: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # (classes,): roughly the mean of p (1 - p)


@dataclass(frozen=True)
class _Chunk:
    terms: Matrix  # (rows, terms)
    own: np.ndarray  # (rows,): the place of each row's class in a flat (classes, rows) array
    shares: np.ndarray  # (rows,): each row's part of the total weight

    def scores(self, relative: np.ndarray) -> torch.Tensor:
        """(classes, rows), from the parameters of the later classes minus those of the first."""
        scores = np.empty((len(relative) + 1, len(self.shares)))
        scores[0] = 0
        if isinstance(self.terms, np.ndarray):
            np.matmul(relative[:, :-1], self.terms.T, out=scores[1:])
        else:
            scores[1:] = (self.terms @ relative[:, :-1].T).T
        scores[1:] += relative[:, -1:]
        return torch.from_numpy(scores)


class LogisticLoss:
    """Products are NumPy's and SciPy's, which are quicker in float64; the softmax is torch's."""

    def __init__(
        self, design: Design, table: Table, labels: Labels, alpha: float, pool: Executor | None
    ) -> None:
        total = labels.counts.sum()
        self.n_rows, self.n_classes, self.width = len(table), labels.n_classes, design.width
        self.is_sparse = design.is_sparse
        self._design, self._table, self._labels, self._alpha = design, table, labels, alpha
        # Where it is accurate the parameters are rescaled instead of the rows, which saves a copy.
        self._is_raw = is_raw = design.is_moderate
        self.class_shares = labels.counts / total
        # Two classes hold half of each coefficient apiece, so the penalty is doubled.
        strength = alpha / total * (2 if self.n_classes == 2 else 1)
        self.penalty = np.append(np.full(self.width, strength), 0.0)

        def read(rows: slice) -> _Chunk:
            part = labels[rows]
            own = part.codes * len(part.codes) + np.arange(len(part.codes))
            terms = design.encode(table[rows], {})
            if not is_raw:
                terms = design.standardise(terms)
            return _Chunk(
                terms if design.is_sparse else dense(terms), own, part.row_weights / total
            )

        self._spans = design.chunks(table, self.n_classes)
        if self.is_sparse:  # each chunk yields a whole gradient, so it must be worth as much
            self._spans = spans(self.n_rows, max(self._spans[0].stop, self.width))
        self._pool = pool if len(self._spans) > 1 else None
        all_rows = self._spans
        self._read: Callable[[int], _Chunk] = lambda index: read(all_rows[index])
        if design.is_worth_keeping(self.n_rows, np.float64):
            self._read = list(self._each(lambda chunk: chunk)).__getitem__

    def _each(self, function: Callable[[_Chunk], Result]) -> Iterator[Result]:
        run = self._pool.map if self._pool else map
        return run(lambda index: function(self._read(index)), range(len(self._spans)))

    def on_sample(self, n_rows: int) -> "LogisticLoss":
        """Nearly the same loss from about this many rows, with rare classes kept whole."""
        labels, share = self._labels, n_rows / self.n_rows
        chances = (0.1 * n_rows / self.n_classes / np.bincount(labels.codes)).clip(share, 1)
        chances = chances[labels.codes]
        rows = np.flatnonzero(np.random.default_rng(0).random(self.n_rows) < chances)
        sample = Labels(
            labels.codes[rows], labels.row_weights[rows] / chances[rows], self.n_classes
        )
        # Some penalty stands in for the rare terms that the sample lacks.
        alpha = max(self._alpha, 0.05 * labels.counts.sum() / n_rows)
        return LogisticLoss(self._design, self._table[rows], sample, alpha, self._pool)

    def _relative(self, parameters: np.ndarray) -> np.ndarray:
        relative = parameters[1:] - parameters[0]
        if self._is_raw:
            relative[:, :-1] *= self._design.gain
            relative[:, -1] -= relative[:, :-1] @ self._design.shift
        return relative

    def _standard(self, terms: Matrix) -> Matrix:
        return self._design.standardise(terms) if self._is_raw else terms

    def at(self, parameters: np.ndarray) -> Point:
        relative = self._relative(parameters)

        def sums(chunk: _Chunk) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
            scores = chunk.scores(relative)
            errors = scores.softmax(dim=0).numpy()
            own = errors.take(chunk.own)
            if own.min() > 1e-300:
                log_own = torch.from_numpy(own).log().numpy()
            else:
                log_own = scores.log_softmax(dim=0).numpy().take(chunk.own)
            errors.ravel()[chunk.own] = own - 1
            errors *= chunk.shares
            slopes, intercepts = errors[1:] @ chunk.terms, errors.sum(axis=1)
            return -log_own @ chunk.shares, slopes, intercepts, abs(errors).sum(axis=1)

        value, gradient, curvature = 0.0, np.zeros_like(parameters), np.zeros(self.n_classes)
        for part, slopes, intercepts, sizes in self._each(sums):
            value += part
            gradient[1:, :-1] += slopes
            gradient[:, -1] += intercepts
            curvature += sizes / 2
        if self._is_raw:
            gradient[:, :-1] -= gradient[:, -1:] * self._design.shift
            gradient[:, :-1] *= self._design.gain
        gradient[0] = -gradient[1:].sum(axis=0)
        pull = self.penalty * parameters
        value += np.vdot(pull, parameters) / 2
        return Point(parameters, value, gradient + pull, curvature)

    def hessian(self, parameters: np.ndarray) -> np.ndarray:
        """Over the parameters of the later classes, relative to those of the first."""
        relative = self._relative(parameters)
        n_classes, size = parameters.shape

        def pair_sums(chunk: _Chunk) -> np.ndarray:
            """The sum of p_k p_l x x' for k < l, which unlike p (1 - p) does not cancel."""
            all_p, shares = chunk.scores(relative).softmax(dim=0).numpy(), chunk.shares
            terms, pairs = self._standard(chunk.terms), np.zeros((n_classes, size, n_classes, size))
            for rows in spans(len(shares), 2**19 // (n_classes * size)):
                p = all_p[:, rows]
                x = np.ones((size, p.shape[1]))
                x[:-1] = dense(terms[rows]).T
                later = p[1:, None] * x  # (classes - 1, size, rows)
                for k in range(n_classes - 1):
                    block = (x * (p[k] * shares[rows])) @ later[k:].reshape(-1, p.shape[1]).T
                    pairs[k, :, k + 1 :] += block.reshape(size, -1, size)
            return pairs

        pairs = np.zeros((n_classes, size, n_classes, size))
        for part in self._each(pair_sums):
            pairs += part
        pairs = pairs + pairs.transpose(2, 3, 0, 1) + np.diag(self.penalty / n_classes)[:, None]
        classes = np.arange(n_classes)
        pairs[classes, :, classes] -= pairs.sum(axis=2)
        return -pairs[1:, :, 1:].reshape(relative.size, relative.size)

    def moments(self, full: bool) -> tuple[np.ndarray, np.ndarray]:
        """The terms' means, and their covariance if `full`, or else their variances."""

        def sums(chunk: _Chunk) -> tuple[np.ndarray, np.ndarray]:
            terms, shares = self._standard(chunk.terms), chunk.shares
            if not full:
                squares = with_cells(terms, terms.data**2) if self.is_sparse else terms**2
                return shares @ terms, shares @ squares
            if self.is_sparse:
                return shares @ terms, dense(terms.T @ sparse.diags_array(shares) @ terms)
            if shares.min() == shares.max():
                return shares @ terms, shares[0] * (terms.T @ terms)
            return shares @ terms, (terms.T * shares) @ terms

        mean, second = np.zeros(self.width), np.zeros((self.width,) * (1 + full))
        for first_part, second_part in self._each(sums):
            mean += first_part
            second += second_part
        return mean, second - (np.outer(mean, mean) if full else mean**2)
