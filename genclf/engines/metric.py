"""Improve a whitening from draws and their gradients.

The geometric mean of the draws' covariance and the gradients' inverse covariance is exact for a
Gaussian from very few draws.
"""

from dataclasses import replace

import numpy as np

from genclf.engines.modes import Modes
from genclf.engines.whitening import Whitening, matrix_power

_MAX_LEARNED = 400  # coordinates in a part; a larger one learns only a scale for each
_RIDGE = 3.0  # draws
_WIDEST = 3.0  # times the gradients' variance, or a ring or a long tail would make steps unstable


def refined(
    modes: Modes, white: np.ndarray, slopes: np.ndarray, which: np.ndarray
) -> tuple[Modes, float]:
    """Also by what log factor a scale changed at most."""
    local, shared = modes.parts.local, modes.parts.shared
    # A slope's mean is 0, given the shared sites too, so subtracting it removes only noise.
    residuals, of_shared = white - slopes, white[:, shared] - white[:, shared].mean(0)
    ridge = _RIDGE * np.eye(len(shared))
    follow = np.linalg.solve(of_shared.T @ of_shared + ridge, of_shared.T @ residuals)
    follow[:, shared] = np.eye(len(shared))
    mixing = _mixing(of_shared[None], (slopes @ follow.T)[None])[0]
    first = modes.whitenings[0]
    columns = first.moves(follow).T @ mixing
    shift_of_shared = white[:, shared].mean(0) @ follow
    whitenings, changes = [], [np.abs(np.log(mixing.diagonal()))]
    for index, whitening in enumerate(modes.whitenings):
        is_here = local.spread(which == index)
        own = (white - white[:, shared] @ follow) * is_here
        counts = is_here.sum(0) + _RIDGE
        shift = own.sum(0) / counts
        own, own_slopes = (own - shift) * is_here, slopes * is_here
        roots = []
        for at, root in zip(local.by_size, whitening.roots, strict=True):
            draws = own[:, at].swapaxes(0, 1), own_slopes[:, at].swapaxes(0, 1)
            if at.shape[1] <= _MAX_LEARNED:
                matrix = _mixing(*draws)
                roots.append(root @ matrix)
                factors = matrix.diagonal(axis1=1, axis2=2)
            else:
                factors = _mixing(*(each.mT[..., None] for each in draws))[..., 0, 0]
                roots.append(root * (factors if root.ndim == 2 else factors[:, None]))
            changes.append(np.abs(np.log(factors)).ravel())
        centre = whitening.vectors(shift[None])[0] + first.moves(shift_of_shared[None])[0]
        whitenings.append(Whitening(modes.parts, centre, tuple(roots), columns))
    return replace(modes, whitenings=tuple(whitenings)), float(np.concatenate(changes).max())


def _mixing(draws: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The root of the new covariance, from arrays (..., draws, size)."""
    ridge = _RIDGE * np.eye(draws.shape[-1])
    n_draws = np.any(slopes, axis=-1).sum(-1)[..., None, None] + _RIDGE
    half = matrix_power((slopes.mT @ slopes + ridge) / n_draws, 0.5)
    values, vectors = np.linalg.eigh(half @ ((draws.mT @ draws + ridge) / n_draws) @ half)
    root = np.linalg.solve(half, vectors) * values.clip(1e-12, _WIDEST**2)[..., None, :] ** 0.25
    return matrix_power(root @ root.mT, 0.5)
