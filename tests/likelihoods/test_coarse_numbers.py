import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import genclf as gc
from genclf.statistics.steps import Steps

GAUSSIANS = {
    "naive": gc.NaiveBayes(),
    "naive shared": gc.NaiveBayes(gc.Normal(shared=True)),
    "log-normal": gc.NaiveBayes(gc.LogNormal()),
    "qda": gc.QDA(),
    "qda map": gc.QDA(inference="map"),
    "lda": gc.LDA(),
}
each_gaussian = pytest.mark.parametrize("model", GAUSSIANS.values(), ids=GAUSSIANS)


def steps_of(*batches):
    parts = [np.reshape(batch, (-1, 1)).astype(float) for batch in batches]
    first, *others = (Steps.of(part, None, (~np.isnan(part)).sum(0)) for part in parts)
    return sum(others, first)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([0, 1], 1),
        ([-0.3, 2.2, np.nan], 2.5),
        ([0, 0.02, 1], 0.5),  # a flag whose gaps were filled with its mean
        (np.log1p([0, 1, 2, 3]), np.log(1.5)),
        (np.arange(40) * 0.1 + 1e6, 0.1),
        (np.float32((np.arange(200) - 71.3) / 58.1), 1 / 58.1),
        ([0, 6, 10, 15, 21, 30, 45, 60, 72, 90], 1),
        ([7], 0),
        (np.arange(300), 0),
        (np.random.default_rng(0).normal(size=12), 0),
        (np.append(np.random.default_rng(0).normal(size=12), 1e11), 0),
    ],
)
def test_the_step(values, step):
    assert steps_of(np.tile(values, 1000)).step[0] == pytest.approx(step, rel=0.005)


@given(
    st.lists(st.integers(0, 300), min_size=1, max_size=60),
    st.sampled_from([1.0, -0.1, 1e-9, 7e12]),
    st.integers(1, 20),
)
def test_batches_give_the_same_step_in_any_unit(marks, unit, n_batches):
    values = (np.array(marks * 2) + 1000) * unit
    batches = steps_of(*np.array_split(values, n_batches))
    assert_allclose(batches.step, abs(unit) * steps_of(marks * 2).step, rtol=1e-9)


@pytest.mark.parametrize(
    ("usual", "last", "step"),
    [(range(20), np.pi, 0), (range(0, 40, 2), 7, 1), ([0, 4], 2, 2), ([0], 70_000, 70_000)],
)
def test_a_late_value_is_noticed(usual, last, step):
    values = np.append(np.resize(usual, 5000), last)
    assert steps_of(values).step[0] == pytest.approx(step, rel=0.001)


def rare_flag():
    """Set in 0.5% of the first class, and in 2% of the second."""
    y = np.arange(2).repeat(1000)
    return 1.0 + np.isin(np.arange(2000), [*range(5), *range(1000, 1020)])[:, None], y


@pytest.mark.parametrize(
    "model",
    [
        *GAUSSIANS.values(),
        gc.NaiveBayes(gc.StudentT(), inference="map"),
        gc.NaiveBayes(gc.GaussianMixture(), inference="map", random_state=0),
    ],
    ids=[*GAUSSIANS, "student", "mixture"],
)
def test_a_rare_flag_gives_no_certainty(model):
    unset, flagged = clone(model).fit(*rare_flag()).predict_proba([[1.0], [2.0]])[:, 1]
    assert abs(unset - 0.5) < 0.06 and 0.45 < flagged < 0.9


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.QDA])
def test_many_flags_are_about_as_good_as_counting_them(kind):
    rng = np.random.default_rng(1)
    rates = rng.beta(0.3, 6, 30) * np.array([[1.0], [1.0]])
    rates[1, :6] = 0.45
    y = (rng.random(6000) < 0.25).astype(int)
    X = rng.random((6000, 30)) < rates[y]
    counted = gc.NaiveBayes().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    X = X * 2.5 - 1
    assert kind().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > counted - 0.03


@each_gaussian
def test_batches_weights_and_units_change_nothing(model):
    rng, y = np.random.default_rng(2), np.arange(400) % 2
    X = 1.0 + np.column_stack([rng.random(400) < 0.03 + 0.1 * y, rng.poisson(4 + 9 * y)])
    expected = clone(model).fit(X, y).predict_proba(X)
    order, stream = np.lexsort(X.T), clone(model)
    for rows in np.split(order, [1, 2, 50, 390]):
        stream.partial_fit(X[rows], y[rows])
    assert_allclose(stream.predict_proba(X), expected, atol=1e-9)
    cells, weights = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    cells, weights = np.vstack([cells, [1.5, np.e, 0]]), np.append(weights, 0)
    weighted = clone(model).fit(cells[:, :2], cells[:, 2], sample_weight=weights)
    assert_allclose(weighted.predict_proba(X), expected, atol=1e-9)
    assert_allclose(clone(model).fit(X * 1e-7, y).predict_proba(X * 1e-7), expected, atol=1e-9)


def test_unlabeled_rows_do_not_bring_certainty_back():
    X, y = rare_flag()
    X = np.column_stack([X, np.random.default_rng(3).normal(4.0 * y)])
    model = gc.NaiveBayes(unlabeled="use").fit(X, np.where(np.arange(2000) % 50 == 0, y, np.nan))
    assert model.predict_proba([[2.0, np.nan]]).max() < 0.9


def test_mle_and_stated_priors_take_numbers_as_they_are():
    X, y = rare_flag()
    mle = gc.NaiveBayes(inference="mle").fit(X, y).draws()["numeric_variance"]
    assert_allclose(mle.ravel(), [0.005 * 0.995, 0.02 * 0.98])
    stated = gc.Normal(gc.GaussianPrior(1, 1e-9, 1e-9, 1e-9))
    found = gc.NaiveBayes(stated, inference="map").fit(X, y).draws()["features_variance"]
    assert_allclose(found, mle * 1000 / 1003, rtol=1e-6)
