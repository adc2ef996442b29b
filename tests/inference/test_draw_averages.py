"""Predictions from draws. The draws are made in closed form, so that no engine runs."""

import pickle
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import genclf as gc
from genclf.analysis.leave_one_out import _without_refits
from genclf.densities.averager import Averager, probability_errors
from genclf.densities.columnwise import by_column
from genclf.densities.draw_average import DrawAverage
from genclf.engines.settings import Plan
from genclf.engines.target import Averaging, Outcome
from genclf.inference.monte_carlo_error import NoisyRows
from genclf.inference.sampled import predictive_draws
from genclf.likelihoods.user_program import UserProgram

quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def shared(n_classes, n_features):
    variance = pyro.sample("variance", dist.InverseGamma(2.0, 2.0))
    prior = dist.Normal(0.0, variance.sqrt()).expand([n_classes, n_features]).to_event(2)
    return dist.Normal(pyro.sample("loc", prior), variance.sqrt())


def whole(x, y=None):
    normal = shared(2, x.shape[1])
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
        pyro.sample("x", dist.Normal(normal.loc[y], normal.scale[y]).to_event(1), obs=x)


class SharedVariance:
    """The exact posterior of `shared`."""

    def __init__(self, X, y):
        self.X, self.y, self.kappa = X, y, np.bincount(y)[:, None] + 1
        self.means = np.stack([X[y == k].sum(0) for k in (0, 1)]) / self.kappa
        self.shape = 2 + X.size / 2
        self.rate = 2 + ((X**2).sum() - (self.kappa * self.means**2).sum()) / 2

    def draws(self, n_groups, size, seed=0):
        rng = np.random.default_rng(seed)
        variance = (self.rate / rng.gamma(self.shape, size=n_groups)).repeat(size)
        noise = rng.normal(size=(len(variance), *self.means.shape))
        loc = self.means + noise * np.sqrt(variance[:, None, None] / self.kappa)
        return {"variance": variance, "loc": loc}

    def proba(self, new):
        spreads = self.rate / self.shape * (1 + 1 / self.kappa[:, 0])
        log_joint = [
            stats.multivariate_t(mean, spread, df=2 * self.shape).logpdf(new)
            for mean, spread in zip(self.means, spreads, strict=True)
        ]
        return special.softmax(log_joint, 0).T


def problem(width, n_new=100):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(2, width)) / width**0.5, np.arange(20) % 2
    X, new = (rng.normal(centres[labels]) for labels in (y, np.arange(n_new) % 2))
    return SharedVariance(X, y), new


@pytest.fixture
def fitted(monkeypatch):
    def fit(kind, exact, points, averaging=None):
        if kind == "rows":
            model, module = gc.PyroClassifier(whole), "hand_written"
        else:
            model, module = (
                gc.NaiveBayes(gc.PyroLikelihood(shared), label_prior="uniform"),
                "block_solver",
            )
            points = {f"features_{site}": values for site, values in points.items()}
        outcome = Outcome(points, averaging={kind: averaging} if averaging else {})
        monkeypatch.setattr(f"genclf.inference.{module}.run_engine", lambda *_, **__: outcome)
        return model.fit(exact.X, exact.y)

    return fit


def in_groups(fitted, kind, exact, n_groups=32, size=32):
    parts = np.arange(exact.X.shape[1] + (kind == "rows"))  # the label is a term too
    averaging = Averaging(parts, exact.draws(n_groups, size), n_groups)
    return fitted(kind, exact, exact.draws(40, 1), averaging)


def by_definition(log_prob, parts, n_groups):
    """From (rows, draws, classes, terms)."""
    terms = log_prob.reshape(len(log_prob), n_groups, -1, *log_prob.shape[2:])
    of_groups = sum(
        special.logsumexp(terms[..., parts == part].sum(-1), axis=2) - np.log(terms.shape[2])
        for part in set(parts)
    )
    return special.logsumexp(of_groups, axis=1) - np.log(n_groups)


def program_of(make, n_features):
    def likelihood(n_classes, n_features):
        prior = dist.Normal(0.0, 1.0).expand([2, n_classes, n_features]).to_event(3)
        loc, log_scale = pyro.sample("both", prior)
        return make(loc, log_scale.exp())

    return UserProgram(likelihood, 2, n_features)


class Spiked(dist.Laplace):
    def log_prob(self, value):
        return super().log_prob(value) + (value == 1.25)


