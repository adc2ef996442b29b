"""Where a distribution has density.

Without validation, torch's `log_prob` gives a number outside the support too, and for invalid
parameters. And the support that it states for a transformed distribution may be too wide.
"""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch import distributions as dist
from torch.distributions import ComposeTransform, Transform, biject_to, constraints

from genclf.distributions.inverse_wishart import covariance_matrices

_GIVE_NAN = ("scale", "rate", "df")  # if negative, so they need no check


def base_support(support: Any) -> Any:
    """The support of one entry, or of one vector or matrix where its entries are tied."""
    if isinstance(support, constraints.independent):
        return base_support(support.base_constraint)
    if not hasattr(support, "base_constraint"):
        return support
    of_components = base_support(support.base_constraint)  # a mixture's
    bounds = [
        extreme(torch.atleast_1d(torch.as_tensor(getattr(of_components, side))), -1)
        for side, extreme in (("lower_bound", torch.amin), ("upper_bound", torch.amax))
        if hasattr(of_components, side)
    ]
    return type(of_components)(*bounds) if bounds else of_components


def fixed_support(distribution: Any) -> Any:
    """A row's total is taken as given, so it does not bound the counts."""
    is_counts = isinstance(distribution.support, constraints.multinomial)
    return constraints.nonnegative if is_counts else distribution.support


def has_moving_support(distribution: Any) -> bool:
    support = fixed_support(distribution)
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    bounds = (getattr(support, side, None) for side in ("lower_bound", "upper_bound"))
    return any(isinstance(bound, Tensor) for bound in bounds)


def overstates_support(distribution: Any) -> bool:
    """As a shifted exponential does, which claims all real numbers."""
    if type(distribution).support is not dist.TransformedDistribution.support:
        return False
    base, transforms = distribution.base_dist, distribution.transforms
    inner = [base.support, *(transform.codomain for transform in transforms[:-1])]
    is_bounded = any(base_support(support) is not constraints.real for support in inner)
    is_invertible = all(transform.bijective for transform in transforms)
    return (
        is_invertible and not base.support.is_discrete and (is_bounded or overstates_support(base))
    )


def onto_support(distribution: Any) -> Transform:
    """A bijection from real numbers."""
    if isinstance(distribution, dist.Independent):
        return onto_support(distribution.base_dist)
    if overstates_support(distribution):
        return ComposeTransform([onto_support(distribution.base_dist), *distribution.transforms])
    base = base_support(distribution.support)
    return biject_to(covariance_matrices if base is constraints.positive_definite else base)


def log_prob_in_support(distribution: Any, x: Tensor) -> Tensor:
    """`log_prob`, and -inf outside a support that a check of the data alone cannot know."""
    if not _needs_care(distribution):
        return distribution.log_prob(x)
    if isinstance(distribution, dist.Independent):
        terms = log_prob_in_support(distribution.base_dist, x)
        return terms.reshape(
            *terms.shape[: terms.ndim - distribution.reinterpreted_batch_ndims], -1
        ).sum(-1)
    if isinstance(distribution, dist.MixtureSameFamily):
        padded = x.unsqueeze(-1 - len(distribution.event_shape))
        terms = log_prob_in_support(distribution.component_distribution, padded)
        return (terms + distribution.mixture_distribution.logits).logsumexp(-1)
    log_prob = distribution.log_prob(x)
    return log_prob.masked_fill(_in_batch(~_is_inside(distribution, x), log_prob), -math.inf)


def _needs_care(distribution: Any) -> bool:
    if isinstance(distribution, dist.Independent):
        return _needs_care(distribution.base_dist)
    if isinstance(distribution, dist.MixtureSameFamily):
        return _needs_care(distribution.component_distribution)
    return overstates_support(distribution) or has_moving_support(distribution)


def _is_inside(distribution: Any, x: Tensor) -> Tensor:
    if not overstates_support(distribution):
        return distribution.support.check(x)
    for transform in reversed(distribution.transforms):
        x = transform.inv(x)
    return _is_inside(distribution.base_dist, x)


def _in_batch(flags: Tensor, like: Tensor) -> Tensor:
    """Whether any is set, over the axes that `like` lacks at its end."""
    return flags.flatten(like.ndim).any(-1) if flags.ndim > like.ndim else flags


def where_valid(distribution: Any, log_prob: Tensor) -> Tensor:
    """-inf where a parameter is out of range, as a probability over 1, which torch would clamp."""
    faults = []
    for name, allowed in getattr(distribution, "arg_constraints", {}).items():
        value, allowed = vars(distribution).get(name), base_support(allowed)
        allowed = constraints.nonnegative if allowed is constraints.simplex else allowed
        is_checked = hasattr(allowed, "lower_bound") and not allowed.is_discrete
        if is_checked and isinstance(value, Tensor) and name not in _GIVE_NAN:
            fault = ~allowed.check(value)
            n_axes = len(distribution.batch_shape)
            faults.append(fault.flatten(n_axes).any(-1) if fault.ndim > n_axes else fault)
    return log_prob.masked_fill(reduce(torch.logical_or, faults), -math.inf) if faults else log_prob
