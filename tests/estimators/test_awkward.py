"""Awkward but ordinary data, under default settings."""

import importlib.util
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genclf as gc

models = pytest.mark.parametrize("model", [gc.NaiveBayes, gc.LDA, gc.QDA])
inferences = pytest.mark.parametrize("inference", ["auto", "map"])
LOW_HIGH = np.array([-1.0, 0, 1, 3, 4, 5])[:, None], np.repeat([0, 1], 3)


def clusters(seed, per_class=40, width=4, gap=5.0):
    rng = np.random.default_rng(seed)
    y = np.arange(3).repeat(per_class)
    return rng.normal(size=(len(y), width)) + gap * np.eye(3)[y][:, np.arange(width) % 3], y


def appended(X, column):
    return np.column_stack([X, np.broadcast_to(column, len(X))])


@pytest.mark.filterwarnings("ignore::genclf.UnseenCategoryWarning")
def test_the_shared_awkward_cases(shared, subtests):
    spec = importlib.util.spec_from_file_location("awkward", shared / "checks" / "awkward.py")
    awkward = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(awkward)
    for case in awkward.CASES:
        with subtests.test(case.__name__):
            assert (
                case(lambda kind: {"nb": gc.NaiveBayes, "lda": gc.LDA, "qda": gc.QDA}[kind]())
                is None
            )


@models
@inferences
def test_degenerate_columns(model, inference):
    (X, y), (new, truth) = clusters(0), clusters(1)
    plain = model(inference=inference).fit(X, y).predict_proba(new)
    for filler in (0.3, np.nan):
        constant = model(inference=inference).fit(appended(X, filler), y)
        np.testing.assert_allclose(constant.predict_proba(appended(new, 7.0)), plain, atol=1e-9)
    stuck = model(inference=inference).fit(appended(X, (y > 0) * X[:, 0] ** 2), y)
    assert stuck.score(appended(new, (truth > 0) * new[:, 0] ** 2 + 0.02), truth) > 0.95
    doubled = model(inference=inference).fit(np.hstack([X, X, X.sum(1, keepdims=True)]), y)
    assert doubled.score(np.hstack([new, new, new.sum(1, keepdims=True)]), truth) > 0.95


@models
@inferences
def test_few_rows(model, inference):
    wide = model(inference=inference).fit(*clusters(0, per_class=4, width=200, gap=2))
    assert wide.score(*clusters(1, width=200, gap=2)) > 0.95
    X, y = clusters(2)
    lone = model(inference=inference).fit(np.vstack([X, np.full(4, 30.0)]), [*y, 9])
    assert lone.predict([[30.2, 29.9, 30.1, 30.0]]) == [9]
    assert lone.score(X, y) > 0.95
    assert model(inference=inference).fit(X, ["one"] * len(y)).predict_proba(X).min() == 1


@models
@inferences
def test_a_distant_class_does_not_blur_close_ones(model, inference):
    (X, y), (new, truth) = clusters(0), clusters(1)
    fitted = model(inference=inference).fit(X + 1e11 * (y == 2)[:, None], y)
    assert fitted.score(new + 1e11 * (truth == 2)[:, None], truth) > 0.97


@inferences
@pytest.mark.parametrize("model", [gc.NaiveBayes, gc.QDA])
@pytest.mark.parametrize("size", [1e8, 1e40, 1e200, 1.7e308])
def test_far_rows_go_to_the_wide_class(model, inference, size):
    rng = np.random.default_rng(0)
    y = np.arange(2).repeat(500)
    X = rng.normal(size=(1000, 6)) * (1 + 2 * y[:, None])
    fitted = model(inference=inference).fit(X, y)
    proba = fitted.predict_proba(np.vstack([np.full(6, size), -size * np.eye(6)[0], X]))
    assert (proba[:2, 1] > 0.99).all()
    np.testing.assert_allclose(proba[2:], fitted.predict_proba(X), atol=1e-10)


