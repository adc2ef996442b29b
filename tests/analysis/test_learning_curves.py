import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import TimeSeriesSplit

import genclf as gc

ROWS = np.arange(200.0)[:, None]
Y = np.r_[2, np.arange(199) % 4 == 0]


def samples(**settings):
    """The training and test rows of each fit."""
    seen = []

    class Spy(DummyClassifier):
        def fit(self, X, y):
            self.rows_ = X[:, 0].astype(int)
            return super().fit(X, y)

        def predict(self, X):
            seen.append((self.rows_, X[:, 0].astype(int)))
            return super().predict(X)

    gc.learning_curve({"a": Spy(), "b": Spy()}, ROWS, Y, **settings)
    np.testing.assert_equal(seen[::2], seen[1::2])
    return seen[::2]


def test_samples_are_nested_stratified_and_apart_from_the_tests():
    small, large, other, _ = samples(sizes=[3, 0.5], repeats=2)
    assert sorted(Y[small[0]]) == [0, 1, 2]
    assert set(small[0]) < set(large[0])
    assert set(small[0]) != set(other[0])
    np.testing.assert_allclose(np.bincount(Y[large[0]]), [74, 25, 1], atol=1)
    assert sorted(np.concatenate(large)) == list(range(200))


@pytest.mark.filterwarnings("ignore:Rows tested when")
def test_groups_and_time_order_are_kept():
    for train, test in samples(sizes=[10, 40], repeats=3, groups=np.arange(200) // 10):
        assert not set(train // 10) & set(test // 10)
    splits = samples(sizes=[10, 40], cv=TimeSeriesSplit(3))
    assert [train.max() < test.min() for train, test in splits] == [True] * 6


def test_the_frame_is_tidy_and_keeps_failures(penguins):
    models = {"nb": gc.NaiveBayes(), "mle": gc.QDA(inference="mle")}
    with pytest.warns(gc.UnseenCategoryWarning):
        curve = gc.learning_curve(models, *penguins, [4, 200], 5)
    assert list(curve) == ["model", "size", "repeat", "error", "log_loss", "note"]
    assert len(curve) == 20
    means = curve.groupby(["model", "size"])[["error", "log_loss"]].mean()
    assert (means.loc["nb", 200] < means.loc["nb", 4]).all()
    failed = curve[curve["error"].isna()]
    assert failed[["model", "size"]].values.tolist() == [["mle", 4]] * 5
    assert failed["note"].str.startswith("ValueError").all()


def test_default_sizes_span_the_table():
    sizes = gc.learning_curve(DummyClassifier(), ROWS, Y, repeats=1)["size"]
    assert (len(sizes), sizes.min(), sizes.max()) == (8, 9, 160)


@pytest.mark.parametrize("sizes", [[2], [200], [10.5], [-1], [np.nan], [], ["ten"], [0.5, 1.0]])
def test_impossible_sizes(sizes):
    with pytest.raises(ValueError, match=r"[sS]ize"):
        gc.learning_curve(gc.LDA(), ROWS, Y, sizes)
