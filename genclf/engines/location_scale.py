"""Roughly where a prior lies and how wide it is, in its site's unconstrained coordinates."""

from typing import Any, NamedTuple

from pyro.distributions.torch_distribution import ExpandedDistribution, MaskedDistribution
from torch import Tensor
from torch import distributions as dist
from torch.distributions import constraints

from genclf.distributions.supports import (
    base_support,
    overstates_support,
)

_SAME_AS_BASE = (dist.Independent, dist.LogNormal, MaskedDistribution, ExpandedDistribution)


class LocationScale(NamedTuple):
    loc: Tensor
    scale: Tensor  # a lower triangular matrix if `is_joint`
    is_joint: bool = False
    is_normal: bool = False

    @property
    def variance(self) -> Tensor:
        return self.scale.square().sum(-1) if self.is_joint else self.scale.square()


def location_and_scale(prior: Any) -> LocationScale | None:
    """None for a prior whose width in those coordinates is fixed, or is not known."""
    if isinstance(prior, _SAME_AS_BASE) or overstates_support(prior):
        return location_and_scale(prior.base_dist)
    if isinstance(prior, dist.Gamma):
        shape = prior.concentration
        return LocationScale((shape / prior.rate).log(), _log_gamma_variance(shape).sqrt())
    if isinstance(prior, dist.Beta):
        return _log_odds(prior.concentration1, prior.concentration0)
    if isinstance(prior, dist.Dirichlet):  # each level breaks its share off what is left
        later = prior.concentration.flip(-1).cumsum(-1).flip(-1)[..., 1:]
        return _log_odds(prior.concentration[..., :-1], later)
    if isinstance(prior, dist.MixtureSameFamily):
        return _of_mixture(prior)
    if base_support(prior.support) is constraints.real:
        if hasattr(prior, "loc") and hasattr(prior, "scale_tril"):
            return LocationScale(prior.loc, prior.scale_tril, True, True)
        if hasattr(prior, "loc") and hasattr(prior, "scale"):
            return LocationScale(prior.loc, prior.scale, is_normal=isinstance(prior, dist.Normal))
    if isinstance(prior, dist.TransformedDistribution):
        return _of_transformed(prior)
    return None


def _log_gamma_variance(shape: Tensor) -> Tensor:
    return (1 + 1 / shape) / shape


def _log_odds(yes: Tensor, no: Tensor) -> LocationScale:
    variance = _log_gamma_variance(yes) + _log_gamma_variance(no)
    return LocationScale((yes / no).log(), variance.sqrt())


def _of_mixture(prior: Any) -> LocationScale | None:
    components = location_and_scale(prior.component_distribution)
    if components is None or prior.event_shape:
        return None
    weights = prior.mixture_distribution.probs
    loc = (weights * components.loc).sum(-1)
    variance = weights * (components.variance + (components.loc - loc[..., None]).square())
    return LocationScale(loc, variance.sum(-1).sqrt())


def _of_transformed(prior: Any) -> LocationScale | None:
    guess, is_log = location_and_scale(prior.base_dist), False
    if guess is None or guess.is_joint:
        return None
    for transform in prior.transforms:
        is_log = is_log or base_support(transform.domain) is not constraints.real
        if isinstance(transform, dist.AffineTransform) and not is_log:
            loc, scale = transform(guess.loc), (transform.scale * guess.scale).abs()
            guess = guess._replace(loc=loc, scale=scale)
        elif isinstance(transform, dist.PowerTransform):  # as in an inverse gamma
            power = transform.exponent
            guess = guess._replace(loc=power * guess.loc, scale=power.abs() * guess.scale)
        elif not isinstance(transform, dist.ExpTransform | dist.SigmoidTransform):
            return None
    return guess
