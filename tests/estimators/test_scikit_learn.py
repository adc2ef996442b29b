import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import genclf as gc

MODELS = [
    gc.NaiveBayes(),
    gc.LDA(),
    gc.QDA(),
    gc.JointBayes(),
    gc.GenerativeClassifier(),
    gc.QDA(inference="map"),
]


@parametrize_with_checks(MODELS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


def declared():
    numbers = make_column_selector(dtype_include="number")
    return gc.GenerativeClassifier(
        [("size", gc.Normal(), numbers), ("where", gc.Categorical(), ["island", "sex"])]
    )


def test_grid_search_reaches_a_block(penguins):
    grid = {"where__concentration": [1e4, 2.0], "size": [gc.Normal(), gc.MultivariateNormal()]}
    model = declared()
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=3, error_score="raise").fit(
        *penguins
    )
    assert search.best_params_["where__concentration"] == 2.0
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert isinstance(model.features[0][1], gc.Normal)


def test_clone_pickle_and_pipeline(penguins):
    X, y = penguins
    fitted = declared().fit(X, y)
    expected = fitted.predict_proba(X)
    fitted.set_params(size__shared=True)  # a fit does not change under its feet
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(X), expected)
    assert clone(fitted).get_params()["size__shared"]
    numbers = X.select_dtypes("number")
    scaled = make_pipeline(StandardScaler(), gc.LDA(), gc.QDA()).fit(numbers, y)
    assert scaled.score(numbers, y) > 0.97


def test_lda_axes_are_fishers(penguins):
    X, y = penguins
    X = X.select_dtypes("number").dropna()
    model = gc.LDA(inference="mle").set_output(transform="pandas").fit(X, y[X.index])
    ours, theirs = (
        model.transform(X),
        LinearDiscriminantAnalysis(solver="eigen").fit_transform(X, y[X.index]),
    )
    assert list(ours.columns) == ["lda0", "lda1"]
    np.testing.assert_allclose(ours.abs(), np.abs(theirs - theirs.mean(axis=0)), atol=1e-7)
    np.testing.assert_allclose(model.transform(X[:1] * np.nan), 0, atol=1e-12)
