"""A loaded classifier answers exactly as the saved one did."""

import datetime as dt
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import genclf as gc
from genclf.likelihoods import multivariate_normal, normal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHORT_NUTS = gc.NUTS(draws=50, warmup=30, chains=2)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model")
        return gc.load(tmp_path / "model")

    return save_and_load


def table(gaps=True):
    rng = np.random.default_rng(0)
    codes = np.arange(60) % 3
    X = pd.DataFrame(rng.normal(codes[:, None], 1, (60, 3)), columns=["a", "b", "c"])
    X["size"] = rng.lognormal(codes)
    X["visits"], X["calls"] = rng.poisson(1 + codes, (2, 60))
    X["flag"] = rng.random(60) < 0.3 + 0.2 * codes
    X["colour"] = rng.choice(["red", "green", "blue"], 60)
    X["constant"], X["only"] = 1.0, "one"
    if gaps:
        X.loc[::7, "a"], X.loc[::11, "colour"] = np.nan, None
    return X, np.array(["x", "y", "z"])[codes]


def messages():
    texts = ["win a prize", "lunch today?", "prize draw", "see you today", None, "café at noon"]
    return pd.DataFrame({"body": texts, "hour": [1.0, 12, 3, 11, 2, 13]}), [1, 0, 1, 0, 1, 0]


def assert_same(model, loaded, X):
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    assert loaded.feature_kinds_ == model.feature_kinds_
    assert loaded.categories_ == model.categories_
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert_array_equal(loaded.predict_log_proba(X), model.predict_log_proba(X))
    if hasattr(model, "draws"):
        assert_array_equal(loaded.score_samples(X), model.score_samples(X))
        torch.testing.assert_close(loaded.draws(7), model.draws(7), rtol=0, atol=0)
        assert loaded.summary() == model.summary()


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("inference", ["auto", "map", "mle"])
@pytest.mark.parametrize("preset", [gc.NaiveBayes, gc.LDA, gc.QDA, gc.JointBayes])
def test_presets(reloaded, preset, inference, gaps):
    X, y = table(gaps)
    model = preset(inference=inference).fit(X, y)
    assert_same(model, reloaded(model), X)


@pytest.mark.parametrize("make", [gc.LogisticRegression, lambda **s: gc.MLPClassifier((4,), **s)])
def test_discriminative_models(reloaded, make):
    for (X, y), text in ((table(), None), (messages(), ["body"])):
        model = make(text=text).fit(X, y, np.asarray(y) != "y")
        loaded = reloaded(model)
        assert_same(model, loaded, X)
        assert list(loaded.terms_) == list(model.terms_)
        assert loaded.n_iter_ == model.n_iter_


