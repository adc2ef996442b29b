"""A fitted classifier as the sections of a model file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genclf.estimators.base import Classifier
from genclf.estimators.declared import GenerativeClassifier
from genclf.estimators.discriminative import DiscriminativeClassifier
from genclf.estimators.generative import BlockClassifier
from genclf.estimators.learned import Learned
from genclf.estimators.logistic import LogisticRegression
from genclf.estimators.mlp import MLPClassifier
from genclf.estimators.presets import LDA, QDA, JointBayes, NaiveBayes
from genclf.estimators.pyro_classifier import PyroClassifier
from genclf.interop.model_file.codec import Encoder
from genclf.interop.model_file.container import FilePath, write_file
from genclf.interop.model_file.fits import (
    Section,
    block_fit_section,
    declaration_section,
    row_fit_section,
)
from genclf.interop.model_file.functions import Slots
from genclf.likelihoods.custom import PyroLikelihood
from genclf.runtime.internals import transform_output

CLASSIFIERS: dict[str, type[Classifier]] = {
    "GenerativeClassifier": GenerativeClassifier,
    "NaiveBayes": NaiveBayes,
    "LDA": LDA,
    "QDA": QDA,
    "JointBayes": JointBayes,
    "PyroClassifier": PyroClassifier,
    "LogisticRegression": LogisticRegression,
    "MLPClassifier": MLPClassifier,
}


def save(classifier: Classifier, path: FilePath) -> None:
    name = next((name for name, kind in CLASSIFIERS.items() if type(classifier) is kind), None)
    if name is None:
        raise ValueError(
            f"A {type(classifier).__name__} cannot be saved, since a file holds no code. Fit one "
            f"of genclf's own classifiers: {', '.join(CLASSIFIERS)}."
        )
    slots = Slots()
    sections = {
        "classifier": name,
        "fit": _fit_section(classifier, slots),
        "settings": _settings_section(classifier, slots),
        "output": transform_output(classifier),
        "table": classifier._schema,
        "classes": classifier.classes_,
    }
    encoder = Encoder(slots)
    write_file(path, encoder.encode(sections) | {"functions": slots.listed}, encoder.arrays)


def _fit_section(classifier: Classifier, slots: Slots) -> Section:
    if isinstance(classifier, BlockClassifier):
        for declaration in classifier._learned.declarations:
            _add_function(declaration.likelihood, declaration.name, slots)
        return _learned_section(classifier._learned)
    if isinstance(classifier, PyroClassifier):
        slots.add(classifier._fit.model.function, "model")
        slots.add(classifier.model, "model")
        return row_fit_section(classifier._fit)
    assert isinstance(classifier, DiscriminativeClassifier)
    fit = classifier._fit
    return {"terms": fit.design, "weights": fit.weights, "biases": fit.biases, "n_iter": fit.n_iter}


def _learned_section(learned: Learned) -> Section:
    learned.prepare_to_leave_memory()
    fit = learned.solved
    n_classes = len(fit.classes if fit else learned.summary.seen_classes if learned.summary else ())
    return {
        "declared": tuple(declaration_section(d, fit, n_classes) for d in learned.declarations),
        "summary": learned.summary,
        "label_dtype": learned.label_dtype,
        "label_prior": learned.label_prior,
        "inference": learned.plan,
        "seed": learned.seed,
        "solved": fit and block_fit_section(fit),
    }


def _add_function(likelihood: Any, user: str, slots: Slots) -> None:
    if isinstance(likelihood, PyroLikelihood):
        slots.add(likelihood.fn, user)


def _settings_section(classifier: Classifier, slots: Slots) -> Section:
    def selection(user: str, columns: Any, chosen: Callable[..., Any] = _of_block) -> Any:
        """A selector is written with its columns. So is a collection that a file cannot hold."""
        if not callable(columns) and _is_storable(columns):
            return columns
        places = np.asarray(chosen(classifier, user), dtype=np.intp)
        names = classifier._schema.feature_names
        listed = (places if names is None else names[places]).tolist()
        if not callable(columns):
            return listed
        slots.add(columns, user, selector=True)
        return {"selector": columns, "chose": listed}

    settings = classifier.get_params(deep=False)
    _add_function(settings.get("likelihood"), "likelihood", slots)
    if (features := settings.get("features")) is not None:
        for name, likelihood, _ in features:
            _add_function(likelihood, name, slots)
        settings["features"] = with_columns(features, selection)
    for name in ("text", "categorical"):
        if name in settings:
            settings[name] = selection(name, settings[name], _of_kind)
    if hasattr(settings.get("label_prior"), "items"):
        settings["label_prior"] = dict(settings["label_prior"].items())
    if not _is_storable(settings.get("random_state")):
        settings["random_state"] = None
    return settings


def with_columns(features: Any, change: Callable[[str, Any], Any]) -> Any:
    """`features` with `change(name, columns)` for each block's columns. Lists stay lists."""

    def like(model: Any, items: Any) -> Any:
        return list(items) if isinstance(model, list) else tuple(items)

    return like(features, (like(f, (f[0], f[1], change(f[0], f[2]))) for f in features))


def _is_storable(value: Any) -> bool:
    try:
        Encoder(Slots()).encode(value)
    except ValueError:
        return False
    return True


def _of_block(classifier: BlockClassifier, name: str) -> Any:
    return next((d.columns for d in classifier._learned.declarations if d.name == name), [])


def _of_kind(classifier: Any, argument: str) -> Any:
    """The columns that were read as `text=` or `categorical=` asks."""
    if isinstance(classifier, DiscriminativeClassifier):
        design = classifier._fit.design
        return design.texts if argument == "text" else design.categories
    blocks = ("text",) if argument == "text" else ("categorical", "joint")
    declared = classifier._learned.declarations
    return [column for each in declared if each.name.startswith(blocks) for column in each.columns]
