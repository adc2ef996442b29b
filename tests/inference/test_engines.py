"""MAP, SVI and the samplers against the closed forms, and on the families that have none."""

import pickle
import warnings

import numpy as np
import pytest
from scipy.special import softmax

import genclf as gc
from tests.families import FAMILIES, classifier, dataset

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

# The others differ only in their priors' numbers, or in how their cells are read.
SAMPLED = [
    "normal",
    "normal flat shared",
    "full",
    "full shared",
    "log normal",
    "bernoulli",
    "categorical",
    "joint",
    "multinomial",
    "poisson",
]


def gap(family, inference, reference):
    X, y = dataset(family)
    new = dataset(family, per_class=50, seed=1)[0]
    found, expected = (
        classifier(family, each).fit(X, y).predict_proba(new) for each in (inference, reference)
    )
    return np.abs(found - expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_optimiser_finds_the_closed_form_map(family):
    assert gap(family, gc.MAP(optimize=True), "map").max() < 1e-4


# The samplers differ only in their trajectories, so the slower one takes fewer families.
@pytest.mark.parametrize(
    ("family", "inference"),
    [(family, "hmc") for family in SAMPLED]
    + [(family, "nuts") for family in ("normal", "full", "joint", "multinomial", "poisson")],
)
def test_a_sampler_matches_exact(family, inference):
    with warnings.catch_warnings():
        # A few new rows lie far from every class, so the warning about them is right.
        warnings.filterwarnings("ignore", r"In \d of 150 rows, a probability has a Monte Carlo")
        assert gap(family, inference, "exact").mean() < 0.005


@pytest.mark.parametrize("family", SAMPLED)
def test_svi_matches_exact(family):
    assert gap(family, "svi", "exact").mean() < 0.02


def test_auto_samples_only_what_it_must_and_student_t_ignores_outliers(penguins):
    X, y = penguins
    spoiled = X.copy()
    spoiled.loc[[0, 1, 200], "body_mass_g"] = 1e6
    model = gc.GenerativeClassifier(
        [("mass", gc.StudentT(), "body_mass_g"), ("where", gc.Categorical(), "island")],
        random_state=0,
    ).fit(spoiled, y)
    assert [estimate.method for estimate in model._fit.estimates] == ["exact", "hmc", "exact"]
    np.testing.assert_allclose(model.draws()["mass_loc"].mean(0)[:, 0], [3690, 3730, 5070], atol=40)
    assert model.draws()["mass_variance"].mean(0).sqrt().max() < 550
    np.testing.assert_allclose(model.explain(X).sum("term"), model.predict_joint_log_proba(X))
    with pytest.raises(ValueError, match="needs all its rows"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("inference", ["map", "svi", "auto"])
def test_a_mixture_learns_what_one_gaussian_cannot(inference):
    rng = np.random.default_rng(0)
    y, side = rng.integers(2, size=(2, 600))
    X = (rng.normal(size=(600, 2)) + 5 * np.column_stack([side, side ^ y])) * [1, 1000]
    X[rng.random(600) < 0.03, 0] = np.nan
    model = gc.NaiveBayes(gc.GaussianMixture(2), inference=inference, random_state=0).fit(
        X[:120], y[:120]
    )
    assert model.score(X[120:], y[120:]) > 0.93
    assert model.draws()["features_loc"][..., 0].std(0, correction=0).max() < 0.5  # no switching


def test_missing_cells_in_a_covariance_under_em_and_nuts():
    rng = np.random.default_rng(0)
    y = np.arange(2).repeat(150)
    X = rng.multivariate_normal([0, 0, 0], 0.8 + 0.2 * np.eye(3), size=300) + y[:, None]
    gapped = X.copy()
    gapped[X[:, 0] - y > 0.3, 1] = np.nan  # dropping or filling these would bias the mean
    gapped[rng.random(300) < 0.2, 2] = np.nan
    fits = [
        gc.QDA(inference=each, random_state=0).fit(gapped, y) for each in ("mle", "auto", "nuts")
    ]
    for fitted in fits:
        np.testing.assert_allclose(
            fitted.draws()["numeric_loc"].mean(0)[:, 1],
            [X[:150, 1].mean(), X[150:, 1].mean()],
            atol=0.15,
        )
    assert ["augmentation" in fitted.summary() for fitted in fits] == [False, True, False]
    for site in ("numeric_loc", "numeric_covariance"):
        augmented, sampled = (fitted.draws(2000)[site] for fitted in fits[1:])
        np.testing.assert_allclose(augmented.std(0), sampled.std(0), rtol=0.15)
        assert ((augmented.mean(0) - sampled.mean(0)).abs() < 0.35 * sampled.std(0)).all()
    assert np.abs(fits[1].predict_proba(X) - fits[2].predict_proba(X)).mean() < 0.005


def test_em_with_thousands_of_patterns():
    rng = np.random.default_rng(0)
    y, covariance = np.arange(6000) % 2, 0.5 + 0.5 * np.eye(20)
    X = rng.multivariate_normal(np.zeros(20), covariance, size=6000) + y[:, None]
    X[rng.random(X.shape) < 0.3] = np.nan
    assert len(np.unique(np.isnan(X), axis=0)) > 5000
    model = gc.LDA(inference="mle").fit(X, y)
    np.testing.assert_allclose(model.draws()["numeric_covariance"][0], covariance, atol=0.08)
    assert len(pickle.dumps(model)) < X.nbytes / 20  # the rare patterns are not kept
    assert (model._fit.check_training_rows(model._table(X), y) == y).all()
    twice = model.partial_fit(X, y).draws()["numeric_covariance"][0]
    np.testing.assert_allclose(twice, covariance, atol=0.08)


def partly_labelled():
    rng = np.random.default_rng(3)
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 2)) + 3.5 * y[:, None] * [1, 0]
    return X, y, np.where(np.arange(300) < 6, y, np.nan)


