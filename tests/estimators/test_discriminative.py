"""What both discriminative classifiers promise."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from genclf.data import design
from genclf.data.chunks import UnseenCategoryWarning
from genclf.data.datasets import load_penguins
from genclf.estimators.logistic import LogisticRegression
from genclf.estimators.mlp import MLPClassifier

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(
    params=[LogisticRegression, partial(MLPClassifier, (16,), max_epochs=12, learning_rate=0.02)],
    ids=["logistic", "mlp"],
)
def make(request):
    return request.param


def blobs(n_rows=120, n_classes=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    return rng.normal(size=(n_rows, 4)) + 3 * np.eye(4)[y], y


def test_scikit_learn_checks(make):
    estimator_checks.check_estimator(make(), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(type(make()).__name__, make())


def test_a_raw_frame_works_in_a_search_and_after_pickling(make):
    X, y = load_penguins()
    pipeline = make_pipeline(make())
    grid = {f"{pipeline.steps[0][0]}__alpha": [0.1, 1e4]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(X[::-1], y[::-1])
    assert search.best_estimator_[0].alpha == 0.1
    assert search.best_estimator_.score(X, y) > 0.97
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, torch.from_numpy, sparse.csc_array, np.ndarray.tolist]
)
def test_containers_agree(make, form):
    X, y = blobs()
    X[::7, 1], X[::3, 2] = np.nan, 0
    proba = make().fit(form(X), y).predict_proba(form(X))
    assert proba.dtype == np.float64
    assert_allclose(proba, make().fit(X, y).predict_proba(X), atol=1e-6)


def test_polars_and_pandas_agree_on_strings_and_gaps(make):
    X, y = load_penguins()
    other = pl.from_pandas(X)
    model = make().fit(other, pl.from_pandas(y))
    assert_allclose(model.predict_proba(other), make().fit(X, y).predict_proba(X), atol=1e-6)
    assert model.feature_kinds_["island"] == "category"
    assert model.categories_["sex"] == ("female", "male")


def test_units_offsets_and_row_order_do_not_matter(make):
    X, y = blobs()
    moved = X * [1e-200, 1e200, 1, 1] + [0, 0, 1e6, 0]
    proba = make().fit(moved[::-1], y[::-1]).predict_proba(moved)
    assert_allclose(proba, make().fit(X, y).predict_proba(X), atol=1e-5)


def test_whole_weights_equal_repeats(make):
    X, y = blobs()
    X[::9, 0] = np.nan
    weights = np.random.default_rng(0).integers(4, size=len(y))
    repeated = make().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        make().fit(X, y, weights).predict_proba(X), repeated.predict_proba(X), atol=1e-7
    )


def test_a_class_of_zero_weight_gets_zero_and_spoils_nothing(make):
    X, y = blobs()
    proba = make().fit(X, y, y != 1).predict_proba(X)
    assert_array_equal(proba[:, 1], 0)
    assert_allclose(proba[:, ::2], make().fit(X[y != 1], y[y != 1]).predict_proba(X))


@pytest.mark.parametrize("names", [["b", "a"], [True, False], [10**12, -7], [7, 7]])
def test_labels_come_back_as_they_went_in(make, names):
    X, y = blobs(n_classes=2)
    labels = np.array(names)[y]
    predicted = make().fit(X, labels).predict(X)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.95


def test_renamed_labels_only_reorder_the_columns(make):
    X, y = blobs()
    proba = make().fit(X, -y).predict_proba(X)
    assert_allclose(proba[:, ::-1], make().fit(X, y).predict_proba(X), atol=1e-5)


def test_an_unseen_category_is_missing_with_one_warning(make):
    X, y = load_penguins()
    model, many = make().fit(X, y), pd.concat([X] * 500)
    with pytest.warns(UnseenCategoryWarning, match="'island'.*'Atlantis'.*'sex'") as caught:
        proba = model.predict_proba(many.assign(island="Atlantis", sex="?"))
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(proba[: len(X)], model.predict_proba(X.assign(island=None, sex=np.nan)))


def test_an_id_is_refused_unless_declared(make):
    X, y = load_penguins()
    X["tag"] = [f"bird {row}" for row in range(len(X))]
    with pytest.raises(ValueError, match=r"'tag'.*like an ID"):
        make().fit(X, y)
    assert len(make(categorical="tag").fit(X, y).categories_["tag"]) == len(X)


def test_text_and_numbers_both_count(make):
    rng = np.random.default_rng(0)
    is_spam, size = rng.integers(2, size=600), rng.normal(size=600)
    notes = [f"{'prize' if spam else 'lunch'} word{rng.integers(90)}" for spam in is_spam]
    X, y = pd.DataFrame({"note": notes, "size": size + 2000}), 2 * is_spam + (size > 0)
    X.loc[0, "note"] = None
    model = make(text=["note"]).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9
    assert "note: prize" in model.terms_


@pytest.mark.parametrize(
    ("X", "settings"), [(np.ones((8, 2)), {}), (np.full((8, 1), "!"), {"text": 0})]
)
def test_with_nothing_to_go_on_the_class_frequencies_remain(make, X, settings):
    proba = make(**settings).fit(X, [0, 0, 0, 1] * 2).predict_proba(X[:1])
    assert_allclose(proba, [[0.75, 0.25]], atol=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_huge_values_give_the_limit_and_spoil_no_other_row(make, form, n_classes):
    X, y = blobs(n_classes=n_classes)
    model = make().fit(X * 1e-9, y)
    rows = form(np.vstack([X * 1e-9, X * 1e30, X * 1e200, X * 1e307]))
    near, far, *farther = np.split(model.predict_proba(rows), 4)
    assert_allclose(near, model.predict_proba(X * 1e-9))
    assert_array_equal(farther, [far, far])
    assert not np.isnan(model.predict_log_proba(rows)).any()


def test_a_column_listed_as_text_and_as_categorical_is_text(make):
    X = pd.DataFrame({"body": ["win now", "see you"] * 5, "code": [1, 2] * 5})
    model = make(text=["body"], categorical=slice(None)).fit(X, [0, 1] * 5)
    assert model.feature_kinds_ == {"body": "text", "code": "category"}


def test_bad_input_is_named_and_leaves_the_fit_as_it_was(make):
    X, y = blobs()
    model = make().fit(X, y)
    before, infinite = model.predict_proba(X), X.copy()
    infinite[5, 2] = -np.inf
    for arguments, message in [
        ((infinite, y), "'x2', row 5"),
        ((X[:, :2], np.where(y == 0, np.nan, y)), "label of row"),
        ((X, X[:, 0]), "continuous"),
        ((X, y, -np.ones(len(y))), "negative"),
        ((X, y, np.zeros(len(y))), "weight of zero"),
        ((X[:0], y[:0]), "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="alpha must be"):
        model.set_params(alpha=-1).fit(X, y)
    with pytest.raises(ValueError, match="'x2', row 5"):
        model.predict(infinite)
    assert_array_equal(model.predict_proba(X), before)
    assert model.predict_proba(X[:0]).shape == (0, 3)


def test_a_table_too_large_to_copy_gives_the_same_fit(make, monkeypatch):
    X, y = blobs(2500)
    X = pd.DataFrame(X).assign(group=np.array(["a", "b", None])[np.roll(y, 1)])
    expected = make().fit(X, y).predict_proba(X)
    monkeypatch.setattr(design, "MAX_KEPT_BYTES", 0)
    assert_allclose(make().fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_global_state_is_neither_used_nor_changed(make, mode):
    X, y = blobs()
    expected = make().fit(X, y).predict_proba(X)
    seeds, threads = (torch.get_rng_state(), np.random.get_state()[1]), torch.get_num_threads()
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with mode():
            assert_array_equal(make().fit(X, y).predict_proba(X), expected)
    finally:
        torch.set_default_dtype(dtype)
    assert torch.equal(torch.get_rng_state(), seeds[0])
    assert_array_equal(np.random.get_state()[1], seeds[1])
    assert torch.get_num_threads() == threads


def test_fitting_does_not_load_the_torch_compiler():
    script = """
import sys
from genclf.estimators.mlp import MLPClassifier
before = "torch._dynamo" in sys.modules
MLPClassifier(max_epochs=1).fit([[0.0], [1.0]], [0, 1])
assert ("torch._dynamo" in sys.modules) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
