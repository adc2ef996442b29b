"""The default posterior with missing cells and labels is the Pyro model's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genclf as gc
from experiments.coverage import on_truth_from_prior
from tests.families import classifier, dataset


def assert_same_posterior(augmented, sampled, X):
    ours, theirs = augmented.draws(2000), sampled.draws(2000)
    for site, draws in theirs.items():
        sd = draws.std(0)
        assert ((ours[site].mean(0) - draws.mean(0)).abs() / sd).mean() < 0.15, site
        assert float((ours[site].std(0) / sd).mean()) == pytest.approx(1, abs=0.1), site
    assert np.abs(augmented.predict_proba(X) - sampled.predict_proba(X)).mean() < 0.02
    assert np.abs(augmented.predict_interval(X) - sampled.predict_interval(X)).mean() < 0.03


@pytest.mark.parametrize("family", ["full", "full stated shared", "joint"])
def test_missing_cells_against_nuts(family):
    X, y = dataset(family, per_class=50, missing=0.35)
    fits = [classifier(family, each).fit(X, y) for each in ("auto", "nuts")]
    assert "data augmentation" in fits[0].summary()
    assert_same_posterior(*fits, X)


@pytest.mark.parametrize(
    ("family", "missing"),
    [
        ("normal shared", 0.1),
        ("full", 0.15),
        ("full shared", 0),
        ("bernoulli", 0.1),
        ("categorical", 0.1),
        ("joint", 0.1),
        ("multinomial", 0),
        ("poisson", 0),
    ],
)
def test_unlabeled_rows_against_nuts(family, missing):
    X, y = dataset(family, per_class=45, missing=missing)
    labels = np.where(np.arange(len(y)) % 5 < 2, y, np.nan)
    fits = [classifier(family, each, unlabeled="use").fit(X, labels) for each in ("auto", "nuts")]
    assert_same_posterior(*fits, X)


@pytest.mark.parametrize(
    ("name", "lacking"), [("QDA", "half the cells, in two batches"), ("LDA", "280 labels")]
)
def test_intervals_cover_a_truth_from_the_prior(name, lacking):
    found = on_truth_from_prior(name, lacking, range(30))
    assert found[["means", "variances"]].mean().mean() == pytest.approx(0.9, abs=0.05)


def spread_of_means(model):
    return float(model.draws(4000)["numeric_loc"].std(0).mean())


def gapped(n_rows, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    X = rng.normal(size=(n_rows, 3)) + y[:, None]
    return np.where(rng.random(X.shape) < 0.5, np.nan, X), y


@pytest.mark.parametrize("lacking", ["cells", "labels"])
def test_a_weight_counts_as_that_many_rows(lacking):
    model, ratios = gc.QDA(unlabeled="use", random_state=0), []
    for seed in range(4):
        X, y = gapped(120, seed)
        if lacking == "labels":
            X, y = np.nan_to_num(X) + y[:, None], np.where(np.arange(120) < 30, y, np.nan)
        weighted = spread_of_means(model.fit(X, y, sample_weight=np.full(120, 6)))
        ratios.append(weighted / spread_of_means(model.fit(X.repeat(6, axis=0), y.repeat(6))))
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


def test_many_rows_have_the_width_of_their_observed_cells():
    X, y = gapped(40_000)
    assert spread_of_means(gc.LDA(random_state=0).fit(X, y)) == pytest.approx(0.01, rel=0.1)


def test_a_long_stream_is_as_wide_as_one_fit(monkeypatch):
    monkeypatch.setattr("genclf.estimators.block_learner.BETWEEN_BATCHES", 100)
    X, y = gapped(3000)
    stream = gc.QDA(random_state=0)
    for rows in np.split(np.arange(3000), 10):
        stream.partial_fit(X[rows], y[rows])
    assert spread_of_means(stream) == pytest.approx(750**-0.5, rel=0.12)


def test_batches_after_unlabeled_rows_keep_their_uncertainty():
    rng, y = np.random.default_rng(1), np.arange(620) % 2
    X = pd.DataFrame({"size": rng.normal(2.0 * y), "note": np.where(y, "big one", "small one")})
    X["note"] = X["note"].sample(frac=1, random_state=0).to_numpy()
    labels = np.where((np.arange(620) < 30) | (np.arange(620) >= 615), y, np.nan)
    model = gc.NaiveBayes(unlabeled="use", text="note", random_state=0)
    whole = spread_of_means(model.fit(X, labels))
    model.fit(X[:615], labels[:615]).partial_fit(X[615:].assign(note="new one"), labels[615:])
    with_all_labels = 310**-0.5
    assert 1.4 * with_all_labels < spread_of_means(model) < 1.5 * whole
    assert "Unlabeled rows were used" in model.summary()
    assert_allclose(model.explain(X).sum("term"), model.predict_joint_log_proba(X))


def test_predictions_do_not_depend_on_the_seed():
    X, y = gapped(200)
    labels = np.where(np.arange(200) < 80, y, np.nan)
    first, second = (gc.LDA(unlabeled="use", random_state=s).fit(X, labels) for s in (0, 1))
    assert_allclose(first.predict_proba(X), second.predict_proba(X))


def test_few_labelled_rows_with_gaps_do_not_start_at_a_singular_covariance():
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    mixing = rng.normal(size=(4, 4)) / 2 + np.eye(4)
    X = rng.normal(size=(150, 4)) @ mixing + 1.5 * rng.normal(size=(3, 4))[y]
    X[rng.random(X.shape) < 0.2] = np.nan
    model = gc.QDA("flat", unlabeled="use").fit(X, np.where(np.arange(150) < 45, y, np.nan))
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(("width", "method"), [(12, "augmented"), (19, "approximate")])
def test_a_large_joint_table_with_gaps(width, method):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = np.array(["a", "b"], dtype=object)[(rng.random((300, width)) < 0.1 + 0.7 * y[:, None]) * 1]
    X[:30, 0] = None
    model = gc.JointBayes().fit(X, y)
    assert model._fit.estimates[1].method == method and model.score(X, y) > 0.95


def test_more_labels_are_drawn_only_where_predictions_need_them():
    def n_completions(distance):
        y = np.arange(200) % 2
        X = np.random.default_rng(0).normal(distance * y[:, None], 1, (200, 2))
        model = gc.LDA(unlabeled="use").fit(X, np.where(np.arange(200) < 10, y, np.nan))
        return len(model._fit.estimates[-1].components)

    assert n_completions(1.0) > 128 >= n_completions(20.0)


def test_too_few_completions_advise_a_long_run(monkeypatch):
    monkeypatch.setattr("genclf.inference.augmentation.run._SPARE_WORK", 1)
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(y[:, None], 1, (200, 2))
    model = gc.QDA(unlabeled="use").fit(X, np.where(np.arange(200) < 10, y, np.nan))
    with pytest.warns(gc.ConvergenceWarning, match=r"missing labels.*HMC\(draws=2000\)"):
        model.predict_proba(X)
