"""Densities that end at a limit, are flat in places, or live at extreme scales."""

import pickle
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions.transforms import AffineTransform
from scipy import special, stats

import genclf as gc
from tests.engines.test_hard_posteriors import assert_shares, rows_around
from tests.programs import fit

Y = np.repeat([0, 1], 20)
WAITS = np.random.default_rng(0).exponential(size=(40, 1)) + 2 + Y[:, None]
SOONEST = np.array([WAITS[:20].min(), WAITS[20:].min()])


def each_cell(name, prior, n_classes, n_features):
    return pyro.sample(name, prior.expand([n_classes, n_features]).to_event(2))


def quietly(*args, **kwargs):
    with warnings.catch_warnings(action="ignore", category=gc.ConvergenceWarning):
        return fit(*args, **kwargs)


def delayed(n_classes, n_features):
    delay = each_cell("delay", dist.Normal(0.0, 10.0), n_classes, n_features)
    waits = dist.Exponential(torch.ones(n_classes, n_features))
    return dist.TransformedDistribution(waits, AffineTransform(delay, 1.0))


def test_a_shifted_likelihood_keeps_its_support():
    point = fit(delayed, WAITS, Y, "map")
    np.testing.assert_allclose(point.draws()["features_delay"][0, :, 0], SOONEST, atol=1e-4)
    assert point.predict_proba([[2.9]])[0, 0] == 1
    with pytest.warns(gc.ConvergenceWarning, match="seems to end at a limit"):
        delays = fit(delayed, WAITS, Y).draws()["features_delay"][..., 0].numpy()
    assert (delays <= SOONEST).all()
    assert_shares(SOONEST - delays < np.log(2) / 20, 0.5)  # the gap is exponential
    with pytest.raises(ValueError, match=r"features_delay.*against a limit"):
        fit(delayed, WAITS, Y, "svi")


def test_a_whole_model_keeps_to_a_support_that_moves():
    def pareto(x, y=None):
        least = pyro.sample("least", dist.LogNormal(torch.zeros(2), 3.0).to_event(1))
        with pyro.plate("row", len(x)):
            y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
            pyro.sample("x", dist.Pareto(least[y], 3.0), obs=x[:, 0])

    with warnings.catch_warnings(action="ignore", category=gc.ConvergenceWarning):
        model = gc.PyroClassifier(pareto, inference="map", random_state=0).fit(WAITS, Y)
    np.testing.assert_allclose(model.draws()["least"][0], SOONEST, rtol=1e-3)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_shifted_prior_is_sampled_inside_its_support():
    def bounded(n_classes, n_features):
        unit = dist.Beta(2.0, 3.0).expand([n_classes, n_features])
        prior = dist.TransformedDistribution(unit, AffineTransform(5.0, -2.0))
        return dist.Normal(pyro.sample("loc", prior.to_event(2)), 1e4)

    loc = fit(bounded, WAITS, Y).draws()["features_loc"]
    assert_shares(loc > 4.5, stats.beta(2, 3).cdf(0.25))


def test_a_term_that_is_flat_near_the_mode_still_counts():
    def hinged(n_classes, n_features):
        loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
        pyro.factor("hinge", -20 * (-0.3 - loc).relu())
        return dist.Normal(loc.expand(n_classes, n_features), 1.0)

    grid = np.linspace(-3, 3, 6001)
    weights = special.softmax(-2.5 * grid**2 - 20 * (-0.3 - grid).clip(min=0))
    loc = quietly(hinged, *rows_around(np.zeros((2, 1)), 2)).draws()["features_loc"]
    assert_shares(loc < -0.3, weights[grid < -0.3].sum())


@pytest.mark.parametrize("seed", range(2))
def test_a_start_is_found_inside_many_constraints(seed):
    def ordered(n_classes, n_features):
        loc = each_cell("loc", dist.Normal(0.0, 3.0), n_classes, n_features)
        with pyro.plate("feature", n_features):
            pyro.factor("order", torch.where(loc[0] < loc[1], 0.0, -torch.inf))
        return dist.Normal(loc, 1.0)

    means = np.outer([0.0, 2.0], np.ones(12))
    loc = fit(ordered, *rows_around(means, 10), "map", seed).draws()["features_loc"][0]
    np.testing.assert_allclose(loc, means * 90 / 91, atol=1e-5)


