"""The inverse-Wishart distribution, with a bijection so that SVI and NUTS can use it."""

import math
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Transform, biject_to, constraints, transform_to


class _Covariance(type(constraints.positive_definite)):  # type: ignore[misc]
    """Positive definite matrices, under a name of our own so that torch's registry is unchanged."""


covariance_matrices = _Covariance()


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype)


def cholesky(matrix: Tensor) -> Tensor:
    """The lower factor, without raising on a sampler's wild proposal."""
    return torch.linalg.cholesky_ex(matrix).L


def log_det_of_root(root: Tensor) -> Tensor:
    return 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def invert_root(root: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(root, _identity(root), upper=False)


class CovarianceTransform(Transform):
    """From each feature's regression on the earlier ones: coefficients and log residual variance.

    An inverse-Wishart is close to Gaussian in these coordinates.
    """

    domain = constraints.real_vector
    codomain = covariance_matrices
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        square = self._square(x)
        unit = square.tril(-1) + _identity(square)
        root = invert_root(unit) * (square.diagonal(dim1=-2, dim2=-1) / 2).exp()[..., None, :]
        return root @ root.mT

    def _inverse(self, y: Tensor) -> Tensor:
        root = torch.linalg.cholesky(y)
        sd = root.diagonal(dim1=-2, dim2=-1)
        square = invert_root(root / sd[..., None, :]).tril(-1) + torch.diag_embed(2 * sd.log())
        rows, columns = torch.tril_indices(y.shape[-1], y.shape[-1])
        return square[..., rows, columns]

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        log_variances = self._square(x).diagonal(dim1=-2, dim2=-1)
        return (log_variances * torch.arange(y.shape[-1], 0, -1)).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        width = math.isqrt(2 * shape[-1])
        return torch.Size((*shape[:-1], width, width))

    def inverse_shape(self, shape: Any) -> Any:
        return torch.Size((*shape[:-2], shape[-1] * (shape[-1] + 1) // 2))

    @staticmethod
    def _square(x: Tensor) -> Tensor:
        """Only the lower triangle is meaningful."""
        index = torch.arange(math.isqrt(2 * x.shape[-1]))
        return x[..., (index * (index + 1) // 2)[:, None] + index.minimum(index[:, None])]


for _registry in (biject_to, transform_to):
    _registry.register(_Covariance, lambda _: CovarianceTransform())


class InverseWishart(TorchDistribution):
    """Covariance matrices whose inverse is Wishart(df, inverse of `scale`)."""

    arg_constraints: ClassVar = {"df": constraints.positive, "scale": constraints.positive_definite}
    support = covariance_matrices

    def __init__(
        self, df: Tensor | float, scale: Tensor, validate_args: bool | None = None
    ) -> None:
        df = torch.as_tensor(df, dtype=scale.dtype)
        batch_shape = torch.broadcast_shapes(df.shape, scale.shape[:-2])
        self._given_scale = scale  # factorised once, however many draws it is expanded to
        self.df, self.scale = df.expand(batch_shape), scale.expand((*batch_shape, -1, -1))
        super().__init__(batch_shape, scale.shape[-2:], validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "InverseWishart":
        return InverseWishart(self.df.expand(batch_shape), self._given_scale, validate_args=False)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        # Bartlett's decomposition of the inverse.
        shape, width = self.shape(torch.Size(sample_shape)), self.event_shape[-1]
        dfs = (self.df[..., None] - torch.arange(width)).expand(shape[:-1])
        diagonal = torch.diag_embed(torch.distributions.Chi2(dfs).sample().sqrt())
        bartlett = torch.randn(shape, dtype=self.scale.dtype).tril(-1) + diagonal
        upper = torch.linalg.cholesky(self._given_scale).mT
        factor = torch.linalg.solve_triangular(bartlett, upper, upper=False)
        return factor.mT @ factor

    def log_prob(self, value: Tensor) -> Tensor:
        width, df = self.event_shape[-1], self.df
        root, scale_root = cholesky(value), cholesky(self.scale)
        trace = torch.linalg.solve_triangular(root, scale_root, upper=False).square().sum((-1, -2))
        log_normaliser = df / 2 * (width * math.log(2) - log_det_of_root(scale_root))
        log_normaliser = log_normaliser + torch.mvlgamma(df / 2, width)
        return -((df + width + 1) * log_det_of_root(root) + trace) / 2 - log_normaliser
