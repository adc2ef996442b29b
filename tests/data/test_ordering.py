"""An ordered categorical keeps its order."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

import genclf as gc
from genclf.cli import main

SCALE = ["small", "medium", "large", "huge", "vast"]
SEEN = ("small", "medium", "large", "vast")
rng = np.random.default_rng(0)
y = np.arange(120) // 40
CELLS = np.array(SEEN)[y + rng.integers(2, size=120)]
X = pd.DataFrame({"size": pd.Categorical(CELLS, SCALE, ordered=True), "a": rng.normal(3.0 * y)})
ARROW = pa.Table.from_pandas(X)
TABLES = {
    "pandas": X,
    "polars": pl.DataFrame({"size": pl.Series(CELLS, dtype=pl.Enum(SCALE)), "a": X["a"]}),
    "arrow": ARROW,
    "pandas on arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
}


def axes():
    return Figure().add_subplot()


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model", [gc.NaiveBayes, gc.JointBayes, gc.LogisticRegression])
def test_the_order_is_kept_and_changes_no_prediction(model, table, tmp_path):
    fitted, plain = model().fit(TABLES[table], y, 1.0 + y), X.assign(size=CELLS)
    fitted.save(tmp_path / "model")
    expected = model().fit(plain, y, 1.0 + y).predict_proba(plain)
    for each in (fitted, gc.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert each.categories_["size"] == SEEN
        np.testing.assert_allclose(each.predict_proba(plain), expected, atol=1e-6)
        np.testing.assert_allclose(each.predict_proba(TABLES[table]), expected, atol=1e-6)


def test_an_unordered_categorical_is_sorted():
    for table in (
        X.assign(size=X["size"].cat.as_unordered()),
        TABLES["polars"].cast({"size": pl.Categorical}),
    ):
        assert gc.NaiveBayes().fit(table, y).categories_["size"] == tuple(sorted(SEEN))


def test_names_on_axes_follow_the_order():
    model = gc.NaiveBayes(random_state=0).fit(X, y)
    site = model.to_arviz(X, y).posterior["categorical_probs_size"]
    assert tuple(site[site.dims[-1]].values) == SEEN
    assert site.mean(["chain", "draw"]).values[2, 2:].sum() > 0.8
    assert tuple(sorted(SEEN, key=model.summary().index)) == SEEN
    assert gc.LogisticRegression().fit(X, y).terms_[1:].tolist() == [f"size={s}" for s in SEEN]
    ax = gc.plot.class_densities(model, X, y, ["size"], ax=axes())
    assert tuple(texts(ax.get_xticklabels())) == SEEN


def test_bins_keep_their_order():
    binned = pd.DataFrame({"a": pd.cut(4 * X["a"], [-20, 2, 11, 50])})
    model, names = gc.NaiveBayes().fit(binned, y), ["(-20, 2]", "(2, 11]", "(11, 50]"]
    assert list(model.categories_["a"]) == names
    assert texts(gc.plot.class_densities(model, binned, y, ax=axes()).get_xticklabels()) == names


@pytest.mark.parametrize("table", ["pandas", "polars", "arrow"])
def test_samples_are_ordered(table):
    rows, labels = gc.NaiveBayes(random_state=0).fit(TABLES[table], y).sample(300)
    size = (rows if table == "pandas" else rows.to_pandas())["size"]
    assert size.cat.ordered and list(size.cat.categories) == SCALE
    assert (size[labels == 2] >= "large").mean() > 0.8


@pytest.mark.parametrize("model", [gc.NaiveBayes, gc.JointBayes])
@pytest.mark.parametrize("lists_unused", [True, False])
def test_batches_that_each_lack_levels(model, lists_unused, tmp_path):
    batches = [(X[y == label], y[y == label]) for label in (2, 0, 1)]
    if not lists_unused:
        batches = [(b.assign(size=b["size"].cat.remove_unused_categories()), t) for b, t in batches]
    model().fit(*batches[0]).save(tmp_path / "model")
    resumed = gc.load(tmp_path / "model").partial_fit(*batches[1]).partial_fit(*batches[2])
    for fitted in (resumed, model().fit_batches(batches)):
        assert fitted.categories_["size"] == SEEN
        np.testing.assert_allclose(fitted.predict_proba(X), model().fit(X, y).predict_proba(X))


def test_dask_partitions_that_each_lack_levels():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=3)
    assert gc.NaiveBayes().fit(lazy, y).categories_["size"] == SEEN


def test_ordered_labels_are_sorted_for_metrics_and_ordered_on_plots():
    order = ["low", "middle", "high"]
    labels, rows = pd.Series(pd.Categorical.from_codes(y, order, True)), X.assign(b=X["a"] ** 2)
    model = gc.NaiveBayes().fit(rows, labels)
    assert model.classes_.tolist() == sorted(order)
    assert log_loss(labels, model.predict_proba(rows)) < 0.5
    for each in (model, gc.NaiveBayes()):
        ax = gc.plot.confusion_matrix(each, rows, labels, ax=axes())
        assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels()) == order
        shares = ax.images[0].get_array()
        assert shares.diagonal().min() > 0.7 and shares[0, 2] == 0
    for draw, columns in ((gc.plot.decision_regions, ["a", "b"]), (gc.plot.class_densities, ["a"])):
        ax = draw(model, rows, labels, columns, ax=axes())
        assert texts(ax.get_legend().get_texts())[:3] == order


@pytest.mark.parametrize("model", ["nb", "logistic"])
def test_the_command_line_keeps_a_parquet_files_order(model, tmp_path):
    file, out = str(tmp_path / "rows.parquet"), str(tmp_path / "model")
    labels = pd.Categorical.from_codes(y, ["low", "middle", "high"], ordered=True)
    X.assign(label=labels).to_parquet(file, row_group_size=50)
    assert main(["fit", file, "--target", "label", "--model", model, "--out", out]) == 0
    assert gc.load(out).categories_["size"] == SEEN
    assert main(["predict", out, file]) == 0
