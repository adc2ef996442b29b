import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse, stats
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import genclf as gc
from genclf.plot.inputs import Shown
from genclf.plot.planes import MASSES, plane_of

BILL = ["bill_length_mm", "bill_depth_mm"]
NAMED = {"_hidden": gc.NaiveBayes(), "$x^$": gc.LDA(), "<script>": gc.QDA()}
PLOTS = {
    "decision_regions": lambda X, y: (gc.QDA(), X, y),
    "map_vs_bayes": lambda X, y: (gc.LDA(), X, y),
    "class_densities": lambda X, y: (gc.NaiveBayes(), X, y, [0, 1]),
    "calibration": lambda X, y: (NAMED, X, y),
    "confusion_matrix": lambda X, y: (gc.LDA(), X, y),
    "comparison": lambda X, y: (gc.compare(NAMED, X, y, cv=2),),
    "learning_curve": lambda X, y: (gc.learning_curve(NAMED, X, y, [50, 100], 2),),
    "evidence": lambda X, y: (gc.NaiveBayes().fit(X, y), X, 3),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots_draw_on_the_given_axes_with_literal_names(name, odd_penguins):
    ax = Figure().add_subplot()
    assert getattr(gc.plot, name)(*PLOTS[name](*odd_penguins), ax=ax) is ax
    ax.figure.draw_without_rendering()  # as mathtext, $x^$ is a syntax error
    assert set(NAMED) <= {text.get_text() for text in ax.figure.findobj(Text)}
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame, torch.tensor])
def test_other_containers_and_many_classes(container):
    X, y = make_blobs(400, 3, centers=40, random_state=0)
    X[::9, 0] = np.nan
    model = gc.NaiveBayes().fit(X := container(X), y)
    assert len(gc.plot.decision_regions(model, X, y).texts) > 20
    keys = gc.plot.class_densities(model, X, y, [0]).get_legend().texts
    assert keys[-1].get_text() == "8 of 40 classes"
    assert gc.plot.confusion_matrix(model, X, y).images[0].get_array().shape == (30, 31)


def grid_of(plane):
    return np.stack(np.meshgrid(plane.x, plane.y), axis=-1).reshape(-1, 2)


def test_marginal_regions_and_contours_are_the_gaussians(penguins):
    X, y = penguins[0].dropna(), penguins[1][penguins[0].notna().all(axis=1)]
    plane = plane_of(Shown.of(gc.QDA(inference="mle"), X, y), np.array([1, 2]), "auto")
    expected = gc.QDA(inference="mle").fit(X[BILL], y).predict_proba(grid_of(plane))
    np.testing.assert_allclose(plane.proba.reshape(-1, 3), expected, atol=0.005)
    for levels, (_, rows) in zip(plane.levels, X[BILL].groupby(y), strict=True):
        peak = stats.multivariate_normal(cov=rows.cov(ddof=0)).pdf([0, 0])
        np.testing.assert_allclose(1 - np.exp(levels) / peak, MASSES, atol=0.015)


def test_a_discriminative_model_is_refitted_on_the_pair(penguins):
    X, y = penguins
    model = gc.LogisticRegression(categorical=["year"]).fit(X, y)
    plane = plane_of(Shown.of(model, X, y), np.array([1, 2]), "auto")
    rows = X[BILL].dropna()
    expected = gc.LogisticRegression().fit(rows, y[rows.index]).predict_proba(grid_of(plane))
    np.testing.assert_allclose(plane.proba.reshape(-1, 3), expected, atol=1e-8)
    assert model.n_features_in_ == X.shape[1]
    assert "typical" in gc.plot.decision_regions(model, X).get_title()


def test_a_pipeline_that_needs_its_columns_gets_typical_values(penguins):
    columns = make_column_transformer((SimpleImputer(), [*BILL, "year"]))
    ax = gc.plot.decision_regions(make_pipeline(columns, SVC()), *penguins)
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(BILL)
    assert "typical" in ax.get_title()


def test_wide_sparse_counts_are_refitted():
    y = np.arange(60) % 2
    X = sparse.csr_array((np.arange(60) % 5 + 1, (np.arange(60), y)), shape=(60, 30_000))
    assert "refitted" in gc.plot.decision_regions(gc.NaiveBayes(), X, y).get_title()


@pytest.mark.parametrize("others", ["marginalise", "typical"])
def test_grids_stay_in_the_support_of_counts_and_positive_numbers(others):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame(
        {"n": rng.poisson(1 + y), "size": rng.lognormal(y), "note": np.array(["a cat", "dog"])[y]}
    )
    blocks = [(gc.Poisson(), "n"), (gc.LogNormal(), "size"), (gc.Text(), "note")]
    model = gc.GenerativeClassifier([(name, family, [name]) for family, name in blocks])
    ax = gc.plot.decision_regions(model, X, y, others=others)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("n (jittered)", "size")


