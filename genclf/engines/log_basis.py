"""Dirichlet, Beta and Gamma sites in logarithms, for concentrations far below 1.

Such a prior has mass at values too small for a float, so its density is worked out from the
coordinates, not from the value. It is the density of the logarithms, whose mode is the mean.
"""

from typing import Any

import pyro.distributions
import torch
from torch import Tensor
from torch import distributions as dist
from torch.nn.functional import logsigmoid, pad

_LEAST_LOG = -300.0  # smaller values are all alike to the data, and their slopes would overflow
_BEND = 4.0
_FAMILIES = {
    getattr(module, name)
    for module in (dist, pyro.distributions)
    for name in ("Gamma", "Beta", "Dirichlet")
}


def applies_to(site: dict[str, Any]) -> bool:
    """A subclass may have another density."""
    is_plain = site["mask"] is None and isinstance(site["scale"], float) and site["scale"] == 1
    return is_plain and type(base_of(site["fn"])) in _FAMILIES


def base_of(prior: Any) -> Any:
    return base_of(prior.base_dist) if isinstance(prior, dist.Independent) else prior


def stretch(coordinates: Tensor) -> tuple[Tensor, Tensor]:
    """Ever longer strides from 0, and the log Jacobian.

    A concentration c gives the logarithm a tail of length 1 / c, which ends in a cliff of width 1.
    In these coordinates one step size suits both.
    """
    return _BEND * (coordinates / _BEND).sinh(), (coordinates / _BEND).cosh().log()


def unstretch(free: Tensor) -> Tensor:
    return _BEND * torch.asinh(free / _BEND)


def value_and_log_density(prior: Any, free: Tensor, is_fixed: bool) -> tuple[Tensor, Tensor]:
    """The site's value, and terms of the log density of `free`, less the normaliser.

    `is_fixed` says that the concentration is no parameter.
    """
    if isinstance(prior, dist.Gamma):
        value = free.clamp(min=_LEAST_LOG).exp()
        return value, prior.concentration * free - prior.rate * value
    if isinstance(prior, dist.Beta):
        terms = prior.concentration1 * logsigmoid(free) + prior.concentration0 * logsigmoid(-free)
        return free.clamp(_LEAST_LOG, 36.0).sigmoid(), terms  # never quite 1
    # Each level breaks its share off what the levels before it left.
    logs = pad(logsigmoid(free), (0, 1)) + pad(logsigmoid(-free).cumsum(-1), (1, 0))
    logs = logs.gather(-1, _rarest_first(prior).argsort()) if is_fixed else logs
    return logs.clamp(min=_LEAST_LOG).exp(), prior.concentration * logs


def log_normaliser(prior: Any) -> Tensor:
    if isinstance(prior, dist.Gamma):
        return prior.concentration * prior.rate.log() - prior.concentration.lgamma()
    if isinstance(prior, dist.Beta):
        yes, no = prior.concentration1, prior.concentration0
        return (yes + no).lgamma() - yes.lgamma() - no.lgamma()
    return prior.concentration.sum(-1).lgamma() - prior.concentration.lgamma().sum(-1)


def free_of(prior: Any, value: Tensor, is_fixed: bool) -> Tensor:
    """The inverse of the value above."""
    if isinstance(prior, dist.Gamma):
        return value.log()
    if isinstance(prior, dist.Beta):
        return value.logit()
    value = value.gather(-1, _rarest_first(prior)) if is_fixed else value
    from_here_on = value.flip(-1).cumsum(-1).flip(-1)
    return value[..., :-1].log() - from_here_on[..., 1:].log()


def _rarest_first(prior: dist.Dirichlet) -> Tensor:
    """With the commonest level last, what is left is never tiny, so a share has one long tail."""
    return prior.concentration.argsort(dim=-1, stable=True)
