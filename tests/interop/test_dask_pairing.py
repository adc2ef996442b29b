"""Rows stay with their labels and weights, on threads and on a cluster of processes."""

import numpy as np
import pandas as pd
import pytest

import genclf as gc

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

pytestmark = [pytest.mark.usefixtures("scheduler"), pytest.mark.xdist_group("dask")]

N, FEATURES = 900, ["a", "b"]
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"id": rng.permutation(N), "label": rng.integers(3, size=N)})
TABLE = TABLE.assign(
    a=rng.normal(2.0 * TABLE["label"]),
    b=rng.normal(-1.0 * TABLE["label"]),
    weight=rng.integers(4, size=N).astype(float),
    group=rng.integers(7, size=N),
)


@pytest.fixture(scope="module", params=["threads", "processes"])
def scheduler(request):
    if request.param == "threads":
        yield
        return
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**settings, dashboard_address=None) as cluster,
        distributed.Client(cluster),
    ):
        yield


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    lazy().assign(**{f"unused{i}": 0.5 for i in range(12)}).to_parquet(folder, write_index=False)
    return folder


def lazy(table=TABLE, n=6):
    return dd.from_pandas(table, npartitions=n)


def merged():
    labels = TABLE[["id", "label", "weight"]].sort_values("id", ignore_index=True)
    return lazy(TABLE[["id", *FEATURES]]).merge(lazy(labels, 5), on="id")


def assert_fits_as_in_memory(X, y, weights=None, table=TABLE):
    in_memory = table[FEATURES], table["label"], None if weights is None else table["weight"]
    model, expected = gc.QDA().fit(X, y, weights), gc.QDA().fit(*in_memory)
    np.testing.assert_allclose(
        model.predict_proba(table[FEATURES]), expected.predict_proba(table[FEATURES]), atol=1e-9
    )
    assert model.score(X, y, weights) == pytest.approx(expected.score(*in_memory))


