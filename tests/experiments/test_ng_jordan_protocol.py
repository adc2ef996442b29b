import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB

from experiments import ng_jordan_protocol as protocol


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def numbers(rng):
    y = pd.Series(rng.choice(["a", "b"], 300, p=[0.8, 0.2]))
    X = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 50, 0]).add(y == "b", axis=0).assign(flat=7)
    return protocol.Task.of("pima", X.drop(columns=2), y)


@pytest.fixture
def categories(rng):
    cells = rng.choice(np.array(["p", "q", "r", None]), (90, 4), p=[0.8, 0.1, 0.05, 0.05])
    X = pd.DataFrame(cells).assign(two=rng.choice(["u", "v"], 90), age=range(90))
    return protocol.Task.of("sick", X, pd.Series(rng.choice(["a", "b"], 90, p=[0.8, 0.2])))


def test_numbers_are_scaled_to_the_unit_interval(numbers):
    assert numbers.X.min(axis=0).tolist() == [0, 0, 0]
    assert numbers.X.max(axis=0).tolist() == [1, 1, 0]


def test_a_discrete_task_drops_numbers_and_gives_missing_a_level(categories):
    assert categories.X.shape == (90, 5)
    assert categories.terms.shape == (90, 4 * 4 + 2)


def test_a_split_trains_on_both_classes_and_tests_on_other_rows(numbers, rng):
    for train, test in numbers.splits(2, 50, rng):
        assert sorted(numbers.y[train]) == [0, 1]
        assert len({*train, *test}) == 2 + protocol.TEST_ROWS


@pytest.mark.parametrize("m", [2, 5, 40])
def test_gaussian_naive_bayes_is_the_papers_formula(numbers, rng, m):
    train, test = map(np.array, zip(*numbers.splits(m, 3, rng), strict=True))
    log_odds = protocol.gaussian_log_odds(numbers, train, test)
    for rows, others, ours in zip(train, test, log_odds, strict=True):
        X, y = numbers.X[rows], numbers.y[rows]
        means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
        variance = ((X - means[y]) ** 2).mean(axis=0) + protocol.EPSILON
        squares = ((numbers.X[others, None] - means) ** 2 / variance).sum(axis=2)
        joint = np.log(np.bincount(y) + 1) - squares / 2
        np.testing.assert_allclose(ours, joint[:, 1] - joint[:, 0], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("m", [2, 9])
def test_discrete_naive_bayes_smooths_over_every_level(categories, rng, m):
    train, test = map(np.array, zip(*categories.splits(m, 100, rng), strict=True))
    log_odds = protocol.laplace_log_odds(categories, train, test)
    for rows, others, ours in zip(train[:5], test[:5], log_odds[:5], strict=True):
        X, y = categories.X[rows], categories.y[rows]
        peer = CategoricalNB(
            class_prior=(np.bincount(y) + 1) / (m + 2), min_categories=[4, 4, 4, 4, 2]
        )
        joint = peer.fit(X, y).predict_joint_log_proba(categories.X[others])
        np.testing.assert_allclose(ours, joint[:, 1] - joint[:, 0], atol=1e-9)


def test_rows_that_do_not_separate_get_the_maximum_likelihood_fit(numbers, rng):
    splits = numbers.splits(100, 3, rng)
    X, y = numbers.X, numbers.y
    peer = LogisticRegression(C=np.inf, tol=1e-8)
    expected = [1 - peer.fit(X[train], y[train]).score(X[test], y[test]) for train, test in splits]
    errors = protocol.papers_errors(numbers, splits, rng)
    np.testing.assert_allclose(errors["logistic"], expected)
