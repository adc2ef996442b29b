"""`partial_fit` applies a setting that has changed since the fit, or refuses it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector

import genclf as gc

rng = np.random.default_rng(0)
y = np.arange(120) % 3
X = pd.DataFrame(
    {
        "a": rng.normal(y, 1 + y),
        "b": rng.normal(-y),
        "n": rng.poisson(1 + y),
        "word": rng.choice(["red fox", "old dog", "red dog"], 120),
    }
)
PAIR, COUNT, WORD = ["a", "b"], ["n"], ["word"]


def blocks(**changed):
    features = {"pair": (gc.Normal(), PAIR), "word": (gc.Categorical(), WORD)} | changed
    return [(name, *rest) for name, rest in features.items() if rest]


def half_fitted(model, columns, changes, path):
    """Changed after the fit, and with a `path`, then saved and loaded."""
    model = clone(model).fit(X[columns][:60], y[:60]).set_params(**changes)
    if path:
        model.save(path)
    return gc.load(path) if path else model


@pytest.fixture(params=["in memory", "loaded"])
def path(request, tmp_path):
    return tmp_path / "model" if request.param == "loaded" else None


@pytest.mark.parametrize(
    ("model", "columns", "changes"),
    [
        (gc.NaiveBayes(), PAIR, {"likelihood": gc.Normal(shared=True)}),
        (gc.NaiveBayes(gc.Normal(shared=True)), PAIR, {"likelihood": None}),
        (gc.NaiveBayes(gc.Normal()), PAIR, {"likelihood__shared": True}),
        (gc.NaiveBayes(gc.Poisson()), COUNT, {"likelihood__prior": gc.GammaPrior(50, 2)}),
        (gc.QDA(), X.columns, {"prior": gc.GaussianPrior(0, 30, 40, 5)}),
        (gc.GenerativeClassifier(blocks()), X.columns, {"word__concentration": 30.0}),
        (gc.GenerativeClassifier(blocks()), X.columns, {"features": blocks()[::-1]}),
        (gc.GenerativeClassifier(blocks()), X.columns, {"features": blocks(pair=None)}),
    ],
)
def test_a_change_that_the_statistics_serve_is_applied(model, columns, changes, path):
    batches = half_fitted(model, columns, changes, path).partial_fit(X[columns][60:], y[60:])
    whole = clone(model).set_params(**changes).fit(X[columns], y)
    np.testing.assert_allclose(batches.predict_proba(X[columns]), whole.predict_proba(X[columns]))
    assert list(batches.draws(2)) == list(whole.draws(2))


@pytest.mark.parametrize(
    ("model", "columns", "changes", "message"),
    [
        (gc.NaiveBayes(), COUNT, {"likelihood": gc.Poisson()}, "now Poisson.*for Normal"),
        (gc.NaiveBayes(gc.Poisson()), COUNT, {"likelihood": None}, "now Normal.*for Poisson"),
        (gc.NaiveBayes(gc.Text()), WORD, {"likelihood": gc.Text(presence=True)}, "now Text"),
        (
            gc.NaiveBayes(gc.MultivariateNormal(shared=True)),
            PAIR,
            {"likelihood": gc.MultivariateNormal()},
            "other statistics",
        ),
        (gc.LDA(), X.columns, {"categorical": COUNT}, r"now has the columns \['a', 'b'\]"),
        (gc.LDA(categorical=COUNT), X.columns, {"categorical": None}, "'n'.*categorical="),
        (gc.LDA(), X.columns, {"text": WORD}, "now Text.*for Categorical"),
        (gc.LDA(text=WORD), X.columns, {"text": None}, "now Categorical.*for Text"),
        (gc.QDA(), PAIR, {"prior": gc.GaussianPrior([0, 0, 0], 1, 5, 1)}, "mean has shape"),
        (
            gc.GenerativeClassifier(blocks()),
            X.columns,
            {"features": blocks(count=(gc.Poisson(), COUNT))},
            "'count' now has the columns",
        ),
    ],
)
def test_any_other_change_is_refused_and_loses_nothing(model, columns, changes, message, path):
    batches, rows = half_fitted(model, columns, changes, path), X[columns]
    with pytest.raises(ValueError, match=message):
        batches.partial_fit(rows[60:], y[60:])
    batches.set_params(**clone(model).get_params(deep=False)).partial_fit(rows[60:], y[60:])
    expected = clone(model).fit(rows, y).predict_proba(rows)
    np.testing.assert_allclose(batches.predict_proba(rows), expected)


def test_a_later_batch_of_other_types_is_no_change_of_settings():
    selected = [("numbers", gc.Normal(), make_column_selector(dtype_include="number"))]
    later = X[60:].assign(b=None, word=np.nan)
    whole = pd.concat([X[:60], later]).astype({"b": float})
    for model in (gc.NaiveBayes(), gc.GenerativeClassifier(selected)):
        batches = clone(model).fit(X[:60], y[:60]).partial_fit(later, y[60:])
        np.testing.assert_allclose(batches.predict_proba(X), model.fit(whole, y).predict_proba(X))