GRAPHS = {
    "merge": lambda _: merged(),
    "shuffle": lambda _: lazy().shuffle("group"),
    "sort": lambda _: lazy().sort_values("group"),
    "set_index": lambda _: lazy().set_index("group"),
    "repartition": lambda _: merged().repartition(npartitions=2),
    "parquet": dd.read_parquet,
    "shuffled parquet": lambda folder: dd.read_parquet(folder).shuffle("id"),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_columns_of_one_frame(graph, parquet):
    frame = GRAPHS[graph](parquet)
    assert_fits_as_in_memory(frame[FEATURES], frame["label"], frame["weight"])
    assert_fits_as_in_memory(frame[FEATURES].fillna(0), frame["label"] + 0, frame["weight"] * 1)
    assert_fits_as_in_memory(frame[FEATURES].repartition(npartitions=1), frame["label"])


def test_a_filter_that_empties_partitions():
    frame = lazy().sort_values("group")
    frame, table = frame[frame["group"] > 3], TABLE[TABLE["group"] > 3]
    assert_fits_as_in_memory(frame[FEATURES], frame["label"], frame["weight"], table)
    assert_fits_as_in_memory(
        frame[FEATURES], frame["label"].repartition(npartitions=2), None, table
    )


def test_partitions_of_other_lengths_are_aligned(parquet):
    ends = [0, 5, 5, 400, 401, 800, N]
    uneven = dd.from_map(lambda i, j: TABLE[i:j], ends[:-1], ends[1:], meta=TABLE[:0])
    stored = dd.read_parquet(parquet)
    assert_fits_as_in_memory(lazy()[FEATURES], uneven["label"], TABLE["weight"].tolist())
    assert_fits_as_in_memory(uneven[FEATURES], TABLE["label"], lazy(n=4)["weight"])
    assert_fits_as_in_memory(stored[FEATURES], stored["label"].values)
    assert_fits_as_in_memory(stored[FEATURES].values, stored["label"].values, stored["weight"])


def test_rows_sorted_apart_are_paired_by_a_unique_index():
    X = lazy()[["id", *FEATURES]].set_index("id")
    y = lazy(n=4)[["id", "label"]].set_index("id")["label"]
    assert_fits_as_in_memory(X, y, TABLE.set_index("id")["weight"])


def test_a_frame_that_from_pandas_sorted():
    table = TABLE.sample(frac=1, random_state=0)
    frame = lazy(table)
    assert_fits_as_in_memory(frame[FEATURES], table["label"], lazy(table["weight"], 2))
    assert_fits_as_in_memory(frame[FEATURES], frame["label"].values)
    for labels in (table["label"].to_numpy(), da.from_array(table["label"].to_numpy())):
        with pytest.raises(ValueError, match="sort=False"):
            gc.QDA().fit(frame[FEATURES], labels)


def test_a_persisted_frame_has_one_order():
    frame = merged().persist()
    assert_fits_as_in_memory(frame[FEATURES].values, frame["label"].values)
    assert_fits_as_in_memory(frame[FEATURES], frame["label"].compute().to_numpy())


@pytest.mark.parametrize(
    "given",
    [
        lambda: (merged()[FEATURES], TABLE["label"].to_numpy()),
        lambda: (merged()[FEATURES].values, merged()["label"].values),
        lambda: (lazy().shuffle("group")[FEATURES], lazy()["label"]),
        lambda: (lazy().set_index("id")[FEATURES], lazy()["label"]),
        lambda: (lazy().set_index("group")[FEATURES], lazy(n=3).set_index("group")["label"]),
        lambda: (lazy()[FEATURES].sample(frac=1), lazy()["label"]),
    ],
)
def test_rows_that_cannot_be_paired_are_refused(given):
    with pytest.raises(ValueError, match="one Dask frame"):
        gc.QDA().fit(*given())


def test_shares_are_those_of_the_whole_table():
    shares = TABLE.assign(weight=TABLE["weight"] / TABLE["weight"].sum())
    each_partition_sums_to_one = TABLE.assign(weight=6 / N)
    for table in (shares, each_partition_sums_to_one):
        frame = lazy(table)
        assert_fits_as_in_memory(frame[FEATURES], frame["label"], frame["weight"], table)
    assert_fits_as_in_memory(frame[FEATURES], frame["label"], 1 / N, TABLE.assign(weight=1.0))


@pytest.mark.parametrize("model", [gc.LDA(), gc.LogisticRegression()], ids=repr)
def test_predictions_line_up_with_their_rows(model, parquet):
    model.fit(TABLE[FEATURES], TABLE["label"])
    for frame in (dd.read_parquet(parquet), merged().persist()):
        rows = frame.assign(predicted=model.predict(frame[FEATURES])).compute()
        np.testing.assert_array_equal(rows["predicted"], model.predict(rows[FEATURES]))
        right = np.average(rows["predicted"] == rows["label"], weights=rows["weight"])
        assert model.score(frame[FEATURES], frame["label"], frame["weight"]) == pytest.approx(right)
    with pytest.warns(UserWarning, match="may not line up.*assign.*must be persisted first"):
        model.predict(merged()[FEATURES])


TRAIN = TABLE.sample(frac=0.8, random_state=0)  # as train_test_split leaves it
PERMUTED = TABLE.sample(frac=1, random_state=0)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("index", [TRAIN.index, TRAIN.index.map("row {}".format)])
def test_a_series_is_aligned_with_a_frame_that_was_sorted_and_persisted(index):
    table = TRAIN.set_axis(index)
    X = lazy(table[FEATURES], 3).persist()
    assert_fits_as_in_memory(X, table["label"], table["weight"], table)
    assert_fits_as_in_memory(X, table[["label"]], None, table)


def test_a_series_is_aligned_with_rows_moved_within_partitions():
    named = TABLE.set_index("id")
    assert_fits_as_in_memory(lazy(n=1).set_index("id")[FEATURES], named["label"], named["weight"])
    X = lazy(TRAIN.sort_index()).sample(frac=1)[FEATURES]
    assert_fits_as_in_memory(X, TRAIN["label"].sort_index(), None, TRAIN)


def persisted_apart(frame):
    return frame[FEATURES].persist(), frame["label"].persist()


MOVED_APART = {
    "index or position": lambda: (lazy(PERMUTED[FEATURES]).persist(), PERMUTED["label"]),
    "array": lambda: (lazy(TRAIN[FEATURES]).to_dask_array(lengths=True), TRAIN["label"]),
    "persisted array": lambda: (lazy(TRAIN[FEATURES]).values.persist(), TRAIN["label"]),
    "array of persisted": lambda: (lazy(TRAIN[FEATURES]).persist().values, TRAIN["label"]),
    "persisted sort": lambda: (lazy().sort_values("a").persist()[FEATURES], lazy()["label"]),
    "persisted sort of y": lambda: (lazy()[FEATURES], lazy().sort_values("a").persist()["label"]),
    "persisted set_index": lambda: (lazy().set_index("id").persist()[FEATURES], TABLE["label"]),
    "persisted merge": lambda: (merged().persist()[FEATURES], TABLE["label"]),
    "one set_index": lambda: (lazy(n=1).set_index("id")[FEATURES], lazy(n=1)["label"]),
    "one sort": lambda: (lazy(n=1).sort_values("a")[FEATURES], TABLE["label"]),
    "one sort, array": lambda: (lazy(n=1).sort_values("a")[FEATURES], TABLE["label"].to_numpy()),
    "sample": lambda: (lazy().sample(frac=1)[FEATURES], TABLE["label"]),
    "sample, arrays": lambda: (lazy().sample(frac=1)[FEATURES].values, TABLE["label"].to_numpy()),
    "sample, renumbered": lambda: (
        lazy().sample(frac=1).reset_index(drop=True)[FEATURES],
        lazy()["label"],
    ),
    "own function": lambda: (lazy()[FEATURES].map_partitions(lambda p: p[::-1]), TABLE["label"]),
    "merge, persisted apart": lambda: persisted_apart(merged()),
    "merge, y computed apart": lambda: (merged()[FEATURES].persist(), merged()["label"].compute()),
    "ties, persisted apart": lambda: persisted_apart(lazy().set_index("group")),
}


@pytest.mark.parametrize("case", MOVED_APART)
def test_rows_moved_without_their_labels_are_refused(case):
    with pytest.raises(ValueError, match=r"cannot be paired with y.*one Dask frame"):
        gc.QDA().fit(*MOVED_APART[case]())


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_whose_index_restarts_are_paired_by_position(kind, parquet, tmp_path):
    lazy().to_csv(tmp_path / "*.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv") if kind == "csv" else dd.read_parquet(parquet)
    for X in (frame[FEATURES], frame.persist()[FEATURES], frame[FEATURES].values):
        assert_fits_as_in_memory(X, TABLE["label"], frame["weight"])
    if kind == "csv":  # Dask cannot persist a few Parquet columns: see the next test
        X = frame[FEATURES].fillna(0).persist()
        assert_fits_as_in_memory(X, frame["label"].persist(), frame["weight"].compute())


def test_a_frame_that_dask_persisted_wrongly_is_refused(parquet):
    X = dd.read_parquet(parquet)[FEATURES].persist()
    if len(X.expr.operand("keys")) == X.npartitions:
        pytest.skip("This version of Dask keeps count of fused partitions.")
    with pytest.raises(ValueError, match="Persist the whole frame"):
        gc.QDA().fit(X, TABLE["label"])


def test_labels_in_the_order_of_the_partitions_are_not_refused():
    unsorted = dd.from_pandas(TRAIN, npartitions=3, sort=False)[FEATURES]
    renumbered = lazy(TRAIN.reset_index(drop=True))[FEATURES]
    array = da.from_array(TRAIN[FEATURES].to_numpy(), chunks=200)
    for X in (unsorted.persist(), unsorted.values, renumbered.persist(), renumbered.values, array):
        assert_fits_as_in_memory(X, TRAIN["label"], None, TRAIN)
    assert_fits_as_in_memory(*persisted_apart(lazy()))
    for frame in (merged().persist(), lazy().sort_values("a").persist()):
        assert_fits_as_in_memory(frame[FEATURES], frame["label"].compute())
        assert_fits_as_in_memory(frame[FEATURES].values, frame["label"].compute())
    looked_up = lazy().merge(pd.DataFrame({"group": range(7), "z": 1}), how="left")
    assert_fits_as_in_memory(looked_up[FEATURES], TABLE["label"])


@pytest.mark.filterwarnings("error")
def test_predicting_on_a_frame_that_from_pandas_sorted_warns():
    model, X = gc.LDA().fit(TABLE[FEATURES], TABLE["label"]), TRAIN[FEATURES]
    with pytest.warns(UserWarning, match="sort=False"):
        model.predict(lazy(X))
    kept = model.predict(dd.from_pandas(X, npartitions=3, sort=False))
    np.testing.assert_array_equal(kept.compute(), model.predict(X))
