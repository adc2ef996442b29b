"""Conjugate priors that a user states, in the data's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.linalg import cholesky_ex


@dataclass(frozen=True)
class GaussianPrior:
    """A prior for `Normal`, `LogNormal` (on the logarithms) or `MultivariateNormal`.

    The variance is InverseGamma(df / 2, scale / 2), or the covariance InverseWishart(df, scale).
    Each class mean is Normal(mean, variance / kappa).

    Args:
        mean: A number, or one for each feature.
        kappa: How many rows the prior mean is worth.
        df: Degrees of freedom. For a covariance, more than the number of features minus 1.
        scale: A number, one for each feature, or for a covariance a matrix.
    """

    mean: Any
    kappa: float
    df: float
    scale: Any


@dataclass(frozen=True)
class GammaPrior:
    """A prior for `Poisson`: each rate is Gamma(shape, rate).

    Args:
        shape: A number, or one for each feature.
        rate: A number, or one for each feature.
    """

    shape: Any
    rate: Any


def per_feature(prior: object, field: str, n_features: int, positive: bool = True) -> np.ndarray:
    """A stated prior's field, checked: (features,)."""
    values = np.asarray(getattr(prior, field), dtype=np.float64)
    if values.shape not in ((), (n_features,)):
        raise ValueError(
            f"The prior's {field} has shape {values.shape}. Give one number, or {n_features}."
        )
    if not np.isfinite(values).all() or (positive and (values <= 0).any()):
        raise ValueError(f"The prior's {field} must be {'positive' if positive else 'finite'}.")
    return np.broadcast_to(values, (n_features,))


def scale_matrix(prior: GaussianPrior, n_features: int) -> np.ndarray:
    scale = np.asarray(prior.scale, dtype=np.float64)
    if scale.shape != (n_features, n_features):
        return np.diag(per_feature(prior, "scale", n_features))
    if not np.allclose(scale, scale.T) or cholesky_ex(torch.tensor(scale)).info:
        raise ValueError("The prior's scale must be a symmetric, positive definite matrix.")
    return scale
