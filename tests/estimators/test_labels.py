"""Unlabeled rows, and the type in which labels come back."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyro
import pyro.distributions as dist
import pytest
import torch
from matplotlib.figure import Figure

import genclf as gc

TRUTH = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 2)) + 3.0 * TRUTH[:, None]
HIDDEN = np.arange(90) % 5 == 0
MARKED = np.where(HIDDEN, -1, TRUTH)
NULLED = [None if hidden else int(label) for hidden, label in zip(HIDDEN, TRUTH, strict=True)]


def semi():
    return gc.LDA(unlabeled="use", inference="map", random_state=0)


def three_means(x, y=None):
    loc = pyro.sample("loc", dist.Normal(0.0, 10.0).expand([3, 2]).to_event(2))
    with pyro.plate("rows", len(x)):
        label = pyro.sample("y", dist.Categorical(torch.ones(3)), obs=y)
        pyro.sample("x", dist.Normal(loc[label], 1.0).to_event(1), obs=x)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (MARKED, np.arange(3)),
        (MARKED.astype(np.int8), np.arange(3, dtype=np.int8)),
        (MARKED.astype(float), np.arange(3.0)),
        (MARKED.tolist(), np.arange(3)),
        (pl.Series(MARKED), np.arange(3)),
        (pd.Categorical(MARKED), np.arange(3)),
        (np.array(["a", "b", "c", -1], dtype=object)[MARKED], np.array([*"abc"], dtype=object)),
        (NULLED, np.arange(3)),
        ([np.nan if label is None else label for label in NULLED], np.arange(3)),
        ([label if label is None else np.int64(label) for label in NULLED], np.arange(3)),
        (np.array(NULLED, dtype=object), np.arange(3)),
        (pd.Series(NULLED, dtype="Int64"), np.arange(3)),
        (pl.Series(NULLED), np.arange(3)),
        (pa.chunked_array([NULLED]), np.arange(3)),
    ],
)
def test_every_spelling_of_unlabeled_gives_one_fit(y, classes):
    model, expected = semi().fit(X, y), semi().fit(X, np.where(HIDDEN, np.nan, TRUTH))
    np.testing.assert_array_equal(model.classes_, classes, strict=True)
    assert model.predict(X).dtype == classes.dtype
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_where_minus_one_is_a_class():
    assert gc.LDA().fit(X, MARKED).classes_.tolist() == [-1, 0, 1, 2]
    assert semi().fit(X, np.where(TRUTH, 1, -1)).classes_.tolist() == [-1, 1]
    assert semi().fit(X, [None, *(TRUTH[1:] - 1)]).classes_.tolist() == [-1, 0, 1]


def test_a_hand_written_model_reads_the_mark():
    model = gc.PyroClassifier(three_means, inference="map", unlabeled="use", random_state=0)
    proba = model.fit(X, MARKED).predict_proba(X)
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(proba, model.fit(X, NULLED).predict_proba(X))


def test_batches_refuse_marked_rows_as_they_do_null_ones():
    with pytest.raises(ValueError, match="null or -1"):
        semi().fit_batches([(X[:2], MARKED[:2]), (X[2:5], MARKED[2:5])])
    with pytest.raises(ValueError, match="null or -1"):
        semi().partial_fit(X, TRUTH).partial_fit(X[:1], [-1])


def test_analyses_read_the_mark():
    model = semi().fit(X, MARKED)
    np.testing.assert_allclose(gc.loo(model, X, MARKED).proba, gc.loo(model, X, NULLED).proba)
    assert model.to_arviz(X, MARKED).observed_data["y"].size == 72
    models = {"semi": semi(), "plain": gc.LDA()}
    for analyse in (gc.compare, lambda *given: gc.learning_curve(*given, [9, 30], 2)):
        marked, nulled = (analyse(models, X, y)["log_loss"] for y in (MARKED, NULLED))
        assert marked.notna().all() and marked.equals(nulled)


def test_a_fold_without_null_labels_keeps_minus_one_as_a_class():
    y = [None, *(TRUTH[1:] - 1)]
    split = [(np.arange(30, 90), np.arange(30))]
    assert gc.compare({"semi": semi()}, X, y, cv=split)["error"].item() < 0.15


def test_plots_read_the_mark():
    model = semi().fit(X, MARKED)
    ax = gc.plot.confusion_matrix(model, X, MARKED, ax=Figure().add_subplot())
    assert sum(int(text.get_text()) for text in ax.texts) == 72
    ax = gc.plot.decision_regions(model, X, MARKED, ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()][:3] == ["0", "1", "2"]


def test_score_leaves_out_the_unlabeled_rows():
    model = semi().fit(X, MARKED)
    right = np.mean(model.predict(X[~HIDDEN]) == TRUTH[~HIDDEN])
    assert model.score(X, MARKED) == model.score(X, NULLED) == pytest.approx(right)
    with pytest.raises(ValueError, match="Convert them to one type"):
        model.score(X, TRUTH.astype(str))
