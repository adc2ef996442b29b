import pytest

from experiments import map_against_bayes
from experiments.datasets import load


def test_the_differences_are_bayes_minus_map_on_the_same_splits():
    results = map_against_bayes.scores("wine", *load("wine"), size=3, repeats=3)
    means, differences = map_against_bayes.summarise(results)
    naive = results[results["model"] == "NaiveBayes"].set_index(["inference", "repeat"])["log_loss"]
    gaps = naive["Bayes"] - naive["MAP"]
    assert gaps.mean() < 0
    assert means.loc[("NaiveBayes", 3), ("log_loss", "MAP")] == pytest.approx(naive["MAP"].mean())
    expected = [gaps.mean(), gaps.sem(), 1]
    assert differences.loc[("NaiveBayes", 3), "log_loss"].tolist() == pytest.approx(expected)
