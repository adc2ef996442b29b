"""No file or pickle holds a training row, and batches can follow any fit all the same."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genclf as gc
from experiments.likelihoods import correlated
from genclf.inference.forgetting import BETWEEN_BATCHES
from genclf.interop.model_file.format_1 import recovered_summary
from tests.families import FAMILIES, classifier, dataset


def gapped(n_rows, width, share, n_classes=3, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1)) + y[:, None] * 0.7
    return np.where(rng.random(X.shape) < share, np.nan, X), y


def cells_found(model, X, tmp_path):
    """As they are, or to within rounding."""
    pickled = pickle.dumps(model)
    model.save(tmp_path / "model")
    return cells_in(pickled, X) + cells_in((tmp_path / "model").read_bytes(), X)


def cells_in(content, X):
    return sum(cell.tobytes()[1:] in content for cell in X[~np.isnan(X)])


def streamed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize(
    "model",
    [
        gc.QDA(),
        gc.LDA(inference="map"),
        gc.QDA(inference="mle"),
        gc.LDA(inference=gc.SVI(draws=20, max_steps=10)),
        gc.NaiveBayes(gc.PyroLikelihood(correlated), inference="map"),
    ],
    ids=["qda", "lda map", "mle", "svi", "own"],
)
@pytest.mark.filterwarnings("ignore::genclf.ConvergenceWarning")
def test_fit_and_the_batches_after_it(model, tmp_path):
    X, y = gapped(150, 4, 0.15)
    assert not cells_found(model.fit(X[:100], y[:100]), X, tmp_path)
    assert not cells_found(model.partial_fit(X[100:], y[100:]), X, tmp_path)


@pytest.mark.parametrize("last", ["whole", "incomplete"])
def test_a_last_batch_of_one_row(last, tmp_path):
    X, y = gapped(90, 5, 0.2)
    X[-1] = np.append(np.sqrt([2, 3, 5, 7]), np.e if last == "whole" else np.nan)
    model = gc.QDA().fit(X[:-1], y[:-1]).partial_fit(X[-1:], y[-1:])
    model.predict(X)
    assert not cells_found(model, X, tmp_path)


def test_a_class_with_one_whole_row_or_one_incomplete_row(tmp_path):
    X, y = gapped(90, 3, 0)
    X[3::3, 0] = X[1, 1] = np.nan
    X[0, 0], X[3, 0], X[3, 1], X[6, 0], X[6, 2] = 0.123, 0.456, np.nan, 0.987, np.nan
    assert not cells_found(gc.QDA().fit(X, y), X, tmp_path)


def test_unlabeled_rows_and_a_stream_without_an_estimate(tmp_path):
    X, y = gapped(120, 4, 0.1)
    model = gc.LDA(unlabeled="use").fit(X, np.where(np.arange(120) < 119, y, np.nan))
    assert not cells_found(model, X, tmp_path)
    X, y = gapped(15, 8, 0.1)
    assert not cells_found(gc.QDA(inference="mle").partial_fit(X, y), X, tmp_path)


def test_saving_a_format_1_file_again_drops_its_rows(tmp_path):
    folder = Path(__file__).parents[1] / "interop" / "fixtures" / "v1"
    X, _ = gapped(120, 5, 0.1)
    assert cells_in((folder / "incomplete_rows.safetensors").read_bytes(), X) > 100
    model = gc.load(folder / "incomplete_rows.safetensors")
    before = model.predict_proba(X)
    assert not cells_found(model, X, tmp_path)
    assert_allclose(gc.load(tmp_path / "model").predict_proba(X), before, rtol=1e-12)


@pytest.mark.parametrize("inference", ["auto", "map"])
@pytest.mark.parametrize("kind", [gc.LDA, gc.QDA])
@pytest.mark.parametrize("first", [60, 900])
def test_batches_after_a_load_are_near_one_fit(kind, inference, first, tmp_path):
    X, y = gapped(1800, 12, 0.1)
    kind(inference=inference).fit(X[:first], y[:first]).save(tmp_path / "model")
    stream = streamed(gc.load(tmp_path / "model"), X[first:], y[first:], 70)
    whole = kind(inference=inference).fit(X, y)
    assert np.abs(stream.predict_proba(X) - whole.predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize("kind", [gc.LDA, gc.QDA])
@pytest.mark.parametrize("n_seen", [0, 3])
def test_a_column_that_starts_late_is_not_invented(kind, n_seen):
    X, y = gapped(1500, 4, 0.05)
    X[:, 3] = 1e6 + 50 * X[:, 3]
    X[n_seen:1000, 3] = np.nan
    stream = kind().fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    assert np.abs(stream.predict_proba(X) - kind().fit(X, y).predict_proba(X)).mean() < 0.005


def test_a_long_stream_holds_a_bounded_number_of_rows():
    X, y = gapped(30_000, 25, 0.1)
    stream = gc.LDA(inference="map")
    for rows in np.split(np.arange(30_000), 30):
        assert stream.partial_fit(X[rows], y[rows])._learned.summary.row_cells <= BETWEEN_BATCHES
    whole = gc.LDA(inference="map").fit(X, y)
    assert np.abs(stream.predict_proba(X) - whole.predict_proba(X)).mean() < 0.005


def test_partitions_fill_in_their_own_rows(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("genclf.inference.forgetting.Forgetter.bounded.__defaults__", (1000,))
    X, y = gapped(6000, 8, 0.15)
    lazy = dd.from_pandas(pd.DataFrame(X).rename(columns=str).assign(y=y), npartitions=3)
    model, whole = gc.LDA(random_state=0).fit(lazy.drop(columns="y"), lazy["y"]), gc.LDA().fit(X, y)
    assert np.abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 0.005
    ours, theirs = (each.draws()["numeric_loc"].std(0).mean() for each in (model, whole))
    assert float(ours / theirs) == pytest.approx(1, abs=0.04)


def test_a_format_1_file_that_dropped_its_summary_takes_batches():
    folder = Path(__file__).parents[1] / "interop" / "fixtures" / "v1"
    X, y = gapped(3000, 12, 0.1)
    more_X, more_y = gapped(500, 12, 0.1, seed=1)
    model = gc.load(folder / "many_incomplete_rows.safetensors").partial_fit(more_X, more_y)
    whole = gc.QDA().fit(np.vstack([X, more_X]), np.append(y, more_y))
    assert np.abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize("inference", ["map", "mle"])
@pytest.mark.parametrize("family", [name for name in FAMILIES if "rare" not in name])
def test_a_summary_is_recovered_from_any_conjugate_posterior(family, inference):
    X, y = dataset(family, per_class=30)
    labels = np.where(np.arange(len(y)) % 7 > 0, y, np.nan)
    learned = classifier(family, inference, unlabeled="use").fit(X, labels)._learned
    recovered = recovered_summary(learned.fit, learned.declarations)
    assert_allclose(recovered.class_weights, learned.summary.class_weights, rtol=1e-5)
    block = learned.fit.model.blocks[1]
    ours, theirs = (
        block.program.update(block.likelihood.as_bound(each.statistics[0])).mode()
        for each in (recovered, learned.summary)
    )
    for site in theirs:
        assert_allclose(ours[site], theirs[site], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.LDA])
def test_two_versions_of_the_sums_do_not_differ_by_a_row(kind):
    X, y = gapped(60, 5, 0, n_classes=2)
    X[-1] -= X[-1].mean() - 0.35  # between the classes, so that its label varies
    model = kind(unlabeled="use").fit(X, np.append(y[:-1], np.nan))
    versions = model._learned.summary.variants.drawn[1]
    sums = np.array([each.count[0] * each.mean[0] for each in versions])
    assert len({float(np.ravel(each.count)[0]) for each in versions}) == 2
    assert np.abs(sums[:, None] - sums - X[-1]).max(axis=2).min() > 0.1


def test_pickling_leaves_a_stream_as_it_was():
    X, y = gapped(200, 4, 0.2)
    stream = gc.QDA().partial_fit(X[:40], y[:40])
    pickle.dumps(stream)
    expected = gc.QDA().fit(X, y).predict_proba(X)
    assert_allclose(stream.partial_fit(X[40:], y[40:]).predict_proba(X), expected, atol=1e-7)
