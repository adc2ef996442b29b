import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import genclf as gc
from genclf.analysis import psis
from tests.families import FAMILIES, STATED, classifier, dataset, rows
from tests.programs import whole_naive_bayes

pytestmark = pytest.mark.filterwarnings("ignore::genclf.UnseenCategoryWarning")


def brute_force(model, X, y):
    others = [np.delete(np.arange(len(y)), row) for row in range(len(y))]
    return np.vstack(
        [
            clone(model).fit(rows(X, rest), np.asarray(y)[rest]).predict_proba(rows(X, [row]))
            for row, rest in enumerate(others)
        ]
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("inference", "missing"), [("exact", 0), ("map", 0), ("auto", 0.1)])
def test_matches_refits(family, inference, missing):
    X, y = dataset(family, missing=missing)
    if family == "full flat" and missing:
        X, y = dataset(family, per_class=20, missing=0.03)
    model = classifier(family, inference)
    result = gc.loo(model.fit(X, y), X, y)
    approximate = missing and family.startswith(("full", "joint"))
    assert result.method == ("approximate" if approximate else "exact") and result.pareto_k is None
    np.testing.assert_allclose(result.proba, brute_force(model, X, y), atol=1e-9)
    assert result.log_loss == pytest.approx(-np.log(result.proba[np.arange(len(y)), y]).mean())


@pytest.mark.parametrize(
    "family",
    [
        "normal",
        "normal shared",
        "full",
        "full shared",
        "bernoulli",
        "categorical",
        "multinomial",
        "poisson",
    ],
)
@pytest.mark.parametrize("label_prior", [2.0, "empirical"])
def test_matches_refits_under_mle(family, label_prior):
    X, y = dataset(family, per_class=20)
    model = classifier(family, "mle", label_prior=label_prior)
    np.testing.assert_allclose(
        gc.loo(model.fit(X, y), X, y).proba, brute_force(model, X, y), atol=1e-9
    )


@pytest.mark.parametrize("presence", [False, True])
def test_what_only_the_row_had_is_unseen(presence):
    X = pd.DataFrame(
        {
            "note": ["aa bb", "aa rare rare", "bb cc", "cc cc", "aa cc odd", "bb"],
            "kind": list("xyxyzx"),
        }
    )
    y = [0, 0, 0, 1, 1, 1]
    model = gc.GenerativeClassifier(
        [("note", gc.Text(presence, 1.5), "note"), ("kind", gc.Categorical(), "kind")]
    )
    # The other rows' tables keep the level, as they would in their own refits.
    np.testing.assert_allclose(
        gc.loo(model.fit(X, y), X, y).proba, brute_force(model, X, y), atol=1e-9
    )


@pytest.mark.parametrize("model", [gc.NaiveBayes(), gc.LDA(), gc.QDA()], ids=repr)
def test_wide_noise_is_not_flattered(model):
    X, y = np.random.default_rng(0).normal(size=(24, 80)), np.arange(24) % 2
    np.testing.assert_allclose(
        gc.loo(model.fit(X, y), X, y).proba, brute_force(model, X, y), atol=1e-8
    )


def test_many_small_classes_are_not_flattered_by_their_own_priors():
    X, y = np.random.default_rng(0).normal(size=(120, 5)), np.arange(120) % 12
    found = gc.loo(gc.QDA().fit(X, y), X, y).proba
    np.testing.assert_allclose(found, brute_force(gc.QDA(), X, y), atol=1e-8)


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.QDA])
def test_a_rare_class_among_many_rows_matches_refits(kind):
    y = np.repeat([1, 0], [6, 600])
    X = np.random.default_rng(0).normal(y[:, None], 1 - 0.9 * y[:, None], (606, 5))
    refits = [
        kind().fit(np.delete(X, row, 0), np.delete(y, row)).predict_log_proba(X[[row]])[0, 1]
        for row in range(6)
    ]
    np.testing.assert_allclose(gc.loo(kind().fit(X, y), X, y).log_score[:6], refits, atol=1e-9)


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.LDA, gc.QDA])
@pytest.mark.parametrize("n_rows", [20, 400])
def test_the_only_row_of_a_class_is_a_mistake_outside_the_log_loss(kind, n_rows):
    y = np.append(np.arange(n_rows) % 2, 2)
    X = np.random.default_rng(0).normal(20.0 * y[:, None], 1, (len(y), 3))
    with pytest.warns(UserWarning, match="Class 2 has one row"):
        result = gc.loo(kind().fit(X, y), X, y)
    assert result.proba[-1, 2] == 0 and np.isnan(result.log_score[-1])
    assert result.error == 1 / len(y) and result.log_loss < 0.01


