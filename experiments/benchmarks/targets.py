"""The jobs that have a target, as the peer's time over ours for fit and for predict_proba."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn import linear_model, naive_bayes, neural_network
from sklearn.datasets import load_iris

import genclf as gc
from experiments.benchmarks import data, peers
from experiments.benchmarks.harness import Job, run


def exact_and_map(model: Any, *arguments: Any) -> dict[str, Any]:
    return {
        "exact": model(*arguments, inference="exact"),
        "MAP": model(*arguments, inference="map"),
    }


def laplace_smoothed(likelihood: Any) -> gc.NaiveBayes:
    return gc.NaiveBayes(likelihood(concentration=2), label_prior="empirical", inference="map")


def jobs() -> Iterator[Job]:
    tall = partial(data.gaussian, 1_000_000, 50, 10)
    yield Job(
        "NaiveBayes",
        tall,
        exact_and_map(gc.NaiveBayes),
        {
            "sklearn": naive_bayes.GaussianNB(var_smoothing=0),
            "pomegranate": peers.Pomegranate("Normal", covariance_type="diag"),
        },
        same=gc.NaiveBayes(inference="mle"),
        targets={"exact": "4x, 4x", "MAP": "4x, 4x"},
    )
    yield Job(
        "QDA",
        tall,
        exact_and_map(gc.QDA),
        peers.qda_solvers() | {"pomegranate": peers.Pomegranate("Normal")},
        same=gc.QDA(inference="mle"),
        targets={"exact": "2x, 2x", "MAP": "2x, 2x"},
    )
    yield Job(
        "LDA",
        tall,
        exact_and_map(gc.LDA),
        peers.lda_solvers(),
        same=gc.LDA(inference="mle"),
        targets={"exact": "3x, 0.5x", "MAP": "3x, 2x"},
    )
    yield Job(
        "Categorical",
        partial(data.categories, 500_000, 30, 10),
        exact_and_map(gc.NaiveBayes, gc.Categorical()),
        {
            "sklearn": naive_bayes.CategoricalNB(),
            "pomegranate": peers.Pomegranate("Categorical"),
        },
        same=laplace_smoothed(gc.Categorical),
        targets={"exact": "5x, 2x", "MAP": "5x, 2x"},
    )
    for likelihood, peer in (
        (gc.Multinomial, naive_bayes.MultinomialNB()),
        (gc.Bernoulli, naive_bayes.BernoulliNB(binarize=None)),
    ):
        yield Job(
            likelihood.__name__,
            partial(data.documents, 200_000, 50_000, 20, presence=likelihood is gc.Bernoulli),
            exact_and_map(gc.NaiveBayes, likelihood()),
            {"sklearn": peer},
            same=laplace_smoothed(likelihood),
            targets={"exact": "2x, 1x", "MAP": "2x, 2x"},
        )
    yield Job(
        "Mixed frame",
        partial(data.mixed_frame, 1_000_000),
        {"": gc.NaiveBayes()},
        {"sklearn": peers.TwoNaiveBayes()},
        targets={"": "4x, 4x"},
    )
    yield Job(
        "MLP",
        partial(data.gaussian, 50_000, 50, 10),
        {"": gc.MLPClassifier((100,), batch_size=200, max_epochs=10, early_stopping=False)},
        {
            "sklearn": neural_network.MLPClassifier(
                (100,), batch_size=200, max_iter=10, random_state=0
            )
        },
        targets={"": "1.5x, 1x"},
    )
    for n_classes in (10, 2):
        solvers = ("lbfgs", "newton-cg", "newton-cholesky")
        yield Job(
            f"LogisticRegression, {n_classes} classes",
            partial(data.gaussian, 200_000, 50, n_classes),
            {"": gc.LogisticRegression()},
            {solver: linear_model.LogisticRegression(solver=solver) for solver in solvers},
            same=gc.LogisticRegression(),
            tolerance=0.01,  # scikit-learn stops sooner
            targets={"": "1x, 1x"},
        )
    yield Job(
        "Iris, one row",
        partial(load_iris, return_X_y=True),
        {"": gc.NaiveBayes()},
        {"sklearn": naive_bayes.GaussianNB(var_smoothing=0)},
        same=gc.NaiveBayes(inference="mle"),
        targets={"": "0.5x, 1x"},
        predict_rows=slice(1),
    )


def main(only: str) -> None:
    run(jobs(), only)