INDEPENDENT = {
    "normal": dist.Normal,
    "log normal": dist.LogNormal,
    "student": lambda loc, scale: dist.StudentT(3.0, loc, scale),
    "gamma": lambda loc, scale: dist.Gamma(loc.exp(), scale),
    "exponential": lambda _, scale: dist.Exponential(scale),
    "laplace": dist.Laplace,
    "subclass": Spiked,
    "counts": lambda loc, scale: dist.GammaPoisson(loc.exp(), scale),
}


@pytest.mark.parametrize("name", INDEPENDENT)
@pytest.mark.parametrize(
    ("parts", "n_groups"), [([0, 0, 0], 1), ([2, 0, 1], 1), ([0, 1, 2], 20), ([1, 0, 1], 4)]
)
def test_every_path_equals_the_definition(name, parts, n_groups, monkeypatch):
    monkeypatch.setattr("genclf.likelihoods.torch_density._TILE_CELLS", 2**15)
    rng, parts, make = np.random.default_rng(0), np.array(parts), INDEPENDENT[name]
    both, x = 0.2 * rng.normal(size=(100, 2, 2, 3)), rng.gamma(2, size=(300, 3))
    x[:, 2], x[0, 0], x[1, 0], x[2, 1] = np.ceil(x[:, 2]), 500, 1.25, np.nan
    x = np.ceil(x) if name == "counts" else x
    loc, log_scale = torch.tensor(both).unbind(1)
    log_prob = make(loc, log_scale.exp()).log_prob(torch.tensor(x).nan_to_num(1.0)[:, None, None])
    log_prob = np.where(np.isnan(x)[:, None, None], 0.0, log_prob)
    kernel = program_of(make, 3).density({"both": both})
    average = DrawAverage(lambda: kernel, Averager(100, parts, n_groups), 2)
    expected = by_definition(log_prob, parts, n_groups)
    assert_allclose(average.log_prob(x), expected, rtol=1e-12, atol=1e-8)
    assert_allclose(average.log_prob(x[:3]), expected[:3], rtol=1e-12)
    terms = average.terms(x)
    assert terms.shape[2] == (3 if list(parts) == [2, 0, 1] else 1)
    assert_allclose(terms.sum(axis=2), expected, rtol=1e-12, atol=1e-8)


@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_many_correlated_normals_equal_pyro(offset):
    def make(loc, scale):
        apart = loc + offset * torch.tensor([[0.0], [1.0]])
        return dist.LowRankMultivariateNormal(apart, loc[..., None], scale)

    rng = np.random.default_rng(0)
    both, x = 0.5 * rng.normal(size=(150, 2, 2, 3)), rng.normal(size=(20, 3))
    loc, log_scale = torch.tensor(both).unbind(1)
    expected = make(loc, log_scale.exp()).log_prob(torch.tensor(x)[:, None, None])
    marginal = make(loc[..., 1:], log_scale[..., 1:].exp())
    expected[0], x[0, 0] = marginal.log_prob(torch.tensor(x[0, 1:])), np.nan
    found = program_of(make, 3).density({"both": both}).log_prob(x)
    assert_allclose(found, expected.flatten(1), rtol=1e-10)


def test_a_smooth_column_is_scored_at_few_points():
    x, heights = np.random.default_rng(0).standard_t(3, size=(5000, 2)), []

    def function(cells):
        heights.append(len(cells))
        return np.logaddexp(cells, -(cells**2))[:, :, None]

    found = np.full(x.shape, np.nan)
    for column, rows, scores in by_column(function, x, smooth=True):
        found[rows, column] = scores[:, 0]
    assert sum(heights) < 1000
    assert_allclose(found, function(x)[:, :, 0], atol=1e-9, rtol=0)


@quiet
@pytest.mark.parametrize("kind", ["features", "rows"])
def test_groups_give_the_exact_predictive_and_leave_one_out(fitted, kind):
    exact, new = problem(30)
    model = in_groups(fitted, kind, exact, 32, 64)
    assert np.abs(model.predict_proba(new) - exact.proba(new)).max() < 0.04
    others = ~np.eye(20, dtype=bool)
    refits = [SharedVariance(exact.X[kept], exact.y[kept]).proba(exact.X[~kept]) for kept in others]
    _, log_joint, _, flagged = _without_refits(model._fit, model._table(exact.X), exact.y)
    gap = np.abs(special.softmax(log_joint, axis=1) - refits)
    assert flagged.sum() < 10 and gap[~flagged].max() < 0.06


@quiet
@pytest.mark.parametrize("kind", ["features", "rows"])
def test_files_and_pickles_keep_the_averaging_and_each_draw_once(fitted, kind, tmp_path):
    exact, new = problem(30, n_new=8)
    model = in_groups(fitted, kind, exact)
    expected, size = model.predict_proba(new), exact.draws(32, 32)["loc"].nbytes
    model.save(tmp_path / "model")
    loaded = gc.load(tmp_path / "model", {"shared": shared, "whole": whole})
    assert_array_equal(loaded.predict_proba(new), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(new), expected)
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < 1.3 * size


