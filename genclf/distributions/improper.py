"""The improper priors behind prior="flat"."""

from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from genclf.distributions.inverse_wishart import cholesky, covariance_matrices, log_det_of_root


class Flat(TorchDistribution):
    """Constant density on the real numbers, or on vectors of them."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, event_shape: Any = (), batch_shape: Any = ()) -> None:
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)

    @property
    def support(self) -> Any:
        return constraints.real_vector if self.event_shape else constraints.real

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Flat":
        return type(self)(self.event_shape, batch_shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        raise ValueError("A flat prior cannot be sampled. Condition the model on draws().")

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.zeros_like(value[..., 0] if self.event_shape else value)


class Jeffreys(Flat):
    """1 / variance, or det(covariance) ^ -((features + 1) / 2)."""

    @property
    def support(self) -> Any:
        return covariance_matrices if self.event_shape else constraints.positive

    def log_prob(self, value: Tensor) -> Tensor:
        if not self.event_shape:
            return -value.log()
        return -(value.shape[-1] + 1) / 2 * log_det_of_root(cholesky(value))
