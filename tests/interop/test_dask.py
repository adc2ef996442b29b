"""On a real cluster of worker processes, on loopback."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import genclf as gc
from experiments.likelihoods import correlated
from tests.families import dataset

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

pytestmark = [pytest.mark.usefixtures("cluster"), pytest.mark.xdist_group("dask")]


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as local, distributed.Client(local) as client:
        yield client


def uneven(table):
    """Partitions that are empty, or lack classes and categories."""
    ends = [0, 1, 1, 40, 160, 160, *range(170, 344, 25), 344]
    return dd.from_map(
        lambda start, stop: table.iloc[start:stop], ends[:-1], ends[1:], meta=table[:0]
    )


@pytest.mark.parametrize("model", [gc.NaiveBayes, gc.LDA, gc.QDA, gc.JointBayes])
def test_a_frame_equals_the_fit_in_memory(penguins, model):
    X, y = penguins
    lazy = uneven(X.assign(species=y, weight=np.arange(344) % 3))
    fitted = model().fit(lazy[list(X.columns)], lazy["species"], sample_weight=lazy["weight"])
    expected = model().fit(X, y, sample_weight=np.arange(344) % 3)
    proba, labels = (
        fitted.predict_proba(lazy[list(X.columns)]),
        fitted.predict(lazy[list(X.columns)]),
    )
    assert isinstance(proba, da.Array) and isinstance(labels, da.Array)
    fitted.fit(X[:200], y[:200])  # what is still to compute keeps the model it was asked of
    np.testing.assert_allclose(proba.compute(), expected.predict_proba(X), rtol=0, atol=1e-9)
    assert (labels.compute() == expected.predict(X)).all()


@pytest.mark.parametrize(
    "labels",
    [np.asarray, lambda y: da.from_array(y, chunks=31), lambda y: dd.from_pandas(pd.Series(y), 4)],
)
def test_an_array_with_labels_cut_differently(labels):
    X, y = dataset("full", per_class=50)
    lazy = da.from_array(X, chunks=((70, 0, 80), 2))
    proba = gc.QDA().fit(lazy, labels(y)).predict_proba(lazy)
    assert proba.shape == (150, 3)
    np.testing.assert_allclose(
        proba.compute(), gc.QDA().fit(X, y).predict_proba(X), rtol=0, atol=1e-9
    )


def test_sampling_with_a_users_own_priors():
    X, y = dataset("full", per_class=50)
    lazy = da.from_array(X, chunks=40)
    model = gc.NaiveBayes(gc.PyroLikelihood(correlated), random_state=0)
    proba = model.fit(lazy, da.from_array(y, chunks=40)).predict_proba(lazy).compute()
    assert "Hamiltonian Monte Carlo" in model.summary()
    assert np.abs(proba - model.fit(X, y).predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize(
    "model",
    [
        gc.NaiveBayes(gc.StudentT()),
        gc.NaiveBayes(unlabeled="use"),
        gc.MLPClassifier(),
        gc.PyroClassifier(print),
    ],
    ids=repr,
)
def test_a_model_that_needs_the_rows_refuses_without_reading_any(model):
    unreadable = da.ones((10, 2), chunks=5).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 2)))
    with pytest.raises(ValueError, match="rows in memory"):
        model.fit(unreadable, da.arange(10, chunks=5) % 2)


def test_an_error_names_the_partition():
    X, y = dataset("normal")
    X[25, 1] = np.inf
    with pytest.raises(ValueError, match=r"Partition 2.*'x1', row 5"):
        gc.NaiveBayes().fit(da.from_array(X, chunks=(10, 3)), y)


def test_a_worker_killed_during_the_fit(tmp_path):
    X, y = dataset("full", per_class=200)
    marker = tmp_path / "killed"

    def die_once(rows, block_id=None):
        if block_id[0] == 9 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    lazy = da.from_array(X, chunks=(30, 3)).map_blocks(die_once, meta=X[:0])
    fitted = gc.QDA().fit(lazy, y)
    assert marker.exists()
    np.testing.assert_allclose(
        fitted.predict_proba(X), gc.QDA().fit(X, y).predict_proba(X), rtol=0, atol=1e-9
    )
