"""Hold each way round drawing a whole posterior to draws of its Pyro program."""

import tracemalloc

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

import genclf as gc
from genclf.data.matrices import dense
from genclf.densities import elliptical
from genclf.densities.mixtures import SideBySide
from genclf.distributions.observed import ClassConditional
from genclf.distributions.scaled_normal import ScaledMultivariateNormal
from genclf.inference.cells import cells_in_turns
from genclf.inference.shortcuts import gaussian_scores, scores
from genclf.likelihoods import normal_inverse_wishart
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.runtime.pyro_state import isolated
from tests.families import FAMILIES, classifier, dataset

N = 20_000
both_kinds = pytest.mark.parametrize("shared", [False, True])


def assert_same_distributions(first, second):
    """Column by column. Samples of one distribution fail this once in a million columns."""
    first, second = (each.reshape(len(each), -1) for each in (first, second))
    gap = stats.ks_2samp(first, second, method="asymp").statistic.max()
    assert gap < 2.7 * np.sqrt(1 / len(first) + 1 / len(second))


def posterior(n_classes, width, shared, spread=1.0):
    """From so few rows that every source of uncertainty shows."""
    rng, n_scales = np.random.default_rng(width), 1 if shared else n_classes
    mixing = rng.normal(size=(n_scales, width, width + 2)) * np.arange(1, width + 1)[:, None]
    mean = 50 + spread * rng.normal(size=(n_classes, width))
    kappa, df = rng.uniform(1, 6, n_classes), width + rng.uniform(1.5, 5, n_scales)
    return NormalInverseWishart(mean, kappa, df, mixing @ mixing.swapaxes(1, 2), shared)


