import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from genclf.data.design import learn_design
from genclf.data.matrices import dense
from genclf.data.table import as_table


def learn(X, declared=None, weights=None):
    table = as_table(X)
    weights = np.ones(len(table)) if weights is None else weights
    return learn_design(table, weights, declared or {})


def standardised(design, X):
    return dense(design.standardise(design.encode(as_table(X), {})))


def test_each_kind_of_column_becomes_its_terms():
    frame = pd.DataFrame(
        {
            "size": [1.0, np.nan, 5.0],
            "colour": ["red", None, "blue"],
            "note": ["win win now", None, "now"],
            "flag": [True, False, True],
        }
    )
    design = learn(frame, {2: "text"})
    terms = design.encode(as_table(frame), unseen := {})
    assert sparse.issparse(terms)
    assert unseen == {}
    assert dict(zip(design.term_names(list(frame)), terms.toarray().T.tolist(), strict=True)) == {
        "size": [1, 3, 5],
        "flag": [1, 0, 1],
        "size is missing": [0, 1, 0],
        "colour=blue": [0, 0, 1],
        "colour=red": [1, 0, 0],
        "colour is missing": [0, 1, 0],
        "note: now": [1, 0, 1],
        "note: win": [2, 0, 0],
    }


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1, 1e9)])
def test_numbers_get_weighted_mean_0_and_variance_1(container, unit, offset):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3000, 70)), rng.random(3000)
    X[rng.random(X.shape) < 0.3] = 0
    X = container(X * unit + offset)
    terms = standardised(learn(X, weights=weights), X)
    assert_allclose(np.average(terms, axis=0, weights=weights), 0, atol=1e-6)
    assert_allclose(np.average(terms**2, axis=0, weights=weights), 1, rtol=1e-6)


def test_constant_and_empty_columns_are_ignored():
    X = np.tile([0.0, 0.1, 1e9 + 0.1, np.nan], (37, 1))
    assert_array_equal(learn(X).gain[:4], 0)


def test_a_wide_sparse_matrix_stays_sparse_and_its_ones_stay_ones():
    X = sparse.random_array((200, 500), density=0.02, format="csr", rng=0)
    X.data[:] = 1
    design = learn(X)
    terms = design.standardise(design.encode(as_table(X), {}))
    assert terms.nnz == X.nnz
    assert_allclose(terms.data, 1)


def test_many_levels_are_one_hot_sparsely():
    frame = pd.DataFrame({"town": [f"town {i % 300}" for i in range(900)]})
    terms = learn(frame).encode(as_table(frame), {})
    assert (terms.shape, terms.nnz) == ((900, 300), 900)


def test_a_map_in_data_units_gives_the_same_outputs():
    rng = np.random.default_rng(0)
    X, weights, bias = rng.normal(50, 7, (20, 3)), rng.normal(size=(3, 2)), rng.normal(size=2)
    design = learn(X)
    raw_weights, raw_bias = design.in_data_units(weights, bias)
    assert_allclose(X @ raw_weights + raw_bias, standardised(design, X) @ weights + bias)
