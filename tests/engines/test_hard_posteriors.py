"""Default fits of awkward posteriors, against quadrature or a closed form."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import genclf as gc
from experiments.against_pyro import counts
from tests.programs import fit, one_factor, spike_and_slab

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def rows_around(means, n_rows):
    """Rows whose class means are exactly these (classes, features)."""
    X = means[:, None] + np.linspace(-1.5, 1.5, n_rows)[:, None]
    return X.reshape(-1, means.shape[1]), np.arange(len(means)).repeat(n_rows)


def assert_shares(is_inside, expected, ess=1000):
    """Within four standard errors, at the ESS that a default fit reaches."""
    found = np.asarray(is_inside).mean(0)
    errors = np.abs(found - expected) / np.sqrt(expected * (1 - expected) / ess)
    assert (errors < 4).all(), (found, expected)


CHILDREN = {
    "Student-t": (lambda spread: dist.StudentT(3.0, 0.0, spread), stats.t(3)),
    "Laplace": (lambda spread: dist.Laplace(0.0, spread), stats.laplace),
    "joint": (
        lambda spread: dist.MultivariateNormal(torch.zeros(5), spread**2 * torch.eye(5)),
        stats.norm,
    ),
}
MEANS = np.array([-0.8, -0.1, 0.2, 0.4, 1.0])


def levels_of_spread(children, inference):
    """Draws of a centred hierarchy's scale, as levels of its true distribution function."""
    prior, standard = CHILDREN[children]

    def hierarchy(n_classes, n_features):
        spread = pyro.sample("spread", dist.HalfNormal(1.5))
        each = prior(spread)
        loc = pyro.sample("loc", each if each.event_dim else each.expand([n_classes]).to_event(1))
        return dist.Normal(loc[:, None], 1.0)

    grid, nodes = np.linspace(0, 7, 1401), standard.ppf((np.arange(500) + 0.5) / 500)
    of_means = stats.norm.pdf(MEANS[:, None, None], np.outer(grid, nodes), 0.5).mean(2)
    cumulative = np.cumsum(stats.norm.pdf(grid, 0, 1.5) * of_means.prod(0))
    draws = fit(hierarchy, *rows_around(MEANS[:, None], 4), inference).draws()["features_spread"]
    return np.interp(draws, grid + grid[1] / 2, cumulative / cumulative[-1])


@pytest.mark.parametrize("children", CHILDREN)
def test_a_funnel_has_its_mass_in_the_neck_and_the_mouth(children):
    levels = np.array([0.025, 0.1, 0.5, 0.9, 0.975])
    assert_shares(levels_of_spread(children, "auto")[:, None] < levels, levels)


def test_svi_stays_out_of_a_funnels_neck():
    assert 0.25 < np.median(levels_of_spread("Student-t", "svi")) < 0.75


def test_two_modes_get_their_weights():
    def cauchy(n_classes, n_features):
        loc = pyro.sample("loc", dist.Normal(3.0, 6.0).expand([n_classes, n_features]).to_event(2))
        return dist.Cauchy(loc, 0.5)

    values = np.array([-8.3, -8.1, -8, -7.8, -7.5, 7.4, 7.9, 8, 8.2, 8.7])
    grid = np.linspace(-15, 15, 6001)
    log_density = stats.cauchy.logpdf(values[:, None], grid, 0.5).sum(0)
    weights = special.softmax(log_density + stats.norm.logpdf(grid, 3, 6))
    model = fit(cauchy, np.append(values, [-0.5, 0, 0.5])[:, None], np.repeat([0, 1], [10, 3]))
    left = weights[grid < 0].sum()
    assert 0.1 < left < 0.4
    assert_shares(model.draws()["features_loc"][:, 0, 0] < 0, left)


def test_modes_that_predict_alike_raise_no_alarm():
    rng, truth = np.random.default_rng(0), np.array([2.0, -1.5, 1.0])
    X = rng.normal(size=(200, 1)) * truth + rng.normal(size=(200, 3))
    model = fit(one_factor, X, np.arange(200) % 2)
    loadings = model.draws()["features_loadings"].numpy()
    expected = np.cov(X.T) - np.eye(3)
    np.testing.assert_allclose(loadings.T @ loadings / len(loadings), expected, atol=0.3)
    assert "modes" not in model._fit.outcome.diagnostics


