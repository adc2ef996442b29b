"""Multivariate normals whose covariances are multiples of one matrix."""

import math
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from genclf.distributions.inverse_wishart import log_det_of_root


class ScaledMultivariateNormal(TorchDistribution):
    """MultivariateNormal(loc, root root' / kappa), without a copy of the matrix for each class.

    `loc` is (..., classes, features) and `kappa` (classes,). `root` is lower triangular, and
    either (features, features) or (..., 1, features, features).
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, loc: Tensor, root: Tensor, kappa: Tensor) -> None:
        self.loc, self.root, self.kappa = loc, root, kappa
        batch_shape = torch.broadcast_shapes(loc.shape[:-1], root.shape[:-2])
        super().__init__(batch_shape, loc.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "ScaledMultivariateNormal":
        return type(self)(self.loc.expand((*batch_shape, -1)), self.root, self.kappa)

    @property
    def _for_all_classes(self) -> Tensor:
        return self.root if self.root.ndim == 2 else self.root.squeeze(-3)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        noise = torch.randn(self.shape(torch.Size(sample_shape)), dtype=self.loc.dtype)
        return self.loc + noise @ self._for_all_classes.mT / self.kappa.sqrt()[:, None]

    def log_prob(self, value: Tensor) -> Tensor:
        residual, width = (value - self.loc).mT, self.event_shape[0]
        white = torch.linalg.solve_triangular(self._for_all_classes, residual, upper=False)
        log_det = log_det_of_root(self.root) + width * (math.log(2 * math.pi) - self.kappa.log())
        return -(self.kappa * white.square().sum(-2) + log_det) / 2
