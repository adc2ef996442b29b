"""Coordinates for a covariance that is written as scales times an LKJ correlation.

Strong correlations confine those two sites to a thin, curved sheet. The sheet is flat in each
feature's regression on the earlier ones, so the correlation's coordinates become the coefficients,
and the scales' become the logarithms of the residual deviations.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from pyro.distributions import constraints as pyro_constraints
from torch import Tensor
from torch.distributions import ExpTransform, PowerTransform, Transform, constraints
from torch.distributions.transforms import identity_transform

from genclf.distributions.inverse_wishart import cholesky, invert_root
from genclf.distributions.supports import (
    base_support,
)


@dataclass(frozen=True)
class CovarianceSites:
    scale: str
    correlation: str
    to_site: Transform  # from standard deviations to the scale site's value
    is_root: bool  # whether the correlation site is a Cholesky factor

    def values(self, coordinates: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """Of both sites, and terms of the log Jacobian."""
        log_residuals = coordinates[self.scale]
        width = log_residuals.shape[-1]
        rank = torch.arange(width)
        places = (rank * (rank - 1) // 2)[:, None] + rank.minimum(rank[:, None] - 1).clamp(min=0)
        unit = coordinates[self.correlation][..., places].tril(-1) + torch.eye(width)
        root = invert_root(unit) * log_residuals.exp()[..., None, :]
        deviations = root.square().sum(-1).sqrt()
        correlation, scale = root / deviations[..., None], self.to_site(deviations)
        log_jacobian = 2 * (width - rank) * log_residuals - width * deviations.log()
        if self.is_root:
            log_jacobian = log_jacobian - (width - 1 - rank) * (log_residuals - deviations.log())
        else:
            correlation = correlation @ correlation.mT
        log_jacobian = log_jacobian + self.to_site.log_abs_det_jacobian(deviations, scale)
        return {self.scale: scale, self.correlation: correlation}, log_jacobian

    def root(self, values: dict[str, Tensor]) -> Tensor:
        correlation = values[self.correlation]
        root = correlation if self.is_root else cholesky(correlation)
        return self.to_site.inv(values[self.scale])[..., None] * root

    def coordinates(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        root = self.root(values)
        residuals = root.diagonal(dim1=-2, dim2=-1)
        rows, columns = torch.tril_indices(root.shape[-1], root.shape[-1], -1)
        coefficients = invert_root(root / residuals[..., None, :])[..., rows, columns]
        return {self.scale: residuals.log(), self.correlation: coefficients}


def covariance_sites(sites: dict[str, Any], root: Tensor) -> CovarianceSites | None:
    """The two sites that make this Cholesky factor, if two do. Their values must be generic."""
    values = {name: site["value"] for name, site in sites.items()}
    for pair in _candidates(sites, root.shape[-1]):
        made = pair.root(values)
        if made.shape[:-2] in ((), root.shape[:-2]) and made.allclose(root.double(), 1e-9, 0):
            return pair
    return None


def _candidates(sites: dict[str, Any], width: int) -> Iterator[CovarianceSites]:
    supports = {name: base_support(site["fn"].support) for name, site in sites.items()}
    for correlation, kind in supports.items():
        is_root, shape = kind is constraints.corr_cholesky, sites[correlation]["value"].shape
        if (is_root or kind is pyro_constraints.corr_matrix) and shape[-1] == width > 1:
            for scale, support in supports.items():
                if sites[scale]["value"].shape != shape[:-1]:
                    continue
                if support is constraints.real:
                    yield CovarianceSites(scale, correlation, ExpTransform().inv, is_root)
                elif support in (constraints.positive, constraints.nonnegative):
                    for to_site in (identity_transform, PowerTransform(torch.tensor(2.0))):
                        yield CovarianceSites(scale, correlation, to_site, is_root)
