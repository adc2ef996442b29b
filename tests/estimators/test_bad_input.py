import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import genclf as gc

X = pd.DataFrame({"a": [1.0, 2, 4, 7, 8, 11], "b": [3.0, 1, 4, 1, 5, 9]})
y = ["low"] * 3 + ["high"] * 3


def with_cell(value):
    changed = X.copy()
    changed.loc[4, "b"] = value
    return changed


def blocks(*features):
    return gc.GenerativeClassifier(list(features))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (gc.QDA(), (with_cell(np.inf), y), "column 'b', row 4 is inf"),
        (gc.NaiveBayes(gc.Categorical()), (with_cell(np.inf), y), "column 'b', row 4 is inf"),
        (gc.QDA(), (with_cell(1e200), y), "'b', row 4.*too large"),
        (gc.QDA(), (X, [*y[:5], None]), "label of row 5 is missing"),
        (gc.QDA(), (X, y[:5]), "6 rows but y has 5"),
        (gc.QDA(), (X[:0], []), "empty"),
        (gc.QDA(), (X, y, [1, 1, -1, 1, 1, 1]), "sample_weight of row 2 is -1"),
        (gc.QDA(), (X, y, np.zeros(6)), "weight of zero"),
        (gc.QDA(), (X.set_axis(["a", "a"], axis=1), y), "'a' is used twice"),
        (gc.QDA(), (np.ones((40, 1)), np.linspace(0, 1, 40)), "continuous"),
        (gc.QDA(inference="gibbs"), (X, y), "inference must be one of"),
        (gc.QDA(inference=gc.NUTS(draws=0)), (X, y), "draws must be a whole number"),
        (gc.QDA(inference="exact"), (with_cell(np.nan), y), "'numeric' has missing cells"),
        (
            gc.QDA(inference="mle"),
            (X.assign(c=[1.0, 1, 1, 2, 0, 5]), y),
            "class 'high'.*singular.*default prior",
        ),
        (
            gc.NaiveBayes(inference="mle"),
            (X.assign(c=[1.0, 1, 1, 2, 0, 5]), y),
            "class 'low', feature 'c'",
        ),
        (gc.QDA(prior="jeffreys"), (X, y), "prior must be"),
        (gc.QDA(prior=gc.GaussianPrior(0, 1, 0.5, 1)), (X, y), "df must be more than 1"),
        (gc.QDA(prior=gc.GaussianPrior([0, 0, 0], 1, 5, 1)), (X, y), "mean has shape"),
        (gc.QDA(label_prior={"low": 1.0}), (X, y), "no probability for class 'high'"),
        (gc.QDA(label_prior={"low": 0.5, "hihg": 0.5}), (X, y), "unknown class 'hihg'"),
        (gc.QDA(label_prior={"low": 0.5, "high": 0.7}), (X, y), "sum to 1"),
        (
            gc.NaiveBayes(),
            (sparse.csr_array(with_cell(-2)), y),
            "column 'x1', row 4 is -2.*negative",
        ),
        (gc.NaiveBayes(gc.Poisson()), (with_cell(0.5), y), "'b', row 4.*whole counts"),
        (gc.NaiveBayes(gc.LogNormal()), (with_cell(0), y), "'b', row 4.*positive"),
        (gc.NaiveBayes(gc.Bernoulli()), (X, y), "'b', row 0.*binarize"),
        (gc.NaiveBayes(gc.Categorical(0)), (X, y), "concentration must be a positive"),
        (gc.NaiveBayes(gc.Categorical(1), inference="map"), (X, y), "boundary"),
        (gc.NaiveBayes(gc.StudentT(), inference="exact"), (X, y), "'features' is not conjugate"),
        (gc.NaiveBayes(gc.Normal()), (X.assign(c="word"), y), "column 'c', row 0 holds 'word'"),
        (gc.JointBayes(), (np.eye(40, dtype=bool), [0, 1] * 20), "joint table is too large"),
        (
            blocks(("n", gc.Normal(), ["a"]), ("m", gc.Normal(), [0])),
            (X, y),
            "'a' is also in block 'n'",
        ),
        (blocks(("n", gc.Normal(), ["aa"])), (X, y), "no column 'aa'. Did you mean 'a'"),
        (blocks(("y", gc.Normal(), ["a"])), (X, y), "name 'y' cannot be used"),
        (blocks(("n", gc.Normal, ["a"])), (X, y), "needs a likelihood"),
        (blocks(("t", gc.Text(), ["a"])), (X, y), "'a' is declared as text"),
    ],
)
def test_fit_names_the_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(X[["b", "a"]]), "'b' stands where 'a' stood"),
        (lambda m: m.predict(X.rename(columns={"b": "c"})), "unseen at fit time:\n- c"),
        (lambda m: m.predict(np.ones((2, 3))), "3 features"),
        (lambda m: m.predict(with_cell(-np.inf)), "column 'b', row 4 is -inf"),
        (lambda m: m.predict(X, costs=np.ones((3, 3))), r"costs has shape \(3, 3\)"),
        (lambda m: m.sample(3, label="middle"), "'middle' is not among"),
        (lambda m: m.with_label_prior({"low": 0.5, "middle": 0.5}), "unknown class 'middle'"),
        (lambda m: m.predict_interval(X, prob=90), "between 0 and 1"),
        (lambda m: m.log_marginal_likelihood(), "scaled from these same rows"),
    ],
)
def test_a_fitted_model_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(gc.QDA().fit(X, y))


