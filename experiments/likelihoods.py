"""Likelihoods, as a user would write them, that the experiments share."""

from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch


def correlated(n_classes: int, n_features: int) -> Any:
    with pyro.plate("class", n_classes):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(n_features), 50.0).to_event(1))
        scale = pyro.sample("scale", dist.HalfNormal(torch.full((n_features,), 5.0)).to_event(1))
        corr = pyro.sample("corr", dist.LKJCholesky(n_features, 2.0))
    return dist.MultivariateNormal(loc, scale_tril=scale[..., None] * corr)


def hierarchical(n_classes: int, n_features: int, children: Any = dist.Normal) -> Any:
    """Written centred, so that a small `spread` makes a funnel."""
    with pyro.plate("feature", n_features, dim=-1):
        centre = pyro.sample("centre", dist.Normal(0.0, 2.0))
        spread = pyro.sample("spread", dist.HalfNormal(1.0))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 0.5))
        with pyro.plate("class", n_classes, dim=-2):
            loc = pyro.sample("loc", children(centre, spread))
    return dist.Normal(loc, scale)


def student_t_children(n_classes: int, n_features: int) -> Any:
    return hierarchical(n_classes, n_features, partial(dist.StudentT, 3.0))


def laplace_children(n_classes: int, n_features: int) -> Any:
    return hierarchical(n_classes, n_features, dist.Laplace)


def two_humps(n_classes: int, n_features: int) -> Any:
    """If a class's rows all fall in one hump, it may be either, so `loc` has two distant modes."""
    loc = pyro.sample("loc", dist.Normal(0.0, 5.0).expand([n_classes, n_features]).to_event(2))
    hump = dist.Categorical(torch.tensor([0.6, 0.4]).expand(n_classes, n_features, 2))
    return dist.MixtureSameFamily(hump, dist.Normal(loc[..., None] + torch.tensor([-3, 3]), 0.5))
