"""Models as users write them."""

import pyro
import pyro.distributions as dist
import torch

import genclf as gc


def fit(likelihood, X, y, inference="auto", seed=0):
    return gc.NaiveBayes(gc.PyroLikelihood(likelihood), inference=inference, random_state=seed).fit(
        X, y
    )


def whole_naive_bayes(x, y=None):
    """Gaussian naive Bayes for three classes, with missing cells."""
    probs = pyro.sample("probs", dist.Dirichlet(torch.full((3,), 2.0)))
    with pyro.plate("class", 3):
        loc = pyro.sample("loc", dist.Normal(0.0, 30.0).expand([x.shape[1]]).to_event(1))
        scale = pyro.sample("scale", dist.Gamma(2.0, 0.2).expand([x.shape[1]]).to_event(1))
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(probs), obs=y)
        pyro.sample(
            "x", dist.Normal(loc[y], scale[y]).mask(~x.isnan()).to_event(1), obs=x.nan_to_num()
        )


def independent(make):
    """The same priors as a likelihood, for any distribution of a location and a scale."""

    def likelihood(n_classes, n_features):
        with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
            loc = pyro.sample("loc", dist.Normal(0.0, 30.0))
            scale = pyro.sample("scale", dist.Gamma(2.0, 0.2))
        return make(loc, scale)

    return likelihood


def shrinkage(one_spread):
    def likelihood(n_classes, n_features):
        shape = [] if one_spread else [n_features]
        spread = pyro.sample("spread", dist.HalfNormal(1.0).expand(shape).to_event())
        with pyro.plate("feature", n_features, dim=-1), pyro.plate("class", n_classes, dim=-2):
            loc = pyro.sample("loc", dist.Normal(0.0, spread))
        return dist.Normal(loc, 1.0)

    return likelihood


def one_factor(n_classes, n_features):
    """The loadings and their negatives predict alike."""
    with pyro.plate("feature", n_features, dim=-1):
        loadings = pyro.sample("loadings", dist.Normal(0.0, 2.0))
        with pyro.plate("class", n_classes, dim=-2):
            loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
    return dist.LowRankMultivariateNormal(loc, loadings[:, None], torch.ones(n_features))


def spike_and_slab(n_classes, n_features):
    widths = dist.Normal(0.0, torch.tensor([0.02, 2.0]))
    prior = dist.MixtureSameFamily(dist.Categorical(torch.tensor([0.7, 0.3])), widths)
    with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
        return dist.Normal(pyro.sample("loc", prior), 1.0)
