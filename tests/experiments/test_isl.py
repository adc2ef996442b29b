import numpy as np
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from experiments import isl, isl_tables
from experiments.datasets import load


def test_k_is_the_best_by_leaving_one_out():
    X, y = isl.two_clouds(isl.NONE, isl.NONE, 0.8, 20, np.random.default_rng(1))
    ks = [1, 3, 5, 7, 9]
    scores = [cross_val_score(KNeighborsClassifier(k), X, y, cv=LeaveOneOut()).sum() for k in ks]
    assert isl.best_k(X, y) == ks[np.argmax(scores)]


def test_each_shape_of_data_favours_the_model_that_assumes_it():
    crossed = isl.scenario_errors("4 opposite correlations", repeats=10)
    assert crossed.drop(columns="scenario").median().idxmin() == "QDA"
    correlated = isl.scenario_errors("2 correlated", repeats=10)
    assert correlated["LDA"].median() < correlated["naive Bayes"].median()


def test_default_matches_to_the_count_with_unbiased_variances(shared):
    table = isl_tables.default(*load("default"))
    assert table["ours, unbiased variance"].tolist() == table["published"].tolist()
    assert table["ours"][table["ours"] != table["published"]].tolist() == ["9431 / 138 / 236 / 195"]


def test_smarket_matches_to_the_count(shared):
    table = isl_tables.smarket(*load("smarket"))
    assert table["ours"].tolist() == table["published"].tolist()
    assert table.loc["NaiveBayes", "ours, unbiased variance"] == "28 / 20 / 83 / 121"


def test_the_vowels_match_to_the_count(shared):
    table = isl_tables.vowel(load("vowel_train"), load("vowel_test"))
    assert table["ours"].tolist() == table["published"].tolist()
    assert table["our errors"].tolist() == ["252, 308", "167, 257", "6, 244", "118, 237"]
