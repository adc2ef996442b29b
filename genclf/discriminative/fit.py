"""The layers of a fitted discriminative model, and its scores for new rows."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from genclf.data.chunks import Unseen, score_chunks
from genclf.data.design import Design
from genclf.data.matrices import sum_of_squares
from genclf.data.table import Matrix, Table
from genclf.runtime.threads import single_threaded

Layer = tuple[np.ndarray, np.ndarray]  # weights (inputs, outputs) and bias (outputs,)


@dataclass(frozen=True)
class DiscriminativeFit:
    """Linear layers with ReLU between them. The first reads the terms in the data's units."""

    design: Design
    weights: tuple[np.ndarray, ...]  # each (inputs, outputs)
    biases: tuple[np.ndarray, ...]  # the last is minus infinity for a class of zero weight
    n_iter: int

    def map_rows(
        self, finish: Callable[[np.ndarray], np.ndarray], table: Table, out: np.ndarray
    ) -> np.ndarray:
        """Fill `out` with `finish` of each chunk's scores."""
        chunks = self.design.chunks(table, max(map(len, self.biases)), once=len(self.weights) == 1)
        # Several chunks are kept off the BLAS threads in any case; a few rows never use them.
        with single_threaded() if len(chunks) == 1 and len(table) > 16 else nullcontext():
            return score_chunks(lambda *chunk: finish(self._scores(*chunk)), table, chunks, out)

    def _scores(self, table: Table, unseen: Unseen) -> np.ndarray:
        """Log probabilities up to a constant in each row."""
        design = self.design
        with np.errstate(over="ignore", invalid="ignore"):
            is_plain = len(design.kinds) == len(design.numbers) == design.width
            if is_plain and len(self.weights) == 1 and design.gain.all():
                # A missing or infinite cell shows in a linear score, which saves looking for one.
                scores = self._last_product(table.numbers(design.numbers))
                if math.isfinite(sum_of_squares(scores)):
                    return np.add(scores, self.biases[-1], out=scores)
            terms = design.encode(table, unseen)
            scores = self._last_product(terms)
            if not math.isfinite(sum_of_squares(scores)):
                # So far out only a row's direction matters, so it is drawn in until it fits.
                for shrink in 10.0 ** -np.arange(50, 301, 50):
                    far = np.flatnonzero(~(abs(scores).max(axis=1) < 1e300))
                    scores[far] = self._last_product(terms[far] * shrink)
        return np.add(scores, self.biases[-1], out=scores)

    def _last_product(self, values: Matrix) -> np.ndarray:
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            values = _product(values, weights)
            values += bias
            np.maximum(values, 0, out=values)
        return _product(values, self.weights[-1])


def _product(values: Matrix, weights: np.ndarray) -> np.ndarray:
    """The product in column order, in which sums and maxima over classes are quick."""
    if not isinstance(values, np.ndarray):
        return np.asfortranarray(values @ weights)
    if weights.shape[1] == 2 and not weights[:, 0].any():  # log odds need one product only
        scores = np.zeros((2, len(values)))
        np.matmul(values, weights[:, 1].copy(), out=scores[1])
        return scores.T
    return (weights.T @ values.T).T