def test_a_slab_gets_its_mass():
    means, grid = np.array([[0.0, 0.6], [-0.9, 1.1]]), np.arange(-5, 5, 0.001) + 0.0005
    prior = 0.7 * stats.norm.pdf(grid, 0, 0.02) + 0.3 * stats.norm.pdf(grid, 0, 2)
    density = prior * stats.norm.pdf(means[..., None], grid, 1 / 3)
    in_slab = density[..., np.abs(grid) > 0.1].sum(-1) / density.sum(-1)
    draws = fit(spike_and_slab, *rows_around(means, 9)).draws()["features_loc"]
    assert_shares(draws.abs() > 0.1, in_slab)


def test_features_tied_by_one_site_are_predicted_as_by_quadrature():
    def shared_noise(n_classes, n_features):
        noise = pyro.sample("noise", dist.LogNormal(0.0, 0.5))
        with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
            return dist.Normal(pyro.sample("loc", dist.Normal(0.0, 1.0)), noise)

    rng, n_rows = np.random.default_rng(0), 4
    rows, new = rng.normal(size=(2, n_rows, 100)), rng.normal(size=(60, 100))
    means, noise = rows.mean(1), np.linspace(0.8, 1.2, 41)[:, None, None]
    variance = noise**2 / n_rows
    # Given the noise, each location has a normal posterior. The shapes are (grid, classes, ...).
    within = -(n_rows - 1) * np.log(noise) - rows.var(1) / (2 * variance)
    evidence = (within + stats.norm.logpdf(means, 0, np.sqrt(1 + variance))).sum((1, 2))
    weights = evidence[:, None] + stats.lognorm.logpdf(noise[:, 0], 0.5)
    predictive = stats.norm(means / (1 + variance), np.sqrt(noise**2 + variance / (1 + variance)))
    scores = special.logsumexp(predictive.logpdf(new[:, None, None]).sum(-1) + weights, axis=1)
    model = fit(shared_noise, np.concatenate(rows), np.arange(2).repeat(n_rows))
    gap = np.abs(model.predict_proba(new) - special.softmax(scores, axis=1))
    assert gap.max() < 0.06  # three times the standard error above which it warns


def test_a_matrix_that_is_not_positive_definite_has_no_mass():
    def banded(n_classes, n_features):
        rho = pyro.sample("rho", dist.Uniform(-1.0, 1.0))
        neighbours = torch.diag(torch.ones(2), 1) + torch.diag(torch.ones(2), -1)
        root = torch.linalg.cholesky(torch.eye(3) + rho * neighbours)
        return dist.MultivariateNormal(torch.zeros(n_classes, 3), scale_tril=root)

    X, wall = np.random.default_rng(0).normal(size=(6, 3)), 0.5**0.5
    grid, band = np.linspace(-wall, wall, 402)[1:-1], np.eye(3, k=1) + np.eye(3, k=-1)
    scores = [stats.multivariate_normal(cov=np.eye(3) + rho * band).logpdf(X).sum() for rho in grid]
    draws = fit(banded, X, np.arange(6) % 2).draws()["features_rho"].numpy()
    assert np.abs(draws).max() < wall
    levels = np.array([0.05, 0.5, 0.95])
    assert_shares(
        np.interp(draws, grid, special.softmax(scores).cumsum())[:, None] < levels, levels
    )


def test_svi_takes_overdispersed_counts():
    means, y = np.array([[3.0, 40.0], [12.0, 5.0]]), np.arange(200) % 2
    X = np.random.default_rng(0).negative_binomial(3, 3 / (3 + means[y]))
    draws = fit(counts, X, y, "svi").draws()
    expected = [X[y == label].mean(0) for label in (0, 1)]
    np.testing.assert_allclose(draws["features_mean"].mean(0), expected, rtol=0.03)
    assert ((draws["features_size"].mean(0) - 3).abs() < 3 * draws["features_size"].std(0)).all()


@pytest.mark.parametrize("depth", [1, 8])
def test_only_trajectories_that_are_cut_short_are_flagged(depth):
    X, y = rows_around(MEANS[:2, None], 20)
    engine = gc.NUTS(draws=40, warmup=60, chains=4, max_tree_depth=depth)
    with pytest.warns(gc.ConvergenceWarning, match="ESS"):  # 160 draws are too few
        model = gc.NaiveBayes(inference=engine, random_state=0).fit(X, y)
    found = model.to_arviz().sample_stats
    assert (found["n_steps"] < 2 ** found["tree_depth"]).all()
    assert found["tree_depth"].max() <= depth
    assert (found["energy"] >= -found["lp"]).all()
    flagged = found["reached_max_treedepth"]
    assert flagged.mean() > 0.5 if depth == 1 else not flagged.any()