def test_a_probability_over_one_is_not_clamped():
    def additive(n_classes, n_features):
        return dist.Bernoulli(each_cell("probs", dist.Normal(0.5, 1.0), n_classes, n_features))

    probs = quietly(additive, Y[:, None], Y, gc.HMC(draws=60)).draws()["features_probs"]
    assert 0 < probs.min() < probs.max() < 1


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_sparse_hierarchy_of_rates():
    def sparse(n_classes, n_features):
        shape = pyro.sample("shape", dist.LogNormal(0.0, 2.0))
        return dist.Poisson(each_cell("rate", dist.Gamma(shape, shape), n_classes, n_features))

    X = np.outer(Y, [3, 0, 0, 0])
    totals, logs = np.array([60, 0, 0, 0, 0, 0, 0, 0]), np.linspace(-12, 4, 2001)
    a = np.exp(logs)[:, None]
    evidence = a * np.log(a) - special.gammaln(a) + special.gammaln(a + totals)
    evidence -= (a + totals) * np.log(a + 20)
    weights = special.softmax(stats.norm.logpdf(logs, 0, 2) + evidence.sum(1))
    drawn = fit(sparse, X, Y).draws()["features_shape"].log()
    assert_shares(drawn < -4, weights[logs < -4].sum())


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_hierarchy_in_raw_units():
    def raw(n_classes, n_features):
        with pyro.plate("feature", n_features, dim=-1):
            centre = pyro.sample("centre", dist.Normal(0.0, 1e7))
            spread = pyro.sample("spread", dist.HalfCauchy(1.0))
            scale = pyro.sample("scale", dist.LogNormal(0.0, 5.0))
            with pyro.plate("class", n_classes, dim=-2):
                return dist.Normal(pyro.sample("loc", dist.Normal(centre, spread)), scale)

    sd, y = np.array([1e-3, 1e3, 1e5]), np.arange(30_000) % 3
    X = np.random.default_rng(0).normal([1e4, 1e7, 2e5], sd, (len(y), 3))
    np.testing.assert_allclose(fit(raw, X, y).draws()["features_scale"].mean(0), sd, rtol=0.02)


def test_more_modes_than_can_be_weighed_are_reported():
    def squares(n_classes, n_features):
        tied = dist.MultivariateNormal(torch.zeros(n_features), 9 * torch.eye(n_features) + 0.01)
        root = pyro.sample("root", tied)
        return dist.Normal(root**2 + torch.tensor([[0.0], [0.02]]) * root, 0.5)

    with pytest.warns(gc.ConvergenceWarning, match="features_root.*many modes"):
        fit(squares, *rows_around(np.full((2, 8), 4.0), 20), "svi")


WIDTH = 1.0


def _width():
    return WIDTH


def widened(n_classes, n_features):
    return dist.Laplace(each_cell("loc", dist.Normal(0.0, 9.0), n_classes, n_features), _width())


def test_a_fit_keeps_the_variables_that_its_function_read(monkeypatch, tmp_path):
    model = fit(widened, WAITS, Y, "map")
    before = model.predict_proba(WAITS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(WAITS), before)
    monkeypatch.setitem(globals(), "WIDTH", 30.0)
    np.testing.assert_array_equal(model.predict_proba(WAITS), before)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="has been edited"):
        gc.load(tmp_path / "model", widened)


_BUFFER = torch.zeros(2, 1, dtype=torch.float64)


def in_place(n_classes, n_features):
    loc = each_cell("loc", dist.Normal(0.0, 9.0), n_classes, n_features)
    loc += 1
    return dist.Normal(loc, 1.0)


def buffered(n_classes, n_features):
    _BUFFER[:] = each_cell("loc", dist.Normal(0.0, 9.0), n_classes, n_features)
    return dist.Normal(_BUFFER, 1.0)


@pytest.mark.parametrize(("fn", "message"), [(in_place, "'loc' in place"), (buffered, "outside")])
def test_hidden_state_is_refused(fn, message):
    with pytest.raises(ValueError, match=message):
        fit(fn, WAITS, Y, "map")


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda x: x.where(~x.isnan(), x.nanmean(0).nan_to_num()), "other rows"),
        (lambda x: x.mul_(0.5), "changes x in place"),
    ],
)
def test_a_whole_model_may_not_fill_from_its_batch_or_write_to_it(prepare, message):
    def model(x, y=None):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(2), 9.0).to_event(1))
        with pyro.plate("row", len(x)):
            y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
            pyro.sample("x", dist.Normal(loc[y], 1.0), obs=prepare(x)[:, 0])

    with pytest.raises(ValueError, match=message):
        gc.PyroClassifier(model, inference="map").fit(WAITS, Y)
