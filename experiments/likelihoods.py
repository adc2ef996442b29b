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


def horseshoe(n_classes: int, n_features: int) -> Any:
    overall = pyro.sample("overall", dist.HalfCauchy(0.3))
    with pyro.plate("feature", n_features, dim=-1):
        local = pyro.sample("local", dist.HalfCauchy(1.0))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 0.5))
        with pyro.plate("class", n_classes, dim=-2):
            loc = pyro.sample("loc", dist.Normal(0.0, overall * local))
    return dist.Normal(loc, scale)


def two_humps(n_classes: int, n_features: int) -> Any:
    """If a class's rows all fall in one hump, it may be either, so `loc` has two distant modes."""
    loc = pyro.sample("loc", dist.Normal(0.0, 5.0).expand([n_classes, n_features]).to_event(2))
    hump = dist.Categorical(torch.tensor([0.6, 0.4]).expand(n_classes, n_features, 2))
    return dist.MixtureSameFamily(hump, dist.Normal(loc[..., None] + torch.tensor([-3, 3]), 0.5))


def ordinal(n_classes: int, n_features: int) -> Any:
    """Each feature is a rating from 0 to 4, with cut points of its own."""
    with pyro.plate("feature", n_features, dim=-1):
        first = pyro.sample("first", dist.Normal(-1.0, 2.0))
        gaps = pyro.sample("gaps", dist.LogNormal(0.0, 0.5).expand([3]).to_event(1))
        with pyro.plate("class", n_classes, dim=-2):
            loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    return dist.OrderedLogistic(loc, torch.cat([first[..., None], gaps], -1).cumsum(-1))


def pooled_covariances(n_classes: int, n_features: int) -> Any:
    """Each class's correlations are a blend of its own and those of all."""
    common = pyro.sample("common", dist.LKJCholesky(n_features, 2.0))
    weight = pyro.sample("weight", dist.Beta(2.0, 2.0))
    with pyro.plate("class", n_classes):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(n_features), 5.0).to_event(1))
        scale = pyro.sample("scale", dist.HalfNormal(torch.full((n_features,), 2.0)).to_event(1))
        own = pyro.sample("own", dist.LKJCholesky(n_features, 2.0))
    corr = weight * common @ common.mT + (1 - weight) * own @ own.mT
    return dist.MultivariateNormal(loc, scale[..., None] * corr * scale[..., None, :])
