"""Dirichlet, Beta and Gamma sites in logarithms, for concentrations far below 1.

Such a prior has mass at values too small for a float, so its density is worked out from the
coordinates, not from the value. It is the density of the logarithms, whose mode is the mean.
"""

from typing import Any

import torch
from torch import Tensor
from torch import distributions as dist
from torch.nn.functional import logsigmoid, pad

_LEAST_LOG = -300.0  # smaller values are all alike to the data, and their slopes would overflow
_BEND = 4.0


def value_and_log_density(prior: Any, free: Tensor, stretched: bool) -> tuple[Tensor, Tensor]:
    """The site's value, and terms of its coordinates' log density, up to a constant.

    A concentration c gives the logarithm a tail of length 1 / c, which ends in a cliff of width 1.
    `stretched` coordinates take ever longer strides down it, so that one step size suits both.
    """
    log_density = torch.zeros(free.shape)
    if stretched:
        log_density = (free / _BEND).cosh().log()
        free = _BEND * (free / _BEND).sinh()
    if isinstance(prior, dist.Gamma):
        value = free.clamp(min=_LEAST_LOG).exp()
        return value, log_density + (prior.concentration * free - prior.rate * value)
    if isinstance(prior, dist.Beta):
        terms = prior.concentration1 * logsigmoid(free) + prior.concentration0 * logsigmoid(-free)
        return free.clamp(_LEAST_LOG, 36.0).sigmoid(), log_density + terms  # never quite 1
    # Each level breaks its share off what the levels before it left.
    logs = pad(logsigmoid(free), (0, 1)) + pad(logsigmoid(-free).cumsum(-1), (1, 0))
    logs = logs.gather(-1, _rarest_first(prior).argsort())
    terms = prior.concentration * logs + pad(log_density, (0, 1))
    return logs.clamp(min=_LEAST_LOG).exp(), terms


def coordinates(prior: Any, value: Tensor, stretched: bool) -> Tensor:
    """The inverse of the value above."""
    if isinstance(prior, dist.Gamma):
        free = value.log()
    elif isinstance(prior, dist.Beta):
        free = value.logit()
    else:
        value = value.gather(-1, _rarest_first(prior))
        from_here_on = value.flip(-1).cumsum(-1).flip(-1)
        free = value[..., :-1].log() - from_here_on[..., 1:].log()
    return _BEND * torch.asinh(free / _BEND) if stretched else free


def _rarest_first(prior: dist.Dirichlet) -> Tensor:
    """With the commonest level last, what is left is never tiny, so a share has one long tail."""
    return prior.concentration.argsort(dim=-1, stable=True)