@models
def test_a_useless_column_in_the_millions(model):
    X, y = LOW_HIGH
    fitted = model().fit(appended(X, [1e6, 3e6, 2e6, 2e6, 1e6, 3e6]), y)
    assert (fitted.predict_proba([[0, 2e6], [4, 2e6]]).diagonal() > 0.9).all()


@models
def test_a_later_batch_in_the_millions(model):
    X, y = LOW_HIGH
    streamed = model().partial_fit(X, y).partial_fit(X * 1e6, y)
    whole = model().fit(np.vstack([X, X * 1e6]), np.tile(y, 2))
    np.testing.assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-10)


@models
def test_a_class_without_weight_changes_nothing(model):
    X, y = LOW_HIGH
    fitted = model().fit(
        np.vstack([[[1e9], [7]], X]), [-5, -5, *y], sample_weight=[0, 0, *np.ones(6)]
    )
    assert list(fitted.classes_) == [-5, 0, 1]
    np.testing.assert_allclose(
        fitted.predict_proba(X), appended(model().fit(X, y).predict_proba(X), 0)[:, [2, 0, 1]]
    )
    assert (fitted.predict(X) == y).all()
    np.testing.assert_allclose(fitted.explain(X).sum("term"), fitted.predict_joint_log_proba(X))


@models
@pytest.mark.parametrize("far", [60.0, 1e6, 1e30])
def test_map_does_not_underflow_to_a_tie(model, far):
    fitted = model(inference="map").fit(np.array([-1.0, 0, 1, 0, 1, 2])[:, None], LOW_HIGH[1])
    if far > 1e6 and model is not gc.LDA:
        pytest.skip("so far out, rounding in the two variances decides")
    assert fitted.predict_proba([[far]])[0, 1] > 0.999


@inferences
def test_categories_seen_with_one_class_or_none(inference):
    X = pd.DataFrame({"colour": ["red", "red", "blue", "blue", "blue", "teal"]})
    fitted = gc.NaiveBayes(inference=inference).fit(X, LOW_HIGH[1])
    with pytest.warns(gc.UnseenCategoryWarning, match="'colour'") as caught:
        proba = fitted.predict_proba(pd.DataFrame({"colour": ["red", "pink", "grey", None]}))
    assert [warning.filename for warning in caught] == [__file__]
    assert 0.6 < proba[0, 0] < 0.9
    np.testing.assert_allclose(proba[1:], 0.5)


@pytest.mark.parametrize("inference", ["map", "mle", "auto"])
def test_the_label_prior_never_changes_a_covariance(penguins, inference):
    skewed = {"Adelie": 0.01, "Chinstrap": 0.98, "Gentoo": 0.01}
    fits = [
        gc.LDA(label_prior=p, inference=inference, random_state=0).fit(*penguins)
        for p in (2, skewed)
    ]
    assert fits[0].draws(3)["numeric_covariance"].equal(fits[1].draws(3)["numeric_covariance"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("convert", [timedelta, Decimal])
def test_durations_and_decimals_are_numbers(frame, convert):
    X, y = LOW_HIGH
    table = frame({"a": [*(convert(int(value)) for value in X[:, 0]), None]})
    plain = np.vstack([X, [np.nan]])
    expected = gc.NaiveBayes().fit(plain, [*y, 0]).predict_proba(plain)
    np.testing.assert_allclose(gc.NaiveBayes().fit(table, [*y, 0]).predict_proba(table), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (lambda i: date(2020, 1, 1) + timedelta(i), "dates"),
        (lambda i: [i, 1], "nested"),
        (lambda i: {"a": i}, "nested"),
        (lambda i: f"user-{i}", "ID"),
        (lambda i: f"{i % 30}.5" if i else "n/a", "numbers as strings"),
    ],
)
def test_unusable_columns_are_named(frame, cell, cause):
    X, y = clusters(0)
    table = frame({"fine": X[:, 0], "odd": [cell(i) for i in range(len(y))]})
    with pytest.raises(ValueError, match=f"'odd'.*{cause}"):
        gc.NaiveBayes().fit(table, y)
    assert gc.GenerativeClassifier([("a", gc.Normal(), "fine")]).fit(table, y).score(table, y) > 0.6
