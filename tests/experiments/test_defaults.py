import numpy as np
import pandas as pd
import pytest

import genclf as gc
from experiments import defaults
from experiments.datasets import load
from experiments.held_out import LARGE, SMALL, split


@pytest.mark.parametrize(("size", "counts"), [(SMALL, [10, 10, 6]), (LARGE, [748, 249, 1])])
def test_a_split_is_stratified_and_never_tests_a_training_row(size, counts):
    y = np.arange(3).repeat([3000, 1000, 8])
    train, test = split(y, size, seed=0)
    assert np.bincount(y[train]).tolist() == counts
    assert len(test) == 1000
    assert not np.isin(test, train).any()


def test_a_method_is_compared_only_on_the_splits_of_its_peer():
    rows = [("bayes", 0, 10, 1), ("bayes", 1, 90, 9), ("tuned", 0, 7, 4)]
    results = pd.DataFrame(rows, columns=["method", "seed", "error", "loss"])
    table = defaults.against(results.assign(model="QDA", size=SMALL, table="t"), "bayes", "tuned")
    assert table[["ratio", "gap"]].to_numpy().tolist() == [[0.25, 3]]


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.LDA, gc.QDA])
@pytest.mark.parametrize("name", ["crabs", "ionosphere", "vowel_train"])
def test_the_defaults_keep_up_with_their_peers_on_the_hardest_tables(shared, name, kind):
    models = {"bayes": kind(), "peer": defaults.PEERS[kind][0]}
    results = defaults.table_scores(name, *load(name), models, kind, (20, 5))
    assert defaults.against(results, "bayes", "peer")["gap"].max() <= defaults.WORST_GAP_TARGET
