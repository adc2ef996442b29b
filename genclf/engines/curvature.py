"""The Hessian of an energy, from differences of its gradient.

One gradient moves a coordinate of every part, so the cost follows the largest part alone.
"""

import numpy as np

from genclf.engines.energy import Energy
from genclf.engines.parts import Parts
from genclf.engines.whitening import MAX_DENSE, Whitening

_STEP = 1e-4  # of a coordinate's scale
_RESOLUTION = 1e-9  # the least scale, as a share of the coordinate
_FLATTEST = 1e-9  # beside the Hessian's diagonal
_PROBES = 3


def scales(
    energy: Energy, vectors: np.ndarray, rng: np.random.Generator, guess: np.ndarray | None = None
) -> np.ndarray:
    """For each vector, units in which the Hessian's rows have about unit length."""
    scale = np.ones_like(vectors) if guess is None else guess
    gradients = energy.gradients(vectors)
    for _ in range(4 if guess is None else 2):
        squares = np.zeros_like(vectors)
        for _ in range(_PROBES):
            probe = rng.choice([-1.0, 1.0], vectors.shape) * rng.uniform(0.5, 1.4, vectors.shape)
            change = energy.gradients(vectors + _STEP * scale * probe) - gradients
            squares += np.square(change * scale / _STEP) / _PROBES
        factors = np.where(squares == 0, 1.0, squares**-0.25)
        scale = scale * np.nan_to_num(factors, nan=1e-3).clip(1e-6, 1e6)
        scale = np.maximum(scale, _RESOLUTION * np.abs(vectors))
    return scale


def _hessian(
    energy: Energy, parts: Parts, vector: np.ndarray, scale: np.ndarray
) -> tuple[list[np.ndarray | None], np.ndarray]:
    """In units of `scale`: the block of each part unless it is large, and the shared columns."""
    dense = [index for index in parts.local.by_size if index.shape[1] <= MAX_DENSE]
    n_local = max((index.shape[1] for index in dense), default=0)
    moves = np.zeros((n_local + len(parts.shared), len(vector)))
    for index in dense:
        moves[np.arange(index.shape[1]), index] = 1.0
    moves[n_local + np.arange(len(parts.shared)), parts.shared] = 1.0
    products = moves
    if len(moves):
        moves *= _STEP * scale
        ahead, behind = np.split(energy.gradients(vector + np.concatenate([moves, -moves])), 2)
        products = np.nan_to_num((ahead - behind) * scale / (2 * _STEP), posinf=0, neginf=0)
    blocks = [products[: index.shape[1], index].swapaxes(0, 1) for index in dense]
    too_large = [None] * (len(parts.local.by_size) - len(dense))
    return [*blocks, *too_large], products[n_local:].T


def diagonal(energy: Energy, parts: Parts, vector: np.ndarray, scale: np.ndarray) -> np.ndarray:
    blocks, columns = _hessian(energy, parts, vector, scale)
    found = np.ones_like(vector)
    found[parts.shared] = columns[parts.shared].diagonal()
    for index, block in zip(parts.local.by_size, blocks, strict=True):
        if block is not None:
            found[index] = block.diagonal(axis1=1, axis2=2)
    return found / scale**2


def by_curvature(energy: Energy, parts: Parts, vector: np.ndarray, scale: np.ndarray) -> Whitening:
    """By the size of the Hessian, along its eigenvectors. `scale` is as from `scales`."""
    blocks, cross = _hessian(energy, parts, vector, scale)
    roots, follow = [], np.zeros_like(cross)  # how each coordinate follows the shared ones
    follow[parts.shared] = np.eye(len(parts.shared))
    for index, block in zip(parts.local.by_size, blocks, strict=True):
        if block is None:
            roots.append(scale[index])
            continue
        root = _inverse_root(block)
        follow[index] = -root @ (root.mT @ cross[index])
        roots.append(scale[index][..., None] * root)
    columns = scale[:, None] * (follow @ _inverse_root(cross.T @ follow))
    return Whitening(parts, vector, tuple(roots), columns)


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    sizes = np.abs(matrices.diagonal(axis1=-2, axis2=-1))
    is_flat = sizes < _FLATTEST
    scale = np.where(is_flat, 1.0, sizes)[..., None] ** -0.5
    balanced = scale * (matrices + matrices.mT) / 2 * scale.mT
    values, vectors = np.linalg.eigh(balanced + is_flat[..., None] * np.eye(sizes.shape[-1]))
    return scale * vectors * np.maximum(np.abs(values), _FLATTEST)[..., None, :] ** -0.5


def to_scale(energy: Energy, whitening: Whitening) -> Whitening:
    """Stretch each axis until a unit step along it raises the energy by about a half.

    The Hessian says nothing of that at a kink, or along a curved ridge.
    """
    parts, centre = whitening.parts, whitening.centre
    dense = [index for index in parts.local.by_size if index.shape[1] <= MAX_DENSE]
    n_local = max((index.shape[1] for index in dense), default=0)
    lane = np.full(len(centre), -1)
    lane[parts.shared] = n_local + np.arange(len(parts.shared))
    for index in dense:
        lane[index] = np.arange(index.shape[1])
    tested = np.flatnonzero(lane >= 0)
    axes = (lane == np.arange(lane.max() + 1)[:, None]).astype(float)
    factors, lowest = np.ones(len(centre)), energy.terms(centre[None])
    for _ in range(16 if len(tested) else 0):
        moves = whitening.moves(axes * factors)
        terms = energy.terms(centre + np.concatenate([moves, -moves])) - lowest
        by_part = np.column_stack([parts.local.energies(terms), terms.sum(1)])
        ahead, behind = np.split(np.nan_to_num(by_part, nan=np.inf, posinf=np.inf), 2)
        # Beside a wall, only the open side can tell.
        rises = np.where(np.isinf(ahead + behind), np.minimum(ahead, behind), (ahead + behind) / 2)
        rises = rises[lane[tested], parts.local.of_coordinate[tested]]
        changes = ((0.5 / rises.clip(min=1e-4)) ** 0.3).clip(min=0.1)
        factors[tested] *= changes
        if np.abs(np.log(changes)).max() < 0.15:
            break
    return whitening.stretched(factors).upright()
