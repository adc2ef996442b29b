import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import genclf as gc

X, Y = make_classification(150, 5, n_informative=3, n_classes=3, random_state=0)
FOLDS = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, Y))


def scores(table):
    return pd.DataFrame(table.drop(columns=["fit_seconds", "note"]))


def both():
    return {"ours": gc.LDA(), "theirs": LogisticRegression()}


def test_scores_are_those_of_scikit_learn():
    models = {"nb": GaussianNB(), "qda": gc.QDA(), "prior": DummyClassifier()}
    table = gc.compare(models, X, Y)
    assert table["log_loss"].is_monotonic_increasing
    proba = {
        name: cross_val_predict(model, X, Y, cv=FOLDS, method="predict_proba")
        for name, model in models.items()
    }
    losses = {name: -np.log(each[np.arange(150), Y]) for name, each in proba.items()}
    for name, row in table.iterrows():
        gap = pd.Series(losses[name] - losses[table.index[0]])
        assert row.log_loss == pytest.approx(metrics.log_loss(Y, proba[name]))
        assert row.log_loss_se == pytest.approx(pd.Series(losses[name]).sem())
        assert (row.log_loss_diff, row.log_loss_diff_se) == pytest.approx((gap.mean(), gap.sem()))
        assert row.error == pytest.approx(np.mean(proba[name].argmax(1) != Y))
        assert row.brier == pytest.approx(metrics.brier_score_loss(Y, proba[name]))
        sure = proba[name].max(1)
        excess = pd.Series(sure - (proba[name].argmax(1) == Y)).groupby(sure * 10 // 1).sum()
        assert row.calibration_error == pytest.approx(excess.abs().sum() / 150)


@pytest.mark.parametrize(
    "container",
    [
        lambda x: pd.DataFrame(x, index=np.arange(150)[::-1]),
        pl.DataFrame,
        lambda x: torch.tensor(x, requires_grad=True),
        np.ndarray.tolist,
    ],
)
def test_containers_give_the_same_scores(container):
    found = gc.compare(both(), container(X), Y)
    pd.testing.assert_frame_equal(scores(found), scores(gc.compare(both(), X, Y)))


def test_sparse_counts_and_raw_text():
    texts = [f"word{label} other{row % 7}" for row, label in enumerate(Y)]
    counts = sparse.coo_matrix(CountVectorizer().fit_transform(texts))
    assert not gc.compare([gc.NaiveBayes(), MultinomialNB()], counts, Y)["error"].to_numpy().any()
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    assert gc.compare(pipeline, pd.Series(texts), Y)["error"].item() == 0


@pytest.mark.parametrize(
    "labels",
    [
        [("a", "b", "c")[code] for code in Y],
        pd.Series(Y, dtype="category", index=np.arange(150)[::-1]),
        pd.Series(Y, dtype=object),
        pl.Series(Y).cast(pl.String),
        torch.tensor(Y),
        Y + 0.5,
        [(1, "two", 3.5)[code] for code in Y],
        [(code, "x") for code in Y.tolist()],
        pd.to_datetime(Y, unit="D"),
    ],
)
def test_labels_of_any_type(labels):
    found, expected = gc.compare(both(), X, labels), gc.compare(both(), X, Y)
    pd.testing.assert_frame_equal(scores(found), scores(expected), atol=1e-4)


def test_models_see_the_users_own_labels():
    names = np.array(["a", "b", "c"])[Y]
    model = gc.LDA(label_prior={"a": 0.8, "b": 0.1, "c": 0.1})
    table = gc.compare([model, LogisticRegression(class_weight={"a": 3})], X, names)
    assert table["note"].tolist() == ["", ""]


def test_a_class_of_one_row_is_a_mistake_but_no_log_loss():
    y = np.r_[-1, Y[1:]]
    with pytest.warns(UserWarning, match=r"no training row had their class: 1, of \[-1\]") as seen:
        table = gc.compare(both(), X, y, cv=FOLDS)
    assert len(seen) == 1
    with warnings.catch_warnings(action="ignore"):
        proba = cross_val_predict(LogisticRegression(), X, y, cv=FOLDS, method="predict_proba")
    row = table.loc["theirs"]
    assert row.log_loss == pytest.approx(-np.log(proba[np.arange(150), y + 1][1:]).mean())
    assert row.error == pytest.approx(np.mean(proba.argmax(1) - 1 != y))
    assert table.loc["ours", "log_loss"] < 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [np.r_[3, 3, Y[2:30]], np.arange(30) // 3])
def test_classes_with_fewer_rows_than_folds_are_all_scored(y):
    assert np.isfinite(scores(gc.compare(gc.LDA(), X[:30], y))).all(axis=None)


def test_zero_probabilities_are_capped_and_noted():
    row = gc.compare(KNeighborsClassifier(1), X, Y).iloc[0]
    assert row.log_loss == pytest.approx(row.error * -np.log(np.finfo(float).eps))
    assert f"{round(row.error * 150)} of 150" in row.note


def test_repeating_splits_does_not_shrink_the_errors():
    once, thrice = (gc.compare(both(), X, Y, cv=FOLDS * n) for n in (1, 3))
    pd.testing.assert_frame_equal(scores(once), scores(thrice))


def test_copies_within_groups_neither_leak_nor_shrink_the_errors():
    rows = np.tile(np.arange(150), 4)
    copied = [[np.flatnonzero(np.isin(rows, part)) for part in split] for split in FOLDS]
    found = gc.compare(GaussianNB(), X[rows], Y[rows], cv=copied, groups=rows.astype(str))
    pd.testing.assert_frame_equal(scores(found), scores(gc.compare(GaussianNB(), X, Y)))
    assert gc.compare(KNeighborsClassifier(1), X[rows], Y[rows], groups=rows).error.item() > 0.1


def test_time_series_splits_score_only_tested_rows():
    splits = list(TimeSeriesSplit(3).split(X))
    wrong = [GaussianNB().fit(X[a], Y[a]).predict(X[b]) != Y[b] for a, b in splits]
    table = gc.compare(GaussianNB(), X, Y, cv=TimeSeriesSplit(3))
    assert table["error"].item() == pytest.approx(np.concatenate(wrong).mean())


def test_a_failing_model_keeps_its_row(penguins):
    table = gc.compare({"<b>$x$": GaussianNB(), "nb": gc.NaiveBayes()}, *penguins)
    assert table.index.tolist() == ["nb", "<b>$x$"]
    assert scores(table).iloc[1].isna().all()
    note = table["note"].iloc[1]
    assert "could not convert string" in note
    assert note in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert gc.compare(GaussianNB(), *penguins)["note"].item() == note


def test_models_are_scored_on_their_own_decisions():
    y = Y == 0
    for model, table in [
        (SVC(), X),
        (SVC(kernel="precomputed"), X @ X.T),
        (FixedThresholdClassifier(GaussianNB(), threshold=0.95), X),
    ]:
        row = gc.compare(model, table, y, cv=FOLDS).iloc[0]
        assert row.error == np.mean(cross_val_predict(model, table, y, cv=FOLDS) != y)
        assert np.isnan(row.log_loss) == ("No predict_proba" in row.note) == isinstance(model, SVC)


def test_each_warning_is_raised_once():
    class Noisy(GaussianNB):
        def fit(self, X, y):
            warnings.warn(f"Stopped at {X.sum():.3f}.", gc.ConvergenceWarning, stacklevel=1)
            for column in ("x1", "x2"):
                warnings.warn(f"Check {column}.", gc.ConvergenceWarning, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(gc.ConvergenceWarning) as seen:
        gc.compare({"a": Noisy(), "quiet": GaussianNB(), "b": Noisy()}, X, Y)
    assert [str(each.message)[-6:] for each in seen] == ["[a, b]"] * 3
    assert seen[0].filename == __file__


def test_results_repeat_and_nothing_of_the_users_changes():
    forest, state = RandomForestClassifier(3), np.random.get_state()[1:3]
    first, again, other = (gc.compare(forest, X, Y, random_state=seed) for seed in (0, 0, 1))
    assert first["brier"].item() == again["brier"].item() != other["brier"].item()
    assert forest.random_state is None
    assert not hasattr(forest, "classes_")
    np.testing.assert_equal(np.random.get_state()[1:3], state)


def test_unlabeled_rows_train_only_the_models_that_use_them():
    y = pd.Series(Y, dtype="Int64").mask(np.arange(150) % 2 == 0)
    table = gc.compare({"semi": gc.LDA(unlabeled="use"), "plain": gc.LDA()}, X, y, cv=FOLDS)
    labelled = [[part[part % 2 == 1] for part in split] for split in FOLDS]
    expected = gc.compare(gc.LDA(), X, Y, cv=labelled)["log_loss"].item()
    assert table["log_loss"]["plain"] == pytest.approx(expected)
    assert 0 < abs(table["log_loss"]["semi"] - expected) < 1


@pytest.mark.parametrize("shape", [(200, 5), (60, 200)])
def test_no_signal_in_pure_noise(shape):
    models = [gc.NaiveBayes(), gc.LDA(), gc.LogisticRegression()]
    gains, errors = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        noise, y = rng.normal(size=shape), np.arange(shape[0]) % 2
        table = gc.compare([*models, ("prior", DummyClassifier())], noise, y)
        gains.append(table["log_loss"]["prior"] - table["log_loss"].drop("prior").sort_index())
        errors.append(table["error"].drop("prior").mean())
    assert (np.mean(gains, axis=0) < 0).all()
    assert abs(np.mean(errors) - 0.5) < 3 * pd.Series(errors).sem()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": {}}, "no models"),
        ({"models": {"a": gc.LDA}}, "'a' must be a classifier"),
        ({"models": [gc.LDA(), gc.LDA()]}, "Two models are named"),
        ({"y": Y[1:]}, "150 rows but y has 149"),
        ({"y": np.zeros(150)}, "Two classes"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": np.r_[Y[:-1], np.nan]}, "row 149 is missing"),
        ({"X": pl.LazyFrame(X)}, "lazy"),
        ({"cv": 1}, "from 2"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": iter([])}, "no split"),
        ({"cv": [([0, 1], [150])]}, "Split 0"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "tests row 2"),
        ({"groups": Y}, "number of groups, 3"),
        ({"groups": Y[1:], "cv": KFold()}, "groups must hold"),
        ({"groups": [None, *range(149)]}, "group of row 0"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        gc.compare(**{"models": gc.LDA(), "X": X, "y": Y} | change)
