"""A user's own functions are passed again at load."""

from functools import partial

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector

import genclf as gc

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

y = np.arange(30) % 2
X = pd.DataFrame(np.random.default_rng(0).normal(y[:, None], 1, (30, 3)), columns=list("abc"))
SHORT_SVI = gc.SVI(draws=30, max_steps=10)


def bell(n_classes, n_features, family=dist.Normal, site="loc", rows=None):
    loc = pyro.sample(site, dist.Normal(0, 3).expand([rows or n_classes, n_features]).to_event(2))
    return family(loc.expand(n_classes, n_features), 1.0)


def peak(n_classes, n_features):
    return bell(n_classes, n_features, dist.Gumbel)


def whole(x, y=None, site="loc", width=3):
    loc = pyro.sample(site, dist.Normal(0, 3).expand([2, width]).to_event(2))
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
        pyro.sample("x", dist.Normal(loc[y], 1.0).to_event(1), obs=x)


def first_two(frame):
    return list(frame.columns[:2])


def saved(model, folder):
    model.fit(X, y).save(folder / "model")
    return model, folder / "model"


def assert_same(model, loaded):
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.summary().parameters.equals(model.summary().parameters)


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    features = [("left", gc.PyroLikelihood(bell), first_two), ("right", gc.PyroLikelihood(peak), 2)]
    model = gc.GenerativeClassifier(features, inference=SHORT_SVI, random_state=0)
    return saved(model, tmp_path_factory.mktemp("blocks"))


@pytest.fixture(scope="module")
def hand_written(tmp_path_factory):
    model = gc.PyroClassifier(whole, inference=SHORT_SVI, random_state=0)
    return saved(model, tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize(
    "functions",
    [
        {"left": bell, "right": peak},
        {"bell": bell, "peak": peak, "unused": whole},
        [peak, bell],
        [lambda *sizes: bell(*sizes), lambda *sizes: peak(*sizes)],
    ],
)
def test_ways_to_pass_functions(blocks, functions):
    model, path = blocks
    loaded = gc.load(path, functions)
    assert_same(model, loaded)
    assert loaded.features[0][2] == ["a", "b"]


def test_a_selector_that_is_passed_is_kept(blocks):
    for functions in (
        [first_two, bell, peak],
        {"left": bell, "right": peak, "first_two": first_two},
    ):
        assert gc.load(blocks[1], functions).features[0][2] is first_two


@pytest.mark.parametrize("make", [gc.NaiveBayes, gc.JointBayes, gc.LogisticRegression])
def test_a_selector_argument_gives_way_to_its_columns(tmp_path, make):
    frame, selector = X.assign(code=np.arange(30) % 3), make_column_selector("code")
    model = make(categorical=selector).fit(frame, y)
    model.save(tmp_path / "model")
    loaded = gc.load(tmp_path / "model")
    assert loaded.categorical == ["code"]
    assert_array_equal(clone(loaded).fit(frame, y).predict_proba(frame), model.predict_proba(frame))
    assert gc.load(tmp_path / "model", {"categorical": selector}).categorical is selector


def test_a_missing_function_is_named_with_the_call(blocks):
    with pytest.raises(ValueError, match=r"function peak \(for 'right'\)") as caught:
        gc.load(blocks[1], bell)
    assert f"gc.load('{blocks[1]}', functions={{'left': bell, 'right': peak}})" in str(caught.value)
    with pytest.raises(ValueError, match="must be a function"):
        gc.load(blocks[1], "bell")


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (partial(bell, site="centre"), "samples 'centre'"),
        (partial(bell, rows=1), r"'loc' has shape \(1, 2\)"),
        (lambda *sizes: dist.Normal(torch.zeros(sizes), 1.0), "no site 'loc'"),
        (peak, "returns other"),
        (lambda: None, "arguments"),
    ],
)
def test_another_function_is_refused(blocks, function, problem):
    with pytest.raises(ValueError, match=f"not the one that 'left' was fitted with.*{problem}"):
        gc.load(blocks[1], {"left": function, "right": peak})


def test_functions_of_one_name_are_told_apart_by_block(tmp_path):
    left, right = partial(bell), partial(bell, site="centre")
    features = [("left", gc.PyroLikelihood(left), 0), ("right", gc.PyroLikelihood(right), 1)]
    model, path = saved(gc.GenerativeClassifier(features, inference="map"), tmp_path)
    assert_same(model, gc.load(path, [left, right]))
    with pytest.raises(ValueError, match="needs your function"):
        gc.load(path, {"bell": left})


def test_partial_fit_goes_on_with_a_function(tmp_path):
    model = gc.NaiveBayes(gc.PyroLikelihood(bell), inference="map", random_state=0)
    model, path = saved(model, tmp_path)
    loaded = gc.load(path, bell)
    assert loaded.likelihood.fn is bell
    assert_same(model.partial_fit(X[:9], y[:9]), loaded.partial_fit(X[:9], y[:9]))


def test_a_whole_model(hand_written):
    model, path = hand_written
    for functions in ({"model": whole}, {"whole": whole}, whole):
        assert_same(model, loaded := gc.load(path, functions))
    assert loaded.get_params()["model"] is whole
    assert loaded.to_arviz(X, y)["log_likelihood"].equals(model.to_arviz(X, y)["log_likelihood"])


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (None, "functions={'model': whole}"),
        (partial(whole, site="centre"), "samples 'centre'"),
        (partial(whole, width=1), "has shape"),
    ],
)
def test_a_whole_model_needs_its_own_function(hand_written, function, problem):
    with pytest.raises(ValueError, match=problem):
        gc.load(hand_written[1], function)
