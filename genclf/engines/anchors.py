"""Coordinates in which a hierarchy has no funnel.

A site is standardised by a Gaussian guess at its posterior, given the scales above it. With no
data that is the non-centred form, and with much data the centred one. A poor guess can slow an
engine, but cannot change the posterior.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from genclf.distributions.inverse_wishart import cholesky, invert_root
from genclf.engines.location_scale import LocationScale, location_and_scale


class Standardised(NamedTuple):
    """free = centre + scale times coordinates."""

    centre: Tensor
    scale: Tensor  # an upper triangular matrix if `is_joint`
    is_joint: bool

    def free(self, coordinates: Tensor) -> Tensor:
        if self.is_joint:
            return self.centre + (self.scale * coordinates[..., None, :]).sum(-1)
        return self.centre + self.scale * coordinates

    def coordinates(self, free: Tensor) -> Tensor:
        if self.is_joint:
            residual = (free - self.centre)[..., None]
            return torch.linalg.solve_triangular(self.scale, residual, upper=True)[..., 0]
        return (free - self.centre) / self.scale

    @property
    def log_jacobian(self) -> Tensor:
        return (self.scale.diagonal(dim1=-2, dim2=-1) if self.is_joint else self.scale).log()


@dataclass(frozen=True)
class Anchor:
    """What the data alone say of a site's unconstrained value, to second order."""

    reference: Tensor
    slope: Tensor  # of the log likelihood at the reference
    precision: Tensor
    surprise: Tensor | float = 0.0  # added variance, where a heavy tail lets the data decide
    has_cliff: bool = False  # as in the log basis, where it is 1 wide however long the tail is

    def standardised(self, prior: Any) -> Standardised:
        guess = _known(prior)
        offset = guess.loc - self.reference
        if not guess.is_joint:
            own = 1 / (guess.variance + self.surprise)
            variance = 1 / (own + self.precision)
            centre = self.reference + variance * (own * offset + self.slope)
            variance = variance / (1 + variance) if self.has_cliff else variance
            return Standardised(centre, variance.sqrt(), False)
        whitener = invert_root(guess.scale)
        own = whitener.mT @ whitener
        root = invert_root(cholesky(own + torch.diag_embed(self.precision))).mT
        pull = own @ offset[..., None] + self.slope[..., None]
        return Standardised(self.reference + (root @ (root.mT @ pull))[..., 0], root, True)


@dataclass(frozen=True)
class Link:
    """Each entry of the child's location follows one entry of the parent."""

    parent: str
    child: str
    entries: Tensor  # of the parent, for each of the child's; both flat
    slopes: Tensor


def informed(
    anchors: dict[str, Anchor], links: tuple[Link, ...], sites: dict[str, Any]
) -> dict[str, Anchor]:
    """Pass what the data say of each child up to its parents. `links` has the last child first.

    `sites` come from a run with each parent at its reference.
    """
    anchors = dict(anchors)
    for link in links:
        parent, child = anchors[link.parent], anchors[link.child]
        guess = _known(sites[link.child]["fn"])
        passed = 1 / (1 + child.precision * (guess.variance + child.surprise))
        slope = passed * (child.slope + child.precision * (child.reference - guess.loc))
        anchors[link.parent] = replace(
            parent,
            slope=_added(parent.slope, link.entries, slope * link.slopes),
            precision=_added(
                parent.precision, link.entries, passed * child.precision * link.slopes**2
            ),
        )
    return anchors


def _known(prior: Any) -> LocationScale:
    guess = location_and_scale(prior)
    assert guess is not None
    return guess


def _added(totals: Tensor, entries: Tensor, addends: Tensor) -> Tensor:
    summed = totals.reshape(-1).index_put((entries,), addends.reshape(-1), accumulate=True)
    return summed.reshape(totals.shape)
