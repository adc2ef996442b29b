"""The classifiers that the command line offers."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import genclf as gc


class Model(StrEnum):
    nb = "nb"
    lda = "lda"
    qda = "qda"
    joint = "joint"
    logistic = "logistic"
    mlp = "mlp"


class Inference(StrEnum):
    auto = "auto"
    exact = "exact"
    map = "map"
    mle = "mle"
    svi = "svi"
    hmc = "hmc"
    nuts = "nuts"


TITLES = {
    Model.nb: "naive Bayes",
    Model.lda: "LDA",
    Model.qda: "QDA",
    Model.joint: "joint Bayes",
    Model.logistic: "logistic regression",
    Model.mlp: "MLP",
}
GENERATIVE = {Model.nb: "NaiveBayes", Model.lda: "LDA", Model.qda: "QDA", Model.joint: "JointBayes"}
USUAL = (Model.nb, Model.lda, Model.qda, Model.logistic, Model.mlp)


def build(model: Model, inference: Inference = Inference.auto, **columns: Any) -> Any:
    """An unfitted classifier, seeded so that a command repeats its result."""
    if model in GENERATIVE:
        return getattr(gc, GENERATIVE[model])(inference=inference.value, random_state=0, **columns)
    if model is Model.mlp:
        return gc.MLPClassifier(random_state=0, **columns)
    return gc.LogisticRegression(**columns)


def contenders(models: Sequence[Model] = USUAL, **columns: Any) -> dict[str, Any]:
    """The classifiers to compare, by name: each generative one by MAP and by full posterior."""
    named = {}
    for model in models:
        if model in GENERATIVE:
            named[f"{TITLES[model]} (MAP)"] = build(model, Inference.map, **columns)
            named[f"{TITLES[model]} (posterior)"] = build(model, Inference.auto, **columns)
        else:
            named[TITLES[model]] = build(model, **columns)
    return named
