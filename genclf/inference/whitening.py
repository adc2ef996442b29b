"""Linear changes of coordinates under which a posterior is roughly a standard normal."""

from dataclasses import dataclass

import torch
from torch import Tensor

from genclf.inference.potential import Potential

MAX_DENSE = 1500  # parameters
_PROBES = 16
_FLATTEST = 1e-7


@dataclass(frozen=True)
class Whitening:
    """vector = centre + root @ white."""

    centre: Tensor
    root: Tensor  # a matrix, or its diagonal

    def vectors(self, white: Tensor) -> Tensor:
        return self.centre + (white @ self.root.T if self.root.ndim == 2 else white * self.root)

    def white(self, vectors: Tensor) -> Tensor:
        if self.root.ndim == 1:
            return (vectors - self.centre) / self.root
        return torch.linalg.solve(self.root, (vectors - self.centre).T).T

    def slopes(self, gradients: Tensor) -> Tensor:
        """Gradients with respect to the white coordinates."""
        return gradients @ self.root if self.root.ndim == 2 else gradients * self.root

    @property
    def log_volume(self) -> float:
        return float(self.root.slogdet()[1] if self.root.ndim == 2 else self.root.log().sum())

    def refined(self, white: Tensor, slopes: Tensor) -> tuple["Whitening", float]:
        """Improve on this from draws and their gradients, and say by what log factor at most.

        The geometric mean of the draws' covariance and the gradients' inverse covariance is exact
        for a Gaussian from very few draws.
        """
        white, slopes = white - white.mean(0), slopes - slopes.mean(0)
        if self.root.ndim == 1 or len(white) < 3 * len(self.root):
            factor = ((white.square().sum(0) + 1) / (slopes.square().sum(0) + 1)) ** 0.25
            return Whitening(self.centre, self.root * factor), float(factor.log().abs().max())
        ridge = torch.eye(len(self.root)) * 2
        half = _power(slopes.T @ slopes + ridge, 0.5)
        inverse_half = torch.linalg.inv(half)
        middle = _power(half @ (white.T @ white + ridge) @ half, 0.5)
        covariance = inverse_half @ middle @ inverse_half
        change = float(torch.linalg.eigvalsh(covariance).log().abs().max()) / 2
        return Whitening(self.centre, self.root @ _power(covariance, 0.5)), change


def _power(matrix: Tensor, exponent: float, floor: float = 1e-300) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.abs().clamp(min=floor) ** exponent @ vectors.T


def by_curvature(potential: Potential, vector: Tensor) -> tuple[Whitening, Tensor]:
    """Whitening by the size of the Hessian at a vector, and that Hessian's diagonal."""
    if len(vector) > MAX_DENSE:
        scale = _equilibrate(potential, vector)
        return Whitening(vector, scale), scale**-2
    hessian = potential.hessian_times(vector, torch.eye(len(vector))).nan_to_num(0.0, 0.0, 0.0)
    diagonal = hessian.diagonal()
    scale = diagonal.abs().where(diagonal != 0, 1.0).rsqrt()
    balanced = hessian * scale * scale[:, None] + torch.diag((diagonal == 0).double())
    return Whitening(vector, scale[:, None] * _power(balanced, -0.5, _FLATTEST)), diagonal


def _equilibrate(potential: Potential, vector: Tensor) -> Tensor:
    """Scales that give the Hessian rows of unit length, from a few products with it."""
    scale = torch.ones(len(vector))
    for _ in range(5):
        signs = torch.randint(2, (_PROBES, len(vector))) * 2.0 - 1
        lengths = (potential.hessian_times(vector, signs * scale) * scale).square().mean(0)
        scale = scale * lengths.where(lengths.isfinite() & (lengths > 0), 1.0) ** -0.25
    return scale
