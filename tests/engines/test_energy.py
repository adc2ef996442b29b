"""The usual models get recorded gradients. No other test would notice the slow path."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import genclf as gc
from experiments import against_pyro, likelihoods
from genclf.engines import sampling
from genclf.engines.energy import Energy
from genclf.engines.hierarchy import _hierarchy, _with_anchors
from genclf.engines.potential import Potential
from tests import programs
from tests.families import classifier, dataset

BUILT_IN = [
    *("normal", "normal flat shared", "full", "full shared", "log normal", "bernoulli"),
    *("categorical", "joint", "multinomial", "poisson"),
]
OWN = {
    "LKJ": likelihoods.correlated,
    "pooled covariances": likelihoods.pooled_covariances,
    "factors": programs.one_factor,
    "hierarchy": likelihoods.hierarchical,
    "Student-t children": likelihoods.student_t_children,
    "Laplace children": likelihoods.laplace_children,
    "horseshoe": likelihoods.horseshoe,
    "spike and slab": programs.spike_and_slab,
    "mixture": likelihoods.two_humps,
    "counts": against_pyro.counts,
    "ordinal": likelihoods.ordinal,
}


class Stop(Exception):
    pass


@pytest.fixture
def is_recorded(monkeypatch):
    """Of the energy that a sampler would get. Searching and sampling are left out, for speed."""

    def stop(target, settings, seed):
        potential = Potential.of(target, jacobian=True)
        vector = np.random.default_rng(0).uniform(0.1, 0.5, potential.size)
        potential = _with_anchors(potential, *_hierarchy(potential, vector), vector, vector, vector)
        energy = Energy(potential, vector, 4)
        assert np.isfinite(energy.gradients(vector[None])).all()
        raise Stop(energy.is_recorded)

    def is_recorded(model, X, y):
        with pytest.raises(Stop) as stopped:
            model.set_params(inference="hmc").fit(X, y)
        return stopped.value.args[0]

    monkeypatch.setattr(sampling, "run", stop)
    return is_recorded


def scores():
    return np.random.default_rng(0).integers(4, size=(60, 3)).astype(float), np.arange(60) % 3


@pytest.mark.parametrize("family", BUILT_IN)
def test_a_conjugate_family(is_recorded, family):
    assert is_recorded(classifier(family), *dataset(family))


@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize(
    "model",
    [
        gc.QDA(),
        gc.NaiveBayes(gc.StudentT()),
        gc.NaiveBayes(gc.GaussianMixture(2)),
        gc.PyroClassifier(programs.whole_naive_bayes),
    ],
    ids=["QDA", "Student-t", "mixture", "whole model"],
)
def test_a_model_that_reads_rows(is_recorded, model, missing):
    assert is_recorded(model, *dataset("full", missing=missing))


@pytest.mark.parametrize("name", OWN)
def test_a_users_likelihood(is_recorded, name):
    assert is_recorded(gc.NaiveBayes(gc.PyroLikelihood(OWN[name])), *scores())


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: dist.Multinomial(9, weights),
        lambda weights: dist.DirichletMultinomial(weights, 9),
        dist.Poisson,
        lambda weights: dist.ZeroInflatedPoisson(weights, gate=torch.tensor(0.2)),
        lambda weights: dist.NegativeBinomial(weights, 0.5),
        lambda weights: dist.BetaBinomial(weights, 2.0, 9),
    ],
    ids=["multinomial", "Dirichlet", "Poisson", "zero-inflated", "negative binomial", "beta"],
)
def test_a_users_counts(is_recorded, make):
    def likelihood(n_classes, n_features):
        prior = dist.Gamma(2.0, torch.ones(n_classes, n_features)).to_event(2)
        return make(pyro.sample("weights", prior))

    assert is_recorded(gc.NaiveBayes(gc.PyroLikelihood(likelihood)), *scores())


def test_a_branch_on_a_parameter_takes_the_slow_path(is_recorded):
    def branching(n_classes, n_features):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(n_classes, n_features), 1.0).to_event(2))
        return dist.Normal(loc, 1.0 if loc.sum() > 0 else 2.0)

    assert not is_recorded(gc.NaiveBayes(gc.PyroLikelihood(branching)), *scores())
