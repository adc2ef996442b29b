import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import genclf as gc


def test_costs_move_the_threshold(penguins):
    X, y = penguins
    X, y = X[["bill_length_mm"]], y == "Gentoo"
    model = gc.NaiveBayes().fit(X, y)
    expected = model.predict_proba(X)[:, 1] > 1 / 5
    assert (model.predict(X, costs=[[0, 1], [4, 0]]) == expected).all()
    labelled = pd.DataFrame([[0, 4], [1, 0]], index=[True, False], columns=[True, False])
    assert (model.predict(X, costs=labelled) == expected).all()


def test_with_label_prior_equals_a_refit_and_leaves_the_original(penguins):
    X, y = penguins
    prior, model = {"Adelie": 0.1, "Chinstrap": 0.8, "Gentoo": 0.1}, gc.QDA().fit(X, y)
    before = model.predict_proba(X)
    changed = model.with_label_prior(prior)
    np.testing.assert_allclose(
        changed.predict_proba(X), gc.QDA(label_prior=prior).fit(X, y).predict_proba(X)
    )
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.label_prior == 2


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_samples_have_the_training_tables_form(penguins, convert):
    X, y = penguins
    X = convert(X.assign(tall=X["flipper_length_mm"] > 200, fixed=3.5, continent="Antarctica"))
    model = gc.QDA(random_state=0).fit(X, y)
    new, labels = model.sample(500, label="Gentoo")
    assert type(new) is type(X) and list(new.columns) == list(X.columns)
    assert (
        set(labels) == {"Gentoo"}
        and set(new["fixed"]) == {3.5}
        and set(new["continent"]) == {"Antarctica"}
    )
    assert new["body_mass_g"].mean() == pytest.approx(5076, abs=80)
    assert model.score(new, labels) > 0.98


def test_sparse_samples_stay_sparse():
    X = sparse.random_array((60, 500), density=0.05, rng=0).ceil()
    new, _ = gc.NaiveBayes(random_state=0).fit(X, [0, 1] * 30).sample(200)
    assert sparse.issparse(new) and new.shape == (200, 500)
    assert new.sum() / 200 == pytest.approx(25, abs=2)


@pytest.mark.parametrize("family", [gc.Normal, gc.MultivariateNormal])
def test_ninety_percent_intervals_cover_the_truth(family):
    rng, covered, prior = np.random.default_rng(0), [], gc.GaussianPrior(0.0, 1.0, 6.0, 4.0)
    for seed in range(400):
        shares = rng.dirichlet([2, 2])
        if family is gc.Normal:
            covariances = [np.diag(4 / rng.chisquare(6, size=2)) for _ in range(2)]
        else:
            covariances = stats.invwishart(6, 4 * np.eye(2)).rvs(2, random_state=rng)
        truth = [
            stats.multivariate_normal(rng.multivariate_normal([0, 0], c), c) for c in covariances
        ]
        y = rng.choice(2, size=30, p=shares)
        if len(set(y)) == 2:
            X = np.array([truth[label].rvs(random_state=rng) for label in y])
            new = rng.normal(size=(20, 2))
            joint = np.column_stack(
                [share * each.pdf(new) for share, each in zip(shares, truth, strict=True)]
            )
            low, high = (
                gc.NaiveBayes(family(prior), random_state=seed)
                .fit(X, y)
                .predict_interval(new, draws=400)[:, 0]
                .T
            )
            true = joint[:, 0] / joint.sum(axis=1)
            covered.append((low <= true) & (true <= high))
    assert 0.88 <= np.mean(covered) <= 0.92


def test_a_point_fit_has_one_draw_and_no_interval(penguins):
    model = gc.NaiveBayes(inference="map").fit(*penguins)
    assert {len(values) for values in model.draws(50).values()} == {1}
    with pytest.raises(ValueError, match="one point"):
        model.predict_interval(penguins[0])


def test_summary_names_things_and_escapes_them(penguins):
    X, y = penguins
    model = gc.QDA().fit(X.rename(columns={"year": "<script>"}).assign(flat=1), y)
    summary = model.summary()
    assert "approximate" in summary and "never varied: flat" in summary
    assert summary.parameters.loc["numeric_loc[Gentoo, body_mass_g]", "mean"] == pytest.approx(
        5076, abs=10
    )
    assert "<script>" not in model._repr_mimebundle_()["text/html"]
    assert "approximate" not in gc.NaiveBayes().fit(X, y).summary()


def test_text_beside_other_columns_names_its_words():
    X = pd.DataFrame(
        {
            "note": ["win money now", "Money! money!", "see you soon", None, "soon, size"],
            "size": [1.0, 2, 1, 2, 3],
        }
    )
    model = gc.NaiveBayes(text=["note"]).fit(X, ["spam", "spam", "ham", "ham", "ham"])
    evidence = model.explain(pd.DataFrame({"note": ["free money", None], "size": [1.0, 1.0]}))
    assert list(evidence["term"]) == ["label prior", "size", "money", "text (absent)"]
    assert evidence.sel(term="money")[0].idxmax("class") == "spam"
    assert not evidence[1, 2:].any()
    assert {"numeric: size", "text: size"} < set(model.explain(X)["term"].to_numpy())


def test_text_is_no_worse_than_multinomial_nb(shared):
    table = pd.read_csv(shared / "data" / "sms_spam.csv")
    y, cv = table["label"] == "spam", StratifiedKFold(5, shuffle=True, random_state=0)
    ours = cross_val_predict(
        gc.NaiveBayes(gc.Text()), table[["text"]], y, cv=cv, method="predict_proba"
    )
    peer = make_pipeline(CountVectorizer(), MultinomialNB())
    theirs = cross_val_predict(peer, table["text"], y, cv=cv, method="predict_proba")
    assert log_loss(y, ours) <= log_loss(y, theirs)
    assert np.mean(ours.argmax(axis=1) != y) <= np.mean(theirs.argmax(axis=1) != y)
