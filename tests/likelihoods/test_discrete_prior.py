"""The default priors of tables and counts do not charge a small class for what it lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB

import genclf as gc
from genclf.likelihoods.discrete_prior import table_prior
from tests.families import rows

pytestmark = pytest.mark.filterwarnings("ignore::genclf.UnseenCategoryWarning")
by_numbers = pytest.mark.parametrize("family", [gc.Bernoulli, gc.Multinomial, gc.Poisson])
under_both = pytest.mark.parametrize("inference", ["auto", "map"])


def long_tail(family, sizes=(90, 40, 4), width=30, seed=0):
    """Unequal classes, with many features or levels that few rows have."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    shares = np.exp(rng.normal(size=(len(sizes), width))) / np.arange(1, width + 1) ** 2
    shares /= shares.sum(axis=1, keepdims=True)
    counts = rng.multinomial(4, shares[y])
    if isinstance(family, gc.Text):
        words = np.array([f"w{index} " for index in range(width)])
        return pd.DataFrame({"text": ["".join(words.repeat(row)) for row in counts]}), y
    if isinstance(family, gc.Categorical):
        return np.column_stack([rng.multinomial(1, shares[y]).argmax(1) for _ in range(2)]), y
    if isinstance(family, gc.JointCategorical):
        return np.minimum(counts[:, :3], [2, 2, 1]), y
    return (np.sign(counts) if isinstance(family, gc.Bernoulli) else counts).astype(float), y


every_default = pytest.mark.parametrize(
    "family",
    [
        gc.Bernoulli(),
        gc.Categorical(),
        gc.JointCategorical(),
        gc.Multinomial(),
        gc.Poisson(),
        gc.Text(),
        gc.Text(presence=True),
    ],
    ids=repr,
)


def test_the_strength_is_near_the_one_that_made_the_classes():
    rng = np.random.default_rng(0)
    centre = rng.dirichlet(np.full(40, 20.0))
    counts = rng.multinomial(5000, rng.dirichlet(150 * centre, size=60)).astype(float)
    assert_allclose(table_prior(counts).sum(axis=1), 150, rtol=0.1)


def test_separate_tables_share_nothing():
    counts = np.random.default_rng(0).poisson(2.0, size=(3, 4, 5)).astype(float)
    assert_allclose(table_prior(counts)[..., 2], table_prior(counts[..., 2]))


@by_numbers
@under_both
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_empty_columns_say_nothing_even_where_a_new_row_has_them(family, inference, container):
    X, y = long_tail(family(), width=6)
    wide = np.zeros((len(X), 600))
    wide[:, ::100] = X
    new = np.maximum(wide, np.arange(600) % 100 == 7)
    model = gc.NaiveBayes(family(), inference=inference)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(container(wide), y).predict_proba(container(new)), expected)
    simulated = sparse.csr_array(model.sample(50)[0])
    assert simulated.shape == (50, 600) and set(simulated.indices % 100) == {0}


def test_simulated_hashed_rows_stay_sparse():
    X = sparse.csr_array((np.ones(4), (range(4), [5, 9, 5, 70])), (4, 2**22))
    simulated = gc.NaiveBayes().fit(X, [0, 0, 1, 1]).sample(20_000)[0]  # 670 GB if dense
    assert set(simulated.indices) == {5, 9, 70}


def test_flags_that_are_always_true_say_nothing():
    X, y = long_tail(gc.Bernoulli(), width=6)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    wide = np.column_stack([X, np.ones((len(X), 300))])
    model = gc.NaiveBayes(gc.Bernoulli())
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    new = np.column_stack([X, np.zeros((len(X), 300))])
    assert_allclose(model.fit(wide, y, weights).predict_proba(new), expected)
    assert model.sample(5)[0][:, 6:].all()


@under_both
def test_a_combination_that_no_class_had_says_nothing(inference):
    X, y = [[0, 0]] * 200 + [[1, 1]] * 100 + [[0, 1]] * 5, [0] * 300 + [1] * 5
    model = gc.NaiveBayes(gc.JointCategorical(), label_prior="empirical", inference=inference)
    assert_allclose(model.fit(X, y).predict_proba([[1, 0]]), [[300 / 305, 5 / 305]])


@pytest.mark.parametrize("family", [gc.Categorical, gc.JointCategorical])
def test_a_useless_column_of_many_levels_keeps_the_base_rate(family):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [3000, 60])
    X = np.where(rng.random(len(y)) < 0.8, 0, rng.integers(1, 300, len(y)))[:, None]
    found = gc.NaiveBayes(family()).fit(X, y).predict_proba([[0]])[0, 1]
    assert found == pytest.approx(60 / 3060, rel=0.15)