def test_a_failure_leaves_the_fit_as_it_was():
    model = gc.QDA(inference="exact").fit(X, y)
    expected = model.predict_proba(X)
    for method in (model.fit, model.partial_fit):
        for bad in (with_cell(np.inf), with_cell(np.nan), with_cell(1e200), X.assign(c=np.inf)):
            with pytest.raises(ValueError):
                method(bad, ["new", *y[1:]])
            np.testing.assert_array_equal(model.predict_proba(X), expected)
            assert list(model.feature_names_in_) == ["a", "b"]


LIMITS = """
import resource, numpy as np, pandas as pd, scipy.sparse, genclf as gc
gc.QDA().fit(np.eye(4), [0, 0, 1, 1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
rng, rows = np.random.default_rng(0), np.arange(1_000_000)
for model, X, y in [
    (gc.QDA(), np.ones((len(rows), 2)), rng.normal(size=len(rows))),
    (gc.NaiveBayes(), pd.DataFrame({"id": rows.astype(str)}), rows % 2),
    (gc.LDA(), scipy.sparse.eye(200_000), rows[:200_000] % 2),
    (gc.QDA(), np.ones((200, 3000)), rows[:200] % 100),
    (gc.JointBayes(), np.eye(64, dtype=bool), rows[:64] % 2),
    (gc.NaiveBayes(), scipy.sparse.eye(10_000, 1_000_000), rows[:10_000] % 5000),
]:
    try:
        model.fit(X, y)
    except ValueError as error:
        print("limit" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
def test_limits_refuse_before_allocating():
    result = subprocess.run([sys.executable, "-c", LIMITS], capture_output=True, text=True)
    assert result.stdout.split() == ["True"] * 6, result.stderr


def test_a_batch_may_not_change_types():
    model = gc.NaiveBayes().partial_fit(X.assign(b=None), np.int8([0, 0, 0, 1, 1, 1]))
    with pytest.raises(ValueError, match="'b' holds numbers here"):
        model.partial_fit(X, [0, 1] * 3)
    with pytest.raises(ValueError, match="Convert them to one type"):
        model.partial_fit(X.assign(b="word"), ["0", "1"] * 3)
    assert model.partial_fit(X.assign(b="word"), [300] * 6).classes_.tolist() == [0, 1, 300]


def test_a_selector_gives_names_even_if_they_are_integers():
    model = blocks(("n", gc.Normal(), lambda table: table.columns[:1]))
    assert list(model.fit(X.set_axis([1, 0], axis=1), y).feature_kinds_) == ["1"]
