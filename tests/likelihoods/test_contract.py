"""Hold every shortcut of every conjugate family to the plain Pyro model."""

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO, config_enumerate
from scipy import sparse
from scipy.special import logsumexp
from torch.distributions import biject_to

from genclf.data.labels import Labels
from genclf.likelihoods.collapse import log_likelihood
from genclf.likelihoods.dirichlet import LOG_BASIS
from genclf.likelihoods.tracing import Prefixed, latent_sites
from genclf.model import run
from tests.families import FAMILIES, classifier, dataset, rows

pytestmark = pytest.mark.parametrize("family", FAMILIES)
with_and_without_gaps = pytest.mark.parametrize("missing", [0.0, 0.15])


def point_of(draws, index=0):
    return {name: values[index] for name, values in draws.items()}


def traced(model, point, *args):
    trace = poutine.trace(pyro.condition(model, point)).get_trace(*args)
    trace.compute_log_prob()
    return trace


def training_data(family, missing):
    # Multinomial skips a missing count at fit, where its model would condition on the others.
    return dataset(family, missing=0.0 if "multinomial" in family else missing)


@with_and_without_gaps
def test_likelihood_from_statistics_is_the_sum_over_rows(family, missing):
    X, y = training_data(family, missing)
    fitted = classifier(family).fit(X, y)
    point = point_of(fitted.draws(1))
    trace = traced(fitted.model_, point, fitted.encode(X), torch.tensor(y))
    for block, site in zip(fitted.model_.blocks, ["y", fitted.model_.blocks[1].name], strict=True):
        statistics = block.statistics
        if statistics.had_gaps:  # a fit does not keep its incomplete rows
            labels = Labels(np.asarray(y), None, len(fitted.classes_))
            statistics = block.reduce(block.read(fitted._table(X), {}), labels)
        collapsed = log_likelihood(statistics)(pyro.condition(run, point)(block)).sum()
        assert float(collapsed) == pytest.approx(float(trace.nodes[site]["log_prob_sum"]), abs=1e-9)


def test_log_joint_minus_closed_form_posterior_is_constant(family):
    X, y = dataset(family)
    fitted = classifier(family, "exact").fit(X, y)

    def posterior():
        for estimate in fitted._fit.estimates:
            with Prefixed(estimate.block.name):
                estimate.posterior()

    draws, gaps = fitted.draws(5), []
    for index in range(5):
        point = point_of(draws, index)
        joint = traced(fitted.model_, point, fitted.encode(X), torch.tensor(y)).log_prob_sum()
        gaps.append(float(joint - traced(posterior, point).log_prob_sum()))
    assert np.ptp(gaps) < 1e-8
    if "stated" in family:
        assert fitted.log_marginal_likelihood() == pytest.approx(gaps[0], abs=1e-8)


@with_and_without_gaps
def test_gradient_vanishes_at_the_map(family, missing):
    X, y = training_data(family, missing)
    fitted = classifier(family, "map").fit(X, y)
    arguments, point = (fitted.encode(X), torch.tensor(y)), point_of(fitted.draws())
    sites = traced(fitted.model_, point, *arguments).nodes
    transforms = {name: biject_to(sites[name]["fn"].support) for name in point}
    free = {
        name: transforms[name].inv(point[name]).detach().clone().requires_grad_() for name in point
    }
    moved = {name: transforms[name](value) for name, value in free.items()}
    log_joint = traced(fitted.model_, moved, *arguments).log_prob_sum()
    for name in point:
        if sites[name]["infer"].get(LOG_BASIS):
            log_joint += transforms[name].log_abs_det_jacobian(free[name], moved[name]).sum()
    assert (
        max(float(g.abs().max()) for g in torch.autograd.grad(log_joint, [*free.values()])) < 1e-5
    )


@with_and_without_gaps
def test_predictive_is_the_monte_carlo_average(family, missing):
    fitted = classifier(family, "exact").fit(*dataset(family, per_class=30))
    new = rows(dataset(family, seed=1, missing=missing)[0], slice(8))
    x, draws = fitted.encode(new), fitted.draws(20_000)
    by_draw = fitted._fit.by_draw({name: values.numpy() for name, values in draws.items()})
    log_joint = by_draw(fitted._table(new), {})
    for index, label in [(0, 0), (1, 1), (2, 2)]:  # the kernels score each draw as Pyro does
        trace = traced(fitted.model_, point_of(draws, index), x, torch.full((8,), label))
        in_pyro = sum(trace.nodes[site]["log_prob"] for site in ("y", fitted.model_.blocks[1].name))
        np.testing.assert_allclose(log_joint[:, index, label], in_pyro, atol=1e-9)
    joint = np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True)) * 20_000
    standard_error = joint.std(axis=1) / 20_000**0.5
    gap = logsumexp(log_joint, axis=1) - np.log(20_000) - fitted.predict_joint_log_proba(new)
    assert (np.abs(gap) < 5 * standard_error + 1e-9).all()