def test_every_conjugate_likelihood_with_stated_priors(reloaded):
    X, y = table(gaps=False)
    prior = gc.GaussianPrior(np.zeros(2), 1.0, 4.0, [[2.0, 0.5], [0.5, 2.0]])
    features = [
        ("pair", gc.MultivariateNormal(prior, shared=True), slice("b", "c")),
        ("size", gc.LogNormal(gc.GaussianPrior(0, 1, 3, 1)), "size"),
        ("visits", gc.Poisson(gc.GammaPrior(2.0, 1.0)), [4]),
        ("calls", gc.Bernoulli(3.0, binarize=True), np.array(["calls"])),
        ("joint", gc.JointCategorical(1.5), ("flag", "colour")),
        ("idle", gc.Categorical(2.0), ["only"]),
    ]
    label_prior = {"x": 0.5, "y": 0.25, "z": 0.25}
    model = gc.GenerativeClassifier(features, label_prior=label_prior, random_state=1).fit(X, y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert loaded.log_marginal_likelihood() == model.log_marginal_likelihood()
    assert loaded.explain(X).identical(model.explain(X))
    pd.testing.assert_frame_equal(loaded.sample(5)[0], model.sample(5)[0])
    assert_same(model, clone(loaded).fit(X, y), X)


@pytest.mark.parametrize("presence", [False, True])
def test_text(reloaded, presence):
    X, y = messages()
    features = [("words", gc.Text(presence), "body"), ("hour", gc.Normal(), "hour")]
    model = gc.GenerativeClassifier(features).fit(X, y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert_same(model.partial_fit(X[:2], y[:2]), loaded.partial_fit(X[:2], y[:2]), X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, torch.tensor, pl.DataFrame])
def test_kinds_of_table(reloaded, form):
    X, y = table()
    X = form(X[["visits", "calls"]].to_numpy(copy=True))
    model = gc.NaiveBayes().fit(X, y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    assert type(loaded.sample(2)[0]) is type(model.sample(2)[0])


@pytest.mark.parametrize(
    ("likelihood", "inference"),
    [
        (gc.StudentT(), "map"),
        (gc.GaussianMixture(), "map"),
        (gc.Normal(), gc.SVI(draws=40, max_steps=20)),
    ],
)
def test_numerical_fits(reloaded, likelihood, inference):
    X, y = table()
    features = [("block", likelihood, ["b", "c"])]
    model = gc.GenerativeClassifier(features, inference=inference, random_state=0).fit(X, y)
    assert_same(model, reloaded(model), X)


def test_sampled_semi_supervised_fit_keeps_its_chains(reloaded):
    X, y = table()
    X, y = X[["b"]], np.where(np.arange(60) < 50, y, None)
    model = gc.NaiveBayes(inference=SHORT_NUTS, unlabeled="use", random_state=0).fit(X, y)
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    for group in ("posterior", "sample_stats"):
        assert loaded.to_arviz()[group].equals(model.to_arviz()[group])


def test_semi_supervised_em_and_a_new_label_prior(reloaded):
    X, y = table()
    model = gc.QDA(unlabeled="use").fit(X, np.where(np.arange(60) < 30, y, None))
    loaded = reloaded(model)
    assert_same(model, loaded, X)
    changed = model.with_label_prior({"x": 0.8, "y": 0.1, "z": 0.1})
    assert_same(changed, reloaded(changed), X)
    assert_same(changed, loaded.with_label_prior(changed.label_prior), X)
    assert_same(model.partial_fit(X, y), loaded.partial_fit(X, y), X)


@pytest.mark.parametrize("preset", [gc.NaiveBayes, gc.JointBayes])
def test_loo_and_arviz(reloaded, preset):
    X, y = table(gaps=False)
    model = preset().fit(X, y)
    loaded = reloaded(model)
    np.testing.assert_equal(vars(gc.loo(loaded, X, y)), vars(gc.loo(model, X, y)))
    for group in ("posterior", "log_likelihood"):
        assert loaded.to_arviz(X, y, 40)[group].equals(model.to_arviz(X, y, 40)[group])


@pytest.mark.parametrize("preset", [gc.NaiveBayes, gc.LDA, gc.JointBayes])
def test_partial_fit_goes_on(reloaded, preset):
    X, y = table()
    early = (y != "z") & (X.colour != "red")
    model = preset().partial_fit(X[early], y[early], classes=["w", "x", "y", "z"])
    loaded = reloaded(model)
    assert_same(model, loaded, X[early])
    assert not loaded.predict_proba(X[early])[:, [0, 3]].any()
    assert_same(*(each.partial_fit(X[~early], y[~early]) for each in (model, loaded)), X)


def test_a_stream_that_cannot_be_solved_yet(reloaded):
    X, y = table(gaps=False)
    X = X[["a", "b", "c"]]
    model = gc.QDA(inference="mle").partial_fit(X[:6], y[:6])
    loaded = reloaded(model)
    with pytest.raises(ValueError, match="Block 'numeric'"):
        loaded.predict(X)
    assert_same(model.partial_fit(X[6:], y[6:]), loaded.partial_fit(X[6:], y[6:]), X)


@pytest.mark.parametrize("preset", [gc.NaiveBayes, gc.QDA])
def test_a_later_default_prior_changes_nothing(tmp_path, monkeypatch, preset):
    X, y = table()
    model = preset().partial_fit(X, y)
    model.save(tmp_path / "model")
    monkeypatch.setattr(normal, "independent_prior", None)
    monkeypatch.setattr(multivariate_normal, "own_covariance_prior", None)
    assert_same(model, gc.load(tmp_path / "model"), X)


def test_settings(reloaded):
    X, y = table()
    shares = pd.Series({"x": 0.5, "y": 0.3, "z": 0.2})
    model = gc.LDA(label_prior=shares, categorical=X.columns[4:6], inference=gc.MAP(max_steps=7))
    loaded = reloaded(model.set_output(transform="pandas").fit(X, y))
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X), check_exact=True)
    assert loaded.label_prior == shares.to_dict()
    assert list(loaded.categorical) == ["visits", "calls"]
    assert loaded.get_params()["inference__max_steps"] == 7


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng, np.int64])
def test_a_generator_goes_on_where_it_was(reloaded, generator):
    model = gc.NaiveBayes(random_state=generator(3)).fit(*table())
    loaded = reloaded(model)
    pd.testing.assert_frame_equal(loaded.sample(5)[0], model.sample(5)[0])


