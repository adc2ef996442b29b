"""Weights that sum to 1 are shares of the table."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import cross_val_score

import genclf as gc

STREAMING = [gc.NaiveBayes(), gc.LDA(), gc.QDA(), gc.JointBayes()]


def assert_same(first, second, X, tolerance=1e-9):
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), 0, tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "model",
    [*STREAMING, gc.LogisticRegression(), gc.MLPClassifier(random_state=0)],
    ids=repr,
)
def test_equal_shares_give_the_unweighted_fit(penguins, model, dtype):
    X, y = penguins
    shares = np.full(len(X), 1 / len(X), dtype=dtype)
    assert_same(clone(model).fit(X, y, shares), clone(model).fit(X, y), X)


def test_a_row_without_a_share_is_absent(penguins):
    X, y = penguins
    kept = np.arange(len(X)) % 3 > 0
    assert_same(gc.QDA().fit(X, y, kept / kept.sum()), gc.QDA().fit(X[kept], y[kept]), X)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_batches_go_by_the_sum_of_the_whole_table(penguins, model):
    X, y = (each[penguins[0].notna().all(axis=1)] for each in penguins)
    shares = np.random.default_rng(0).integers(4, size=len(X)).astype(float)
    shares /= shares.sum()
    first_sums_to_one = np.where(np.arange(len(X)) < 50, 1 / 50, 1.0)
    for weights in (shares, first_sums_to_one):
        cuts = [slice(start, start + 50) for start in range(0, len(X), 50)]
        batched = clone(model).fit_batches((X[cut], y[cut], weights[cut]) for cut in cuts)
        assert_same(batched, clone(model).fit(X, y, weights), X)


def test_partial_fit_goes_by_the_sum_of_each_batch():
    X, y = load_wine(return_X_y=True)
    each, together = gc.LDA(), gc.LDA()
    for start in (0, 1):
        each.partial_fit(X[start::2], y[start::2], sample_weight=np.full(89, 1 / 89))
    assert_same(each, gc.LDA().fit(X, y), X)
    together.partial_fit(X[::2], y[::2], sample_weight=1 / 178)
    with pytest.warns(UserWarning, match="together sum to 1.*fit_batches"):
        together.partial_fit(X[1::2], y[1::2], sample_weight=1 / 178)


def test_boosting_does_not_spoil_a_good_classifier():
    X, y = load_wine(return_X_y=True)
    boosted = AdaBoostClassifier(gc.LDA(), n_estimators=5, random_state=0)
    assert_same(boosted.fit(X, y).estimators_[0], gc.LDA().fit(X, y), X)
    assert cross_val_score(boosted, X, y).mean() > 0.94
