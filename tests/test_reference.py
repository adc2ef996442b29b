"""Probabilities computed by R on fixed splits."""

import json

import numpy as np
import pandas as pd
import pytest

import genclf as gc

FLAT = {"prior": "flat", "label_prior": "empirical", "inference": "exact"}


def models_for(case, y):
    kind = case["kind"]
    if kind.startswith("nb_laplace"):
        settings = [(1 + case["laplace"], "map"), (case["laplace"], "exact")]
        return [
            gc.NaiveBayes(gc.Categorical(c), label_prior="empirical", inference=i)
            for c, i in settings
        ]
    if kind in ("glm", "multinom"):
        return [gc.LogisticRegression(alpha=0)]
    model = gc.LDA if kind.startswith("lda") else gc.QDA
    if kind.endswith("loo"):
        return [model(inference="mle", label_prior=y.value_counts(normalize=True))]
    return [model(**FLAT) if kind.endswith("exact") else model(inference="mle")]


@pytest.mark.filterwarnings("ignore::genclf.UnseenCategoryWarning")
def test_every_case_matches_r(shared, subtests):
    folder = shared / "reference"
    cases = json.loads((folder / "index.json").read_text())
    assert len(cases) > 50
    for case in cases:
        with subtests.test(case["name"]):
            train, test, expected = (
                pd.read_csv(folder / case[key]) for key in ("train", "test", "expected")
            )
            X, y = train[case["features"]], train["label"]
            for model in models_for(case, y):
                model.fit(X, y)
                is_loo = case["kind"].endswith("loo")
                found = (
                    gc.loo(model, X, y).proba if is_loo else model.predict_proba(test[X.columns])
                )
                tolerance = {"glm": 1e-5, "multinom": 1e-3}.get(case["kind"], 1e-8)
                np.testing.assert_allclose(
                    found, expected[model.classes_.astype(str)], rtol=0, atol=tolerance
                )
