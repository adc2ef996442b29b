"""Random separating hyperplanes: a standard normal, restricted to the planes that separate.

A training set is given as its signed rows: each row with a 1 appended, and negated in the first
class. A plane w separates it when every entry of `signed @ w` is positive.
"""

import numpy as np
from scipy.optimize import nnls

SWEEPS = 40


def widest(signed: np.ndarray) -> np.ndarray | None:
    """The shortest w with `signed @ w >= 1`, or None where no plane separates."""
    # Lawson and Hanson's reduction of least distance to non-negative least squares.
    system = np.vstack([signed.T, np.ones(len(signed))])
    weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(signed))
    direction = signed.T @ weights
    margin = (signed @ direction).min()
    return direction / margin if margin > 1e-12 else None


def sample(
    signed: np.ndarray, start: np.ndarray, rng: np.random.Generator, sweeps: int = SWEEPS
) -> np.ndarray:
    """One plane for each of (sets, rows, terms), by a chain from each separating `start`."""
    span, triangle = np.linalg.qr(signed.mT)  # outside the rows' span, nothing restricts w
    rows = triangle.mT
    centre, axes = _centre(rows, _times(span.mT, start))
    inside = _times(axes, _gibbs(rows @ axes, _times(axes.mT, centre), rng, sweeps))
    free = rng.standard_normal(start.shape)
    return free + _times(span, inside - _times(span.mT, free))


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _centre(rows: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point deep in the cone of separators, and the cone's principal axes there.

    The cone is thin and oblique, so a chain along the columns' own axes would hardly move.
    Newton's method minimises |w|^2 / 2 - sum(log(rows @ w)).
    """
    w = w * np.sqrt(rows.shape[1]) / np.linalg.norm(w, axis=1, keepdims=True)
    for _ in range(5):
        scaled = rows / _times(rows, w)[..., None]
        hessian = np.eye(w.shape[1]) + scaled.mT @ scaled
        step = np.linalg.solve(hessian, (scaled.sum(axis=1) - w)[..., None])[..., 0]
        steepest_fall = -_times(scaled, step).min(axis=1, keepdims=True)
        w = w + step / np.maximum(1, 2 * steepest_fall)  # no margin loses more than half
    return w, np.linalg.eigh(hessian).eigenvectors


def _gibbs(rows: np.ndarray, w: np.ndarray, rng: np.random.Generator, sweeps: int) -> np.ndarray:
    """Slice-sample each coordinate in turn, in all sets at once."""
    margins, w = _times(rows, w).T.copy(), w.T.copy()  # sets last
    columns = rows.transpose(2, 1, 0).copy()
    for _ in range(sweeps):
        # In a cone, the length is independent of the direction.
        stretch = np.sqrt(rng.chisquare(len(w), w.shape[1]) / (w**2).sum(axis=0))
        w *= stretch
        margins *= stretch
        reaches = np.sqrt(w**2 + 2 * rng.standard_exponential(w.shape))
        for value, column, reach, share in zip(
            w, columns, reaches, rng.random(w.shape), strict=True
        ):
            rates = column / margins  # a step of -1 / rate takes that margin to zero
            low = np.maximum(-reach - value, -1 / rates.max(axis=0, initial=1e-300))
            high = np.minimum(reach - value, -1 / rates.min(axis=0, initial=-1e-300))
            step = low + share * (high - low)
            value += step
            margins += np.multiply(column, step, out=rates)
    return w.T