def test_classes_of_one_row_each_are_refused():
    with pytest.raises(ValueError, match="a class with at least two"):
        gc.loo(gc.QDA().fit(np.eye(3), list("abc")), np.eye(3), list("abc"))


def test_folds_of_the_prior_come_close_to_refits(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(240, 60)), np.arange(240) % 2
    model = gc.NaiveBayes().fit(X, y)
    by_row = gc.loo(model, X, y).proba
    monkeypatch.setattr("genclf.analysis.subtraction._MOST_REBUILDS", 20)
    assert 0 < np.abs(gc.loo(model, X, y).proba - by_row).mean() < 0.005
    X[:, 0] = np.arange(240) == 5  # without its fold, this column never varies
    assert gc.loo(model.fit(X, y), X, y).log_loss > np.log(2)


def test_complete_rows_leave_em_statistics_much_as_refits_do():
    X, y = dataset("full", per_class=50, missing=0.05)
    model = classifier("full").fit(X, y)
    assert np.abs(gc.loo(model, X, y).proba - brute_force(model, X, y)).mean() < 0.005


def test_psis_comes_close_to_exact_and_refits_what_it_flags():
    X, y = dataset("normal stated", per_class=30)
    X[0] += [12, 0, 0]
    exact = gc.loo(gc.NaiveBayes(gc.Normal(STATED)).fit(X, y), X, y)
    sampled = gc.loo(classifier("normal stated", "nuts").fit(X, y), X, y, max_refits=1)
    assert sampled.method == "psis" and sampled.pareto_k.argmax() == 0 and 0 in sampled.refitted
    assert np.abs(sampled.proba - exact.proba).mean() < 0.005


@pytest.mark.parametrize(
    "model",
    [
        gc.NaiveBayes(gc.StudentT(), inference="map"),
        gc.PyroClassifier(whole_naive_bayes, inference="map"),
    ],
    ids=["block", "whole"],
)
def test_an_optimised_point_is_refitted(model):
    X, y = dataset("normal", per_class=3)
    result = gc.loo(model.fit(X, y), X, y)
    assert result.method == "refits"
    np.testing.assert_allclose(result.proba, brute_force(model, X, y), atol=1e-4)


def test_pareto_shape_is_recovered():
    shapes = np.array([0.2, 0.5, 1.0])[:, None, None]
    log_weights, found = psis.smooth(
        shapes * np.random.default_rng(0).exponential(size=(3, 50, 4000))
    )
    np.testing.assert_allclose(found.mean(axis=1), shapes.ravel(), atol=0.05)
    np.testing.assert_allclose(np.exp(log_weights).sum(axis=-1), 1)


def test_other_rows_are_refused(penguins):
    X, y = penguins
    model = gc.QDA().fit(X, y)
    assert gc.loo(model, X[::-1], y[::-1]).error < 0.03
    for arguments, message in [
        ((X[1:], y[1:]), "class 'Adelie' has 151"),
        ((X.assign(year=X["year"] + 1), y), "feature 'year'"),
        ((X.assign(sex="male"), y), "feature 'sex'"),
        ((X, y.to_numpy()[::-1]), "not the training rows"),
        ((X, y.replace("Adelie", "Emperor")), "'Emperor'"),
    ]:
        with pytest.raises(ValueError, match=message):
            gc.loo(model, *arguments)


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.LDA, gc.QDA])
@pytest.mark.parametrize(("n_rows", "method"), [(300, "exact"), (3000, "approximate")])
def test_rows_that_sway_the_prior_match_refits(kind, n_rows, method):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    X = rng.normal(y[:, None], 1, (n_rows, 4))
    X[y == 0, 1] = 5.0
    X[:, 2] = y == 1
    X[0, 1], X[1, 2], X[2, 3] = (
        5.01,
        0.4,
        40,
    )  # one class's only other value, an odd one, an outlier
    result = gc.loo(kind().fit(X, y), X, y)
    assert result.method == method
    for row in range(8):
        refit = kind().fit(np.delete(X, row, 0), np.delete(y, row)).predict_proba(X[[row]])[0]
        np.testing.assert_allclose(result.proba[row], refit, atol=1e-9 if n_rows < 600 else 0.01)