@pytest.mark.parametrize("inference", ["map", "auto", "nuts"])
def test_unlabeled_rows_help(inference):
    X, y, partial = partly_labelled()
    model = gc.LDA(inference=inference, unlabeled="use", random_state=0).fit(X, partial)
    alone = gc.LDA().fit(X[:6], y[:6])
    losses = [-fitted.predict_log_proba(X)[np.arange(300), y].mean() for fitted in (model, alone)]
    assert losses[0] < 0.7 * losses[1]
    np.testing.assert_allclose(model.draws()["numeric_loc"].mean(0)[:, 0], [0, 3.5], atol=0.3)
    np.testing.assert_allclose(
        softmax(model.explain(X).sum("term"), axis=1), model.predict_proba(X), atol=1e-9
    )


def test_em_over_labels_reaches_the_pyro_models_mode(penguins):
    X, y = penguins
    y = y.where((np.arange(344) % 5 == 0) & (X["island"] != "Torgersen"))
    em, optimised = (
        gc.NaiveBayes(inference=each, unlabeled="use", random_state=0).fit(X, y)
        for each in ("map", gc.MAP(optimize=True))
    )
    assert "Torgersen" in em.categories_["island"]
    np.testing.assert_allclose(em.predict_proba(X), optimised.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("inference", "message"),
    [
        (gc.NUTS(draws=10, warmup=5, chains=2), "R-hat.*ESS.*Raise"),
        (gc.SVI(max_steps=3), "ELBO"),
        (gc.MAP(True, max_steps=1), "did not converge"),
    ],
)
def test_one_warning_says_what_to_do(inference, message):
    with pytest.warns(gc.ConvergenceWarning, match=message) as caught:
        classifier("full", inference).fit(*dataset("full"))
    assert len(caught) == 1


def test_a_mixture_converges_on_the_penguins(penguins):
    X, y = penguins[0].iloc[:, 1:5], penguins[1]
    assert gc.NaiveBayes(gc.GaussianMixture(), random_state=0).fit(X, y).score(X, y) > 0.97
