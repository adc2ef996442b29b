"""The worked numbers of Mike Hughes's lecture on Bayes classifiers (Tufts COMP 135, 2019)."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import genclf as gc


def test_flu_given_headache():
    X, y = pd.DataFrame({"headache": [True, False] * 2}), ["flu", "flu", "well", "well"]
    model = gc.NaiveBayes(inference="mle").fit(X, y, sample_weight=[1, 1, 7, 71])
    assert np.exp(model.score_samples(X[:1]))[0] == pytest.approx(1 / 10)
    assert model.draws()["label_probs"][0, 0] == pytest.approx(1 / 40)
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(1 / 8)


def test_credit_table():
    X, y = np.tile([0, 1, 2], 2)[:, None], np.repeat(["bad", "good"], 3)
    model = gc.NaiveBayes(gc.Categorical(), inference="mle").fit(
        X, y, sample_weight=[42, 338, 3, 15, 287, 5]
    )
    prior, likelihood = np.exp(model.explain([[0]]).sel({"class": "bad"}).to_numpy()[0])
    assert (prior, likelihood) == pytest.approx((383 / 690, 42 / 383))
    assert model.predict_proba([[0]])[0, 0] == pytest.approx(42 / 57)


def test_joint_table_and_its_margins():
    table = [0.50, 0.05, 0.01, 0.10, 0.04, 0.15, 0.05, 0.10]
    X = np.array(list(product([False, True], repeat=3)))
    model = gc.JointBayes(inference="mle").fit(X, ["only"] * 8, sample_weight=table)
    np.testing.assert_allclose(np.exp(model.score_samples(X)), table)
    assert np.exp(model.score_samples([[1, np.nan, np.nan]]))[0] == pytest.approx(0.34)


def test_sum_and_product_rules():
    X, y = pd.DataFrame({"age": ["young", "young", "senior", "senior"]}), ["A", "B"] * 2
    model = gc.NaiveBayes(inference="mle").fit(X, y, sample_weight=[0.28, 0.42, 0.24, 0.06])
    np.testing.assert_allclose(np.exp(model.score_samples(X)), [0.7, 0.7, 0.3, 0.3])
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], [0.4, 0.4, 0.8, 0.8])


def test_a_rare_combination_is_impossible_until_there_is_a_prior():
    X = pd.DataFrame({"a": [False, True, False] * 100, "b": [False, False, True] * 100})
    y, rare = [0, 1] * 150, pd.DataFrame({"a": [False, True], "b": [False, True]})
    with pytest.raises(ValueError, match="Row 1 is impossible under every class"):
        gc.JointBayes(inference="mle").fit(X, y).predict_proba(rare)
    np.testing.assert_allclose(gc.JointBayes().fit(X, y).predict_proba(rare), 0.5)