def new_rows(width):
    """Complete, with one gap, with one cell, and empty."""
    rows = 50 + 2 * np.random.default_rng(0).normal(size=(5, width))
    rows[2, width // 2], rows[3, 1:], rows[4] = np.nan, np.nan, np.nan
    return rows


def log_odds(evidence):
    """What probabilities depend on, from (rows, classes, draws): draws first."""
    contrasts = [evidence - np.roll(evidence, 1, axis=1), evidence - evidence.max(1, keepdims=True)]
    return np.concatenate(contrasts, axis=1).transpose(2, 0, 1).round(9)


@pytest.mark.parametrize("family", FAMILIES)
def test_entry_draws(family):
    for estimate in classifier(family).fit(*dataset(family, per_class=6))._fit.estimates:
        quick, whole = estimate.entry_draws(14, N, 0), estimate.draws(N, 1)
        assert list(quick) == list(whole)
        for site, draws in whole.items():
            assert_same_distributions(quick[site], draws.reshape(N, -1)[:, :14])


@pytest.mark.parametrize("family", ["full", "full shared", "full flat"])
def test_predictive_rows(family):
    estimate = classifier(family).fit(*dataset(family, per_class=6))._fit.estimates[1]
    codes, draws = np.arange(3 * N) % 3, estimate.draws(N, 1)
    quick = estimate.simulate(codes, 200, 0).reshape(N, 3, 3)
    covariance = torch.tensor(draws["covariance"]).reshape(N, -1, 3, 3)
    with isolated():
        slow = dist.MultivariateNormal(torch.tensor(draws["loc"]), covariance).sample().numpy()
    directions = np.linalg.inv(estimate.posterior.root[0]).T
    assert_same_distributions(quick, slow)
    assert_same_distributions(quick @ directions, slow @ directions)


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_take_turns_among_draws(family):
    estimate = classifier(family).fit(*dataset(family))._fit.estimates[1]
    points, codes = estimate.draws(2, 0), np.arange(6000) % 3
    cells = dense(cells_in_turns(estimate.block, points, codes, 0)).reshape(2, 1000, 3, -1)
    evidence = estimate.posterior.density(points).log_prob(cells.reshape(6000, -1))
    means = evidence.reshape(2, 1000, 3, 6).mean(axis=1).reshape(6, 6)
    assert (means.argmax(axis=1) == np.arange(6)).all()


@both_kinds
@pytest.mark.parametrize(("n_classes", "width"), [(2, 1), (2, 6), (3, 4), (4, 4), (6, 3)])
def test_gaussian_score_draws(n_classes, width, shared, monkeypatch):
    monkeypatch.setattr(gaussian_scores, "_PANEL_CELLS", 2 * N * n_classes)
    program, rows = posterior(n_classes, width, shared), new_rows(width)
    quick = scores.InGroups([program], n_classes, N, 0)(rows)
    slow = scores.at_points(program, program.draw(N, 1), n_classes)(rows)
    assert_same_distributions(log_odds(quick), log_odds(slow))


def test_score_draws_of_close_classes_beside_a_very_far_one():
    program, rows = posterior(3, 4, True), new_rows(4)
    program.mean[2] += 1e10
    points = program.draw(N, 1)
    quick = scores.InGroups([program], 3, N, 0)(rows)[:, :2]
    slow = scores.at_points(program, points | {"loc": points["loc"][:, :2]}, 2)(rows)
    assert_same_distributions(log_odds(quick), log_odds(slow))


@pytest.mark.parametrize("family", ["normal", "full", "full shared", "categorical", "text"])
@pytest.mark.parametrize("in_groups", [False, True])
def test_intervals_are_those_of_the_draws_whatever_the_other_rows(family, in_groups, monkeypatch):
    model = classifier(family).fit(*dataset(family))
    new, fit = dataset(family, per_class=3, seed=1, missing=0.25)[0], model._fit
    if in_groups:
        monkeypatch.setattr(scores, "KEPT_CELLS", 0)
        monkeypatch.setattr(scores, "_GROUP_CELLS", 2**16)
    found = model.predict_interval(new, 0.8, draws=N)
    log_joint = torch.tensor(fit.by_draw(fit.draws(N, seed=5))(model._table(new), {}))
    below = (log_joint.softmax(2).numpy()[..., None] < found[:, None]).mean(axis=1)
    assert_allclose(below, np.broadcast_to([0.1, 0.9], below.shape), atol=0.015)
    for row in range(0, 9, 2):
        alone = model.predict_interval(new[row : row + 1], 0.8, draws=N)
        assert_allclose(alone[0], found[row], rtol=1e-9)


def test_draws_are_shared_among_programs_in_order():
    near, far = posterior(2, 3, False), posterior(2, 3, False, spread=1e3)
    found = scores.InGroups([near, far], 2, 11, 0)(new_rows(3)[:1])[0, 0]
    assert (found > -500).tolist() == [True] * 5 + [False] * 6


def test_many_draws_of_a_shared_covariance_score_the_same_side_by_side(monkeypatch):
    program, rows = posterior(3, 4, True), new_rows(4)
    points = program.draw(5, 0)
    repeated = program.density(points).log_prob(rows)
    monkeypatch.setattr(normal_inverse_wishart, "_REPEATED_CELLS", 0)
    assert isinstance(program.density(points), SideBySide)
    assert_allclose(program.density(points).log_prob(rows), repeated, atol=1e-9)


@both_kinds
def test_rows_with_few_cells_score_by_their_own_marginal(shared, monkeypatch):
    monkeypatch.setattr(elliptical, "_OWN_MATRIX_WORK", 100)
    program, rows = posterior(3, 6, shared), np.tile(new_rows(6), (3, 1))
    rows[::5, [0, 2, 3]] = np.nan
    found = elliptical.FullNormal(program.mean, program.root).log_prob(rows)
    for (row, label), value in np.ndenumerate(found):
        seen, expected = ~np.isnan(rows[row]), 0.0
        if seen.any():
            covariance = program.scale[0 if shared else label][np.ix_(seen, seen)]
            normal = stats.multivariate_normal(program.mean[label, seen], covariance)
            expected = normal.logpdf(rows[row, seen])
        assert value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("draws", [(), (2, 1)])
def test_scaled_normal_is_torchs(draws):
    with isolated():
        loc, kappa = torch.randn(3, 4), torch.tensor([0.5, 2.0, 7.0])
        root = torch.randn(*draws, 4, 4).tril(-1) + 2 * torch.eye(4)
        ours = ScaledMultivariateNormal(loc, root, kappa)
        theirs = dist.MultivariateNormal(loc, scale_tril=root / kappa.sqrt()[:, None, None])
        values = theirs.sample((N,))
        assert_allclose(ours.log_prob(values[:9]), theirs.log_prob(values[:9]))
        drawn = ours.sample((N,))
    assert_same_distributions(theirs.log_prob(drawn).numpy(), theirs.log_prob(values).numpy())


@pytest.mark.parametrize(
    "make",
    [
        lambda loc: dist.Normal(loc, loc / 2),
        lambda loc: dist.StudentT(3.0, loc, 1.0),
        lambda loc: dist.Gumbel(loc, 1.0),
        lambda loc: dist.MultivariateNormal(loc, torch.tensor([[4.0, 1.5], [1.5, 1.0]])),
        lambda loc: dist.MultivariateNormal(loc, torch.diag_embed(loc)),
    ],
)
def test_each_row_is_sampled_under_its_own_class(make):
    with isolated():
        per_class, y = make(torch.arange(1.0, 9).reshape(4, 2)), torch.tensor([2, 0, 2, 3, 2])
        cells, expected = ClassConditional(per_class, y).sample((N,)), per_class.sample((N,))
    assert len(cells.unique()) == cells.numel()
    assert_same_distributions(cells.numpy(), expected[:, y].numpy())
    assert_same_distributions(cells.sum(2).numpy(), expected[:, y].sum(2).numpy())


def test_a_report_of_very_many_classes_says_what_it_leaves_out(tmp_path):
    y = np.arange(4004) % 1001
    X = np.random.default_rng(0).normal(y[:, None], 1, (4004, 2))
    gc.report({"LDA": gc.LDA()}, X, y, tmp_path / "page.html", cv=2)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Decision regions: there are more than 1,000 classes" in page
    assert "numeric_loc[0, " in page


@pytest.mark.parametrize("make", [gc.LDA, gc.QDA, gc.NaiveBayes])
def test_a_large_model_is_summarised_and_sampled_in_little_memory(make):
    rng, y = np.random.default_rng(0), np.arange(1200) % 40
    X = rng.normal(size=(1200, 300)) + 3 * rng.normal(size=(40, 300))[y]
    model = make(random_state=0).fit(X, y)
    tracemalloc.start()
    table, intervals = model.summary().parameters, model.predict_interval(X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28
    assert_allclose(table["mean"][-200:], X[y == 0, :200].mean(axis=0), atol=0.3)
    assert intervals[[0, 1], [0, 1], 0].min() > 0.99
    assert model.score(*model.sample(50)) == 1
