"""What must not change the answer: units, offsets, order, batches, weights, names, containers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import genclf as gc

models = pytest.mark.parametrize("model", [gc.NaiveBayes, gc.LDA, gc.QDA])


@st.composite
def tasks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    sizes = draw(st.lists(st.integers(1, 25), min_size=2, max_size=4))
    width = draw(st.integers(1, 8))
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    X = rng.normal(size=(len(y), width)) + rng.normal(size=(len(sizes), width))[y]
    return X, y, rng.normal(size=(10, width)), rng


def assert_same(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@models
@given(task=tasks(), inference=st.sampled_from(["auto", "map"]))
def test_units_and_offsets(model, task, inference):
    X, y, new, rng = task
    expected = model(inference=inference).fit(X, y).predict_proba(new)
    unit = 10.0 ** rng.integers(-30, 30, size=X.shape[1]) * rng.choice([-1, 1], size=X.shape[1])
    offset = 10.0 ** rng.integers(0, 7, size=X.shape[1])
    moved = model(inference=inference).fit((X + offset) * unit, y)
    assert_same(moved.predict_proba((new + offset) * unit), expected, 1e-6)


@models
@given(task=tasks())
def test_row_order_and_batches(model, task):
    X, y, new, rng = task
    streamed, order = model(), rng.permutation(len(y))
    batches = np.split(order, np.unique(rng.integers(1, len(y), size=4)))
    for batch in batches:
        streamed.partial_fit(X[batch], y[batch])
    expected = model().fit(X, y).predict_proba(new)
    assert_same(streamed.predict_proba(new), expected)
    assert_same(model().fit_batches((X[b], y[b]) for b in batches).predict_proba(new), expected)


@models
@given(task=tasks())
def test_weights_are_repeats(model, task):
    X, y, new, rng = task
    weights = rng.integers(1, 5, size=len(y))
    expected = model().fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(new)
    assert_same(model().fit(X, y, sample_weight=weights).predict_proba(new), expected)


@models
@given(
    task=tasks(),
    names=st.lists(st.text("abcXYZ =<", min_size=1), min_size=4, max_size=4, unique=True),
)
def test_renamed_labels(model, task, names):
    X, y, new, _ = task
    plain, renamed = model().fit(X, y), model().fit(X, np.array(names)[y])
    order = [list(renamed.classes_).index(names[label]) for label in plain.classes_]
    assert_same(renamed.predict_proba(new)[:, order], plain.predict_proba(new))


LABELS = [
    np.array([True, False]),
    np.array([2**62, -7]),
    np.array([2**64 - 1, 3], dtype=np.uint64),
    np.array([0.5, 1.5], dtype=np.float32),
    np.array([b"b", b"a"]),
    np.array(["2020-01-02", "2020-01-01"], dtype="datetime64[ns]"),
    pd.Series(["b", "a"], dtype="category"),
    pd.Series([5, 3], dtype="Int64"),
    pd.Series([("b", 1), ("a", 2)]),
    pd.Series([1, "a"]),
    pl.Series(["b", "a"], dtype=pl.Categorical),
    pl.Series([True, False]),
    torch.tensor([9, 4]),
]


@pytest.mark.parametrize(
    "labels", LABELS, ids=lambda labels: f"{type(labels).__name__}-{labels.dtype}"
)
def test_labels_come_back_as_they_went_in(labels):
    which = [0, 0, 0, 1, 1, 1]
    y = labels.iloc[which] if isinstance(labels, pd.Series) else labels[which]
    X = np.array([[0.0], [1], [2], [10], [11], [12]])
    model, expected = gc.NaiveBayes().fit(X, y), np.asarray(y)
    assert (model.predict(X) == expected).all()
    assert model.predict(X).dtype.kind == expected.dtype.kind
    assert (model.predict(X, costs=1 - np.eye(2)) == expected).all()
    assert gc.loo(model, X, y).error == 0


CONTAINERS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).with_columns(
        pl.col("sex").cast(pl.Categorical)
    ),
    "arrow": pa.Table.from_pandas,
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype({"island": "category", "sex": "category"}),
    "objects": lambda X: X.astype(object),
    "object array": pd.DataFrame.to_numpy,
    "lists": lambda X: X.astype(object).where(X.notna(), None).to_numpy().tolist(),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_mixed_tables_in_any_container(penguins, container):
    X, y = penguins
    X = X.assign(heavy=(X["body_mass_g"] > 4000).astype("boolean").mask(X["sex"].isna()))
    other = CONTAINERS[container](X)
    assert_same(gc.QDA().fit(other, y).predict_proba(other), gc.QDA().fit(X, y).predict_proba(X))


@models
@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        torch.tensor,
        lambda X: X.astype(np.float32),
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),
        np.ma.masked_invalid,
    ],
)
def test_numeric_layouts_and_untouched_input(model, layout):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = (rng.normal(size=(300, 4)) + y[:, None] + 1e5).astype(np.float32).astype(float)
    X[3, 2] = np.nan
    given_rows = layout(X.copy())
    fitted = model().fit(given_rows, y)
    assert_same(fitted.predict_proba(given_rows), model().fit(X, y).predict_proba(X))
    np.testing.assert_array_equal(np.asarray(given_rows), X)


@models
def test_many_chunks_equal_one_and_no_rows_are_kept(model, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(4, size=20_000))
    X = pd.DataFrame(rng.normal(size=(len(y), 5)) + y[:, None]).add_prefix("x")
    X["kind"] = np.array(list("abcdef"))[y + rng.integers(3, size=len(y))]
    expected = model().fit(X, y).predict_proba(X)
    monkeypatch.setattr("genclf.statistics.summary._CHUNK_CELLS", 2**13)
    monkeypatch.setattr("genclf.inference.fit._CHUNK_CELLS", 2**13)
    fitted = model().fit(X, y)
    assert_same(fitted.predict_proba(X), expected, 1e-10)
    assert len(pickle.dumps(fitted)) < 30_000
