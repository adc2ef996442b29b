import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning

from genclf.estimators import discriminative
from genclf.estimators.logistic import LogisticRegression

pytestmark = pytest.mark.filterwarnings("error")


def problem(n_rows, width, n_classes):
    return make_classification(
        n_rows, width, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )


@pytest.mark.parametrize("offset", [5, 1e6])
@pytest.mark.parametrize(
    "shape", [(100, 8, 2), (100, 8, 3), (20_000, 8, 2), (20_000, 8, 4), (600, 60, 5), (60, 1100, 3)]
)
def test_every_route_reaches_the_penalised_optimum(shape, offset):
    X, y = problem(*shape)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
    penalty = {"alpha": 2.0} if "alpha" in peer.get_params() else {"C": 0.5}  # renamed in 1.10
    peer.set_params(**penalty).fit(standard, y)
    model = LogisticRegression(alpha=2).fit(100 * X + 100 * offset, y)
    proba = model.predict_proba(100 * X + 100 * offset)
    assert_allclose(proba, peer.predict_proba(standard), atol=2e-4)
    assert_allclose(model.coef_ * 100 * X.std(axis=0), peer.coef_, atol=2e-4)


def test_a_wide_sparse_fit_reaches_the_optimum():
    X = sparse.random_array((500, 3000), density=0.01, format="csr", rng=0)
    X.data[:] = 1
    y = (X @ np.random.default_rng(0).normal(size=(3000, 3))).argmax(axis=1)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-4)


def test_coefficients_are_in_the_datas_units():
    X, y = load_iris(return_X_y=True)
    X = X * [1, 1e3, 1e-3, 1] + 40
    model = LogisticRegression().fit(X, y)
    scores = X @ model.coef_.T + model.intercept_
    assert_allclose(special.log_softmax(scores, axis=1), model.predict_log_proba(X), atol=1e-8)


def test_unpenalised_levels_get_their_frequencies_and_a_gap_falls_between():
    X, y = pd.DataFrame({"group": ["a", "a", "b", "b"]}), [0, 1, 0, 1]
    model = LogisticRegression(alpha=0).fit(X, y, sample_weight=[9, 1, 6, 4])
    proba = model.predict_proba(pd.DataFrame({"group": ["a", "b", None]}))[:, 1]
    assert_allclose(proba[:2], [0.1, 0.4])
    assert 0.1 < proba[2] < 0.4


@pytest.mark.parametrize("shape", [(20, 3, 2), (200, 5, 4), (30, 2000, 3), (10_000, 4, 2)])
def test_separable_data_converge_without_a_penalty(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape[:2])
    y = (X @ rng.normal(size=shape[1:])).argmax(axis=1)
    proba = LogisticRegression(alpha=0).fit(X, y).predict_proba(X)
    assert proba[np.arange(len(y)), y].min() > 0.999


def test_tiny_tables_of_categories_converge_without_a_penalty():
    rng = np.random.default_rng(0)
    for _ in range(60):
        X = pd.DataFrame(rng.choice(list("abcd"), size=(10, 15), p=[0.6, 0.2, 0.1, 0.1]))
        y = rng.permutation([0, 0, 0, 0, 1, 1, 1, 1, 2, 3])
        model = LogisticRegression(alpha=0).fit(X, y)
        assert model.score(X, y) == 1
        assert model.n_iter_ < 60


def test_stopping_short_warns_once():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        LogisticRegression(max_iter=2).fit(*load_iris(return_X_y=True))
    assert len(caught) == 1


def test_the_number_of_workers_does_not_change_the_fit(monkeypatch):
    X, y = problem(20_000, 20, 3)
    fits = []
    for workers in (1, 3):
        monkeypatch.setattr(discriminative, "allowed_workers", lambda workers=workers: workers)
        fits.append(LogisticRegression().fit(X, y).coef_)
    assert_array_equal(*fits)