def test_densities_are_those_of_the_fit(penguins):
    X, y = penguins
    _, panels = pyplot.subplots(1, 2)
    model = gc.NaiveBayes(inference="mle")
    assert gc.plot.class_densities(model, X, y, [BILL[0], "island"], ax=panels) is panels
    for line, (_, cells) in zip(panels[0].lines, X[BILL[0]].groupby(y), strict=True):
        expected = stats.norm(cells.mean(), cells.std(ddof=0)).pdf(line.get_xdata())
        np.testing.assert_allclose(line.get_ydata(), expected)
    shares = pd.crosstab(y, X["island"], normalize="index").to_numpy()
    np.testing.assert_allclose([line.get_ydata() for line in panels[1].lines], shares, atol=1e-12)
    np.testing.assert_allclose([bar.get_height() for bar in panels[1].patches], shares.ravel())


def test_a_class_of_one_row_does_not_flatten_the_densities(penguins):
    X, y = penguins
    ax = gc.plot.class_densities(gc.NaiveBayes(), X, y.mask(y.index == 0, "King"), [BILL[0]])
    assert ax.get_ylim()[1] < 2 * max(line.get_ydata().max() for line in ax.lines)


def test_the_posterior_panel_is_wider_than_map(penguins):
    few = penguins[0][BILL].groupby(penguins[1]).head(6)
    _, panels = pyplot.subplots(1, 2)
    gc.plot.map_vs_bayes(gc.LDA(), few, penguins[1][few.index], ax=panels)
    by_map, by_bayes = (panel.images[0].get_array()[..., 3].mean() for panel in panels)
    assert by_bayes < by_map


def test_confusion_of_a_fitted_model_is_on_the_given_rows(penguins):
    X, y = penguins
    model = gc.NaiveBayes().fit(X, y)
    for rows in (y.index, y.index[y == "Chinstrap"]):
        ax = gc.plot.confusion_matrix(model, X.loc[rows], y[rows])
        counts = metrics.confusion_matrix(
            y[rows], model.predict(X.loc[rows]), labels=model.classes_
        )
        assert [int(text.get_text()) for text in ax.texts] == counts.ravel().tolist()


def test_a_true_model_lies_on_the_diagonal():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    line = gc.plot.calibration(gc.LDA(), rng.normal(2.0 * y)[:, None], y).lines[0]
    assert len(line.get_xdata()) == 5
    np.testing.assert_allclose(line.get_ydata(), line.get_xdata(), atol=0.03)


def test_evidence_sums_to_the_log_odds():
    X, y = make_blobs(90, 40, cluster_std=20, random_state=0)
    model = gc.NaiveBayes().fit(X, y)
    bars = gc.plot.evidence(model, X, row=5, classes=(2, 0)).patches
    log_proba = model.predict_log_proba(X)[5]
    assert sum(bar.get_width() for bar in bars) == pytest.approx(log_proba[2] - log_proba[0])


def test_failures_are_shown_and_not_averaged_away(penguins):
    ax = gc.plot.comparison(gc.compare([gc.NaiveBayes(), SVC()], *penguins))
    assert [text.get_text() for text in ax.texts] == ["failed"]
    curve = pd.DataFrame({"model": "a", "size": [5, 5, 9, 9], "error": [np.nan, 0, 0.2, 0.4]})
    np.testing.assert_allclose(gc.plot.learning_curve(curve).lines[0].get_ydata(), [np.nan, 0.3])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m, X, y: gc.plot.decision_regions(m, X, y, ["island", "year"]), "'island'"),
        (lambda m, X, y: gc.plot.decision_regions(m, X, y, ["yaer", 1]), "Did you mean 'year'"),
        (lambda m, X, y: gc.plot.decision_regions(m, X, y, [1]), "two different"),
        (lambda m, X, y: gc.plot.decision_regions(m, X[BILL], y), "columns of the fit"),
        (lambda m, X, y: gc.plot.decision_regions(m, X, y + "s"), "'Adelies'"),
        (lambda m, X, y: gc.plot.decision_regions(gc.LDA(), X[["sex"]], y), "two numeric"),
        (lambda m, X, y: gc.plot.class_densities(SVC(), X, y), "generative"),
        (lambda m, X, y: gc.plot.map_vs_bayes(SVC(), X, y), "generative"),
        (lambda m, X, y: gc.plot.calibration(SVC(), X, y), "could not convert"),
        (lambda m, X, y: gc.plot.evidence(m, X, row=344), "344 rows"),
        (lambda m, X, y: gc.plot.evidence(m, X, classes=("Adelie", "King")), "King"),
        (lambda m, X, y: gc.plot.comparison(X), "genclf.compare"),
        (lambda m, X, y: gc.plot.plate_diagram(SVC()), "no Pyro model"),
    ],
)
def test_bad_input(draw, message, penguins):
    with pytest.raises(ValueError, match=message):
        draw(gc.LDA().fit(*penguins), *penguins)