def objects(*values):
    return np.fromiter(values, dtype=object)


PARIS = ZoneInfo("Europe/Paris")
LEVELS = {
    "bool": np.array([False, True]),
    "int8": np.array([-1, 1], np.int8),
    "uint64": np.array([2**63 + 1, 2**63 + 2], np.uint64),
    "huge": objects(10**30, 10**30 + 1),
    "float32": np.array([0.1, 2.0], np.float32),
    "string": np.array(["type", '=1+1 "é"\n']),
    "digits": objects("1", "1.0"),
    "bytes": np.array([b"\xff\x00a", b"b"]),
    "date": objects(dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
    "datetime": objects(*(dt.datetime(2020, m, 1, tzinfo=PARIS) for m in (1, 7))),
    "time": objects(dt.time(9), dt.time(17, 30)),
    "days": np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    "nanoseconds": np.array([1, 2], "M8[ns]"),
    "timedelta64": np.array([1, 2], "m8[s]"),
    "zoned": pd.date_range("2020-01-01", periods=2, tz=PARIS).array,
    "utc": pd.date_range("2020-01-01", periods=2, tz="UTC").array,
    "period": pd.period_range("2020-01", periods=2, freq="M").array,
    "categorical": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True),
    "bins": pd.cut([1.0, 5.0], [0, 2, np.inf]),
    "nullable": pd.array([1, 2], "Int32"),
    "decimal": objects(Decimal("1.10"), Decimal("2")),
    "uuid": objects(uuid.UUID(int=1), uuid.UUID(int=2)),
    "tuple": objects(("a", 1), ("b", (2.5, None))),
    "mixed": objects(1, "1"),
    "scalars": objects(np.str_("a"), np.int16(2)),
}


@pytest.mark.parametrize("make", [gc.NaiveBayes, gc.LogisticRegression])
@pytest.mark.parametrize("kind", LEVELS)
def test_labels_keep_their_type(reloaded, make, kind):
    X, y = [[0.0], [4.0], [1.0], [5.0]], LEVELS[kind].take([0, 1, 0, 1])
    model = make().fit(X, y)
    loaded = reloaded(model)
    assert repr(loaded.predict(X)) == repr(model.predict(X))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    if make is gc.NaiveBayes:
        assert repr(loaded.partial_fit(X, y).classes_) == repr(model.classes_)


@pytest.mark.parametrize("kind", ["bool", "huge", "digits", "bytes", "date", "zoned", "bins"])
def test_categories_and_column_names_keep_their_type(reloaded, kind):
    X = pd.DataFrame({("level", 7): pd.Categorical(LEVELS[kind].take([0, 1, 0, 1]))})
    model = gc.NaiveBayes(categorical=[0]).fit(X, [0, 1, 0, 1])
    loaded = reloaded(model)
    assert repr(loaded.categories_) == repr(model.categories_)
    assert_same(model, loaded, X)


def bell(n_classes, n_features):
    loc = pyro.sample("loc", dist.Normal(0, 3).expand([n_classes, n_features]).to_event(2))
    return dist.Normal(loc, 1.0)


@pytest.mark.parametrize("container", [torch.tensor, np.array, list])
@pytest.mark.parametrize(
    "engine",
    [gc.MAP(), gc.SVI(draws=50, max_steps=20), gc.HMC(20, 10, 2), gc.NUTS(20, 10, 2)],
    ids=lambda engine: type(engine).__name__,
)
def test_starting_values_are_saved_cloned_and_printed(engine, container, tmp_path):
    X, y = table(gaps=False)
    X, start = X[["a", "b"]], [[0.5], [1.0], [2.25]]
    engine = clone(engine).set_params(init={"loc": container(start)})
    model = gc.NaiveBayes(gc.PyroLikelihood(bell), inference=engine, random_state=0).fit(X, y)
    model.save(tmp_path / "model")
    loaded = gc.load(tmp_path / "model", bell)
    for other in (loaded, clone(loaded).fit(X, y)):
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
    for each in (model, loaded, clone(model)):
        assert_array_equal(each.inference.init["loc"], start)
        assert "2.25" in repr(each) and "2.25" in each._repr_html_()
    assert loaded.summary() == model.summary()