@by_numbers
def test_a_small_class_is_found_among_hashed_words(family):
    rng, width = np.random.default_rng(0), 2000
    shares = softmax(rng.normal(0, 1, (2, width)) - np.log(np.arange(1, width + 1)), axis=1)
    slots = rng.choice(2**18, width, replace=False)

    def documents(*sizes):
        y = np.repeat([0, 1], sizes)
        cells = sparse.coo_array(np.sign(rng.multinomial(20, shares[y])))
        return sparse.csr_array((cells.data, (cells.row, slots[cells.col])), (len(y), 2**18)), y

    (X, y), (new, truth) = documents(1000, 40), documents(300, 300)
    found = gc.NaiveBayes(family()).fit(X, y).predict(new)
    unhashed = MultinomialNB(alpha=0.1).fit(X[:, slots], y).predict(new[:, slots])
    assert found[truth == 1].mean() >= unhashed[truth == 1].mean() > 0.3
    assert found[truth == 0].mean() < 0.02


def test_a_low_rate_is_not_swamped_by_a_high_one():
    y = np.repeat([0, 1], [500, 10])
    X = np.random.default_rng(0).poisson(np.where(y, 2, 5000))[:, None]
    rates = gc.NaiveBayes(gc.Poisson(), inference="map").fit(X, y).draws()["features_rate"]
    assert_allclose(rates.ravel(), [X[:500].mean(), X[500:].mean()], atol=10, rtol=0)


@by_numbers
def test_a_column_that_only_unlabeled_rows_have_is_learned(family):
    labelled = [[1, 0, 0, 0], [0, 1, 0, 0]] * 3
    X = np.array(labelled + [[1, 0, 1, 0], [0, 1, 0, 1]] * 40)
    model = gc.NaiveBayes(family(), unlabeled="use").fit(X, ["a", "b"] * 3 + [None] * 80)
    assert model.predict_proba([[0, 0, 1, 0], [0, 0, 0, 1]]).diagonal().min() > 0.8


def test_a_stated_concentration_is_flat_over_every_column():
    X, y = long_tail(gc.Multinomial())
    assert not X.any(axis=0).all()
    model = gc.NaiveBayes(gc.Multinomial(1.5), inference="map", label_prior="empirical")
    expected = MultinomialNB(alpha=0.5).fit(X, y).predict_proba(X + 1)
    assert_allclose(model.fit(X, y).predict_proba(X + 1), expected)


@every_default
@under_both
@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_leave_out_takes_the_row_from_the_prior_too(family, inference, missing):
    X, y = long_tail(family)
    if isinstance(X, np.ndarray) and not isinstance(family, gc.JointCategorical):
        X = np.where(np.random.default_rng(1).random(X.shape) < missing, np.nan, X)
    model = gc.NaiveBayes(family, inference=inference, label_prior="uniform").fit(X, y)
    block, posterior = model._fit.estimates[1].block, model._fit.estimates[1].posterior
    values = family.as_new(block, block.read(model._table(X), {}))
    found = softmax(posterior.leave_out(values, y, inference == "map"), axis=1)
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        refit = clone(model).fit(rows(X, rest), y[rest])
        assert_allclose(found[row], refit.predict_proba(rows(X, [row]))[0], atol=1e-9)


@every_default
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_the_optimiser_finds_the_map_under_small_concentrations(family):
    X, y = long_tail(family)
    closed, optimised = (
        gc.NaiveBayes(family, inference=each, random_state=0).fit(X, y).predict_proba(X)
        for each in ("map", gc.MAP(optimize=True))
    )
    assert_allclose(optimised, closed, atol=1e-4)


@every_default
def test_draws_stay_finite_under_tiny_concentrations(family):
    X, y = long_tail(family, sizes=(20_000, 3), width=100)
    model = gc.NaiveBayes(family, random_state=0).fit(X, y)
    assert all(draws.log().isfinite().all() for draws in model.draws(200).values())
    low, high = model.predict_interval(rows(X, slice(-200, None))).transpose(2, 0, 1)
    assert ((low >= 0) & (low <= high) & (high <= 1)).all()
    assert np.isfinite(model.score_samples(model.sample(100)[0])).all()


@pytest.mark.parametrize("family", [gc.Bernoulli(), gc.Categorical(), gc.Poisson()], ids=repr)
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_nuts_follows_the_long_tail_of_a_tiny_concentration(family):
    X, y = long_tail(family, sizes=(3000, 10), width=15)
    exact, sampled = (
        gc.NaiveBayes(family, inference=each, random_state=0).fit(X, y)
        for each in ("exact", "nuts")
    )
    assert np.abs(sampled.predict_proba(X) - exact.predict_proba(X)).mean() < 0.001
    for site, draws in exact.draws(4000).items():
        tiny = [(each < 1e-20).double().mean(0) for each in (draws, sampled.draws(4000)[site])]
        assert_allclose(*tiny, atol=0.08)