def test_only_the_default_number_of_draws_is_thinned():
    points = {"site": np.arange(10_000.0)}

    def n_used(averaging, inference):
        return predictive_draws(points, averaging, Plan.of(inference))[1].n_draws

    assert n_used(None, "auto") == 8000
    assert n_used(None, gc.SVI(draws=10_000)) == 10_000
    assert n_used(Averaging(np.arange(2), points), "auto") == 10_000
    assert n_used(Averaging(np.arange(2), None, 10), "auto") == 10_000


@pytest.mark.parametrize(("parts", "n_groups"), [([0] * 6, 1), (range(6), 32)])
def test_the_estimated_error_is_the_spread_over_seeds(parts, n_groups):
    exact, new = problem(6, n_new=20)
    averager, found, errors = Averager(512, np.array(parts), n_groups), [], []
    for seed in range(60):
        points = exact.draws(*((n_groups, 16) if n_groups > 1 else (512, 1)), seed)
        sd = np.sqrt(points["variance"])[:, None, None]
        replicates = averager.replicates(stats.norm.logpdf(new[:, None, None], points["loc"], sd))
        found.append(special.softmax(replicates[:, :, 0], axis=1)[:, 0])
        errors.append(probability_errors(replicates))
    ratios = np.sqrt(np.mean(np.square(errors), axis=0)) / np.std(found, axis=0)
    assert ratios.min() > 0.7 and ratios.max() < 1.4 and abs(ratios.mean() - 1) < 0.1


def test_one_dominant_draw_has_a_large_error():
    terms = np.zeros((1, 1000, 2, 1))
    terms[0, 500, 0] = 2000.0
    assert probability_errors(Averager.joint(1000).replicates(terms))[0] > 0.4


@pytest.mark.parametrize("kind", ["features", "rows"])
def test_noisy_probabilities_warn_once_and_name_the_worst_row(fitted, kind):
    exact, new = problem(30, n_new=600)
    noisy = fitted(kind, exact, exact.draws(64, 1))
    errors = probability_errors(noisy._fit.replicates(noisy._table(new), {}))
    message = f"In {(errors > 0.02).sum()} of 600 rows.*row {errors.argmax()}\\..*draws="
    for predict in (noisy.predict, noisy.predict_proba, noisy.predict_log_proba):
        with pytest.warns(gc.ConvergenceWarning, match=message) as caught:
            predict(new)
        assert [warning.filename for warning in caught] == [__file__]


def test_blocks_tied_by_unlabeled_rows_use_every_draw_and_warn(monkeypatch):
    exact, new = problem(60, n_new=20)
    points = exact.draws(2500, 1)
    outcome = Outcome({f"features_{site}": values for site, values in points.items()})
    monkeypatch.setattr("genclf.inference.block_solver.run_engine", lambda *_, **__: outcome)
    model = gc.NaiveBayes(gc.PyroLikelihood(shared), label_prior="uniform", unlabeled="use")
    model.fit(exact.X, np.where(np.arange(20) < 18, exact.y, np.nan))
    sd = np.sqrt(points["variance"])[:, None, None]
    log_prob = stats.norm.logpdf(new[:, None, None], points["loc"], sd)
    with pytest.warns(gc.ConvergenceWarning, match="Monte Carlo"):
        found = model.predict_proba(new)
    assert_allclose(found, special.softmax(by_definition(log_prob, np.zeros(60), 1), axis=1))


def test_errors_of_a_hundredth_raise_no_alarm_in_ten_thousand_rows():
    def warned(errors):
        """Each replicate is off by its share of the error, as if its batch had been left out."""
        batches = np.random.default_rng(0).standard_t(5, (len(errors), 16)) * (3 / 5) ** 0.5
        proba = 0.5 + np.insert(batches * errors[:, None] * 4 / 15, 0, 0.0, axis=1)
        replicates, noisy = np.log(np.stack([proba, 1 - proba], axis=1)), NoisyRows()
        noisy.add(replicates, range(len(errors)))
        with warnings.catch_warnings(record=True, action="always") as caught:
            noisy.warn(len(errors), stacklevel=1)
        return (probability_errors(replicates) > 0.02).any(), len(caught)

    errors = np.linspace(0, 0.01, 10_000)
    assert warned(errors) == (True, 0)
    assert warned(2 * errors) == warned(np.append(errors, 0.06)) == (True, 1)