@with_and_without_gaps
@pytest.mark.parametrize("inference", ["map", "mle"])
def test_plain_pyro_enumeration_gives_predict_proba(family, missing, inference):
    fitted = classifier(family, inference).fit(*dataset(family, per_class=2000))
    new = dataset(family, seed=1, missing=missing)[0]
    model = config_enumerate(pyro.condition(fitted.model_, point_of(fitted.draws())))
    marginal = TraceEnum_ELBO().compute_marginals(model, lambda x: None, fitted.encode(new))["y"]
    np.testing.assert_allclose(marginal.probs, fitted.predict_proba(new), atol=1e-10)


@with_and_without_gaps
@pytest.mark.parametrize("inference", ["map", "auto"])
def test_explain_sums_to_the_log_joint_on_the_large_kernels(family, missing, inference):
    fitted = classifier(family, inference).fit(*dataset(family, missing=missing))
    new = dataset(family, per_class=400, seed=1, missing=missing)[0]
    log_joint = fitted.predict_joint_log_proba(new)
    np.testing.assert_allclose(fitted.explain(new).sum("term"), log_joint, atol=1e-9)
    np.testing.assert_allclose(
        fitted.predict_joint_log_proba(rows(new, [7])), log_joint[[7]], atol=1e-9
    )
    np.testing.assert_allclose(fitted.score_samples(new), logsumexp(log_joint, axis=1), atol=1e-9)
    expected = log_joint - logsumexp(log_joint, axis=1, keepdims=True)
    np.testing.assert_allclose(fitted.predict_log_proba(new), expected, atol=1e-9)


@with_and_without_gaps
def test_batches_and_weights_equal_one_fit(family, missing):
    X, y = dataset(family, per_class=40, missing=missing)
    weights = np.random.default_rng(0).integers(0, 4, size=len(y))
    repeated = np.arange(len(y)).repeat(weights)
    expected = (
        classifier(family).fit(rows(X, repeated), y[repeated]).predict_proba(rows(X, repeated))
    )
    streamed = classifier(family)
    for batch in np.split(np.lexsort([-weights, y]), [1, 2, 30, 90]):  # classes arrive late
        streamed.partial_fit(rows(X, batch), y[batch], sample_weight=weights[batch])
    np.testing.assert_allclose(streamed.predict_proba(rows(X, repeated)), expected, atol=1e-7)


def test_sparse_rows_equal_dense_ones(family):
    X, y = dataset(family, missing=0.1)
    if not isinstance(X, np.ndarray):
        pytest.skip("text has no sparse form")
    fitted = classifier(family).fit(sparse.csc_matrix(X), y)
    expected = classifier(family).fit(X, y).predict_joint_log_proba(X)
    np.testing.assert_allclose(
        fitted.predict_joint_log_proba(sparse.coo_array(X)), expected, atol=1e-9
    )


def test_simulated_rows_follow_the_fit(family):
    X, y = dataset(family, per_class=1000)
    fitted = classifier(family).fit(X, y)
    again = classifier(family).fit(*fitted.sample(9000))
    assert np.abs(again.predict_proba(X) - fitted.predict_proba(X)).mean() < 0.02


def test_the_model_has_the_sites_of_draws(family):
    X, y = dataset(family)
    fitted = classifier(family).fit(X, y)
    if "flat" in family:
        with pytest.raises(ValueError, match="flat prior cannot be sampled"):
            fitted.model_(fitted.encode(X))
        return
    sites = latent_sites(poutine.trace(fitted.model_).get_trace(fitted.encode(X), torch.tensor(y)))
    shapes = {name: values.shape[1:] for name, values in fitted.draws(2).items()}
    assert {name: site["value"].shape for name, site in sites.items()} == shapes
    assert {
        name: tuple(len(labels) for _, labels in axes) for name, axes in fitted._fit.axes().items()
    } == shapes
