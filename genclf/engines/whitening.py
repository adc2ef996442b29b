"""Linear changes of coordinates under which a posterior is roughly a standard normal."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genclf.engines.parts import Parts

MAX_DENSE = 1500  # coordinates in a part; a larger one has only a scale for each


@dataclass(frozen=True)
class Whitening:
    """vector = centre + roots @ white within each part + columns @ white of the shared sites."""

    parts: Parts
    centre: np.ndarray
    roots: tuple[np.ndarray, ...]  # for the parts of each size: (parts, size, size) or its diagonal
    columns: np.ndarray  # (coordinates, shared coordinates)

    def _by_part(self, matrices: tuple[np.ndarray, ...], values: np.ndarray) -> np.ndarray:
        products = np.zeros_like(values)
        for index, matrix in zip(self.parts.local.by_size, matrices, strict=True):
            own = values.take(index, 1)  # (lanes, parts, size)
            if matrix.ndim == 2:
                products[:, index] = own * matrix
            else:
                products[:, index] = (own.swapaxes(0, 1) @ matrix).swapaxes(0, 1)
        return products

    @cached_property
    def _transposed(self) -> tuple[np.ndarray, ...]:
        return tuple(root if root.ndim == 2 else root.mT.copy() for root in self.roots)

    @cached_property
    def _inverses(self) -> tuple[np.ndarray, ...]:
        return tuple(
            1 / each if each.ndim == 2 else np.linalg.inv(each) for each in self._transposed
        )

    def local_moves(self, white: np.ndarray) -> np.ndarray:
        return self._by_part(self._transposed, white)

    def local_slopes(self, gradients: np.ndarray) -> np.ndarray:
        return self._by_part(self.roots, gradients)

    def shared_moves(self, white: np.ndarray) -> np.ndarray:
        return white[:, self.parts.shared] @ self.columns.T

    def shared_slopes(self, gradients: np.ndarray) -> np.ndarray:
        slopes = np.zeros_like(gradients)
        slopes[:, self.parts.shared] = gradients @ self.columns
        return slopes

    def moves(self, white: np.ndarray) -> np.ndarray:
        return self.local_moves(white) + self.shared_moves(white)

    def slopes(self, gradients: np.ndarray) -> np.ndarray:
        """Gradients with respect to the white coordinates."""
        return self.local_slopes(gradients) + self.shared_slopes(gradients)

    def vectors(self, white: np.ndarray) -> np.ndarray:
        return self.centre + self.moves(white)

    def white(self, vectors: np.ndarray) -> np.ndarray:
        offsets, shared = vectors - self.centre, self.parts.shared
        of_shared = np.linalg.solve(self.columns[shared], offsets[:, shared].T).T
        white = self._by_part(self._inverses, offsets - of_shared @ self.columns.T)
        white[:, shared] = of_shared
        return white

    @cached_property
    def log_volumes(self) -> np.ndarray:
        """Of each part."""
        local = self.parts.local
        volumes = np.zeros(local.n_parts)
        for index, root in zip(local.by_size, self.roots, strict=True):
            found = np.log(root).sum(1) if root.ndim == 2 else np.linalg.slogdet(root)[1]
            volumes[local.of_coordinate[index[:, 0]]] = found
        return volumes

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviation of each coordinate."""
        variances = np.square(self.columns).sum(1)
        for index, root in zip(self.parts.local.by_size, self.roots, strict=True):
            variances[index] += np.square(root) if root.ndim == 2 else np.square(root).sum(2)
        return np.sqrt(variances)

    def stretched(self, factors: np.ndarray) -> "Whitening":
        """With each white coordinate's axis longer by its factor."""
        pairs = zip(self.parts.local.by_size, self.roots, strict=True)
        roots = tuple(
            root * (factors[index] if root.ndim == 2 else factors[index][:, None])
            for index, root in pairs
        )
        return replace(self, roots=roots, columns=self.columns * factors[self.parts.shared])

    def upright(self) -> "Whitening":
        """The same Gaussian, with each white axis as near as can be to its own coordinate's."""

        def rotated(root: np.ndarray) -> np.ndarray:
            left, _, right = np.linalg.svd(root / np.linalg.norm(root, axis=2, keepdims=True))
            return root @ (left @ right).mT

        return replace(self, roots=tuple(r if r.ndim == 2 else rotated(r) for r in self.roots))

    def where(self, mask: np.ndarray, other: "Whitening") -> "Whitening":
        """This one in the parts of the mask, and the other elsewhere and for the shared sites."""
        local = self.parts.local
        own = local.spread(mask) & (local.of_coordinate < local.n_parts)
        roots = tuple(
            np.where(own[index] if root.ndim == 2 else own[index][..., None], root, other_root)
            for index, root, other_root in zip(local.by_size, self.roots, other.roots, strict=True)
        )
        return replace(other, centre=np.where(own, self.centre, other.centre), roots=roots)


def matrix_power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    """Of symmetric positive definite matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 1e-300)[..., None, :] ** exponent @ vectors.mT
