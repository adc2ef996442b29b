"""Fit a copy of any classifier on one split, keeping its predictions, warnings and failure."""

import re
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from genclf.analysis.folds import Split, Task
from genclf.analysis.scores import Predictions
from genclf.data.columns import factorize, positions, recode
from genclf.data.labels import as_label_column
from genclf.estimators.base import Classifier

_PARTICULARS = re.compile(r"\([^()]*\)|\d[\d.,e+-]*")  # what differs between folds in one warning


def named_models(models: Any) -> dict[Any, Any]:
    """From a mapping, (name, model) pairs, a list of models or one model."""
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        listed = models if np.iterable(models) and not hasattr(models, "fit") else [models]
        pairs = [
            each if isinstance(each, tuple) else (" ".join(repr(each).split()), each)
            for each in listed
        ]
    if not pairs:
        raise ValueError("There are no models. Pass a mapping such as {'lda': LDA()}.")
    for name, model in pairs:
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise ValueError(f"Model {name!r} must be a classifier such as LDA(), not {model!r}.")
    name, uses = Counter(name for name, _ in pairs).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"Two models are named {name!r}. Pass a mapping with a name for each.")
    return dict(pairs)


def uses_unlabeled(model: Any) -> bool:
    return "use" in _settings_named(model, "unlabeled").values()


def _settings_named(model: Any, name: str) -> dict[str, Any]:
    settings = model.get_params() if hasattr(model, "get_params") else {}
    return {key: value for key, value in settings.items() if key.split("__")[-1] == name}


def fresh_copy(model: Any, seed: int) -> Any:
    """Unfitted, and seeded where the user gave no seed, so that results repeat."""
    model = clone(model, safe=False)
    unset = [key for key, value in _settings_named(model, "random_state").items() if value is None]
    return model.set_params(**dict.fromkeys(unset, seed)) if unset else model


@dataclass(frozen=True)
class Trial:
    predictions: Predictions | None = None
    fit_seconds: float = np.nan
    failure: str = ""


@dataclass
class Trials:
    """Runs the trials of one task, and gathers their warnings."""

    task: Task
    seed: int
    _caught: dict[tuple[type, str], tuple[Warning, dict[Any, None]]] = field(default_factory=dict)

    def run(self, name: Any, model: Any, split: Split) -> Trial:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                trial = self._fit_and_predict(fresh_copy(model, self.seed), *split)
            except Exception as error:
                trial = Trial(failure=f"{type(error).__name__}: {' '.join(str(error).split())}")
        for each in caught:
            assert isinstance(each.message, Warning)
            self.note(each.message, [name])
        return trial

    def note(self, warning: Warning, names: Iterable[Any] = ()) -> None:
        kind = type(warning), _PARTICULARS.sub("", str(warning))
        self._caught.setdefault(kind, (warning, {}))[1].update(dict.fromkeys(names))

    def warn(self, stacklevel: int) -> list[str]:
        """Raise each distinct warning once, after the names of the models that gave it."""
        for warning, names in self._caught.values():
            if names:
                warning.args = (f"{', '.join(map(str, names))}: {warning}",)
            warnings.warn(warning, stacklevel=stacklevel + 1)
        return [str(warning) for warning, _ in self._caught.values()]

    def _fit_and_predict(self, model: Any, train: np.ndarray, test: np.ndarray) -> Trial:
        task = self.task
        takes_labels = task.has_plain_labels or isinstance(model, Classifier)
        if uses_unlabeled(model):
            takes_labels, y = True, task.y[train]
        else:
            train = task.labelled(train)
            y = task.labels[task.codes[train]] if takes_labels else task.codes[train]
        classes = task.classes if takes_labels else tuple(range(len(task.classes)))
        X, new = task.rows(train), task.rows(test)
        if isinstance(model, BaseEstimator) and get_tags(model).input_tags.pairwise:
            X, new = X[:, train], new[:, train]

        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start

        predictions = predictions_of(model, new, task.codes[test], classes)
        learnable = np.isin(predictions.truth, task.codes[train])
        of_truth = np.where(learnable, predictions.of_truth, np.nan)
        return Trial(replace(predictions, of_truth=of_truth), seconds)

    def note_unlearnable(self, splits: Iterable[Split]) -> None:
        """Warn of test rows whose class has no training row."""
        codes = self.task.codes
        missed = [test[~np.isin(codes[test], codes[train])] for train, test in splits]
        if len(rows := np.unique(np.concatenate(missed))):
            classes = [self.task.classes[code] for code in np.unique(codes[rows])]
            more = f" and {len(classes) - 10:,} more" if len(classes) > 10 else ""
            message = (
                f"Rows tested when no training row had their class: {len(rows):,}, of "
                f"{classes[:10]}{more}. They count as mistakes for every model, and are left out "
                "of the log loss."
            )
            self.note(UserWarning(message))


def predictions_of(model: Any, X: Any, truth: np.ndarray, classes: tuple[Any, ...]) -> Predictions:
    """A fitted model's predictions, as positions among `classes`."""

    def as_codes(labels: Any) -> np.ndarray:
        codes, found = factorize(as_label_column(labels))
        places = positions(found, classes)
        if (places < 0).any():
            raise ValueError(f"The model predicts {found[places.argmin()]!r}, which is no class.")
        return recode(codes, places)

    if not hasattr(model, "predict_proba"):
        return Predictions.of_labels(truth, as_codes(model.predict(X)))
    proba = np.asarray(model.predict_proba(X), dtype=np.float64)
    if not ((proba > -1e-6).all() and np.allclose(proba.sum(axis=1), 1, atol=1e-3)):
        raise ValueError("predict_proba gave NaN, negative numbers or rows that do not sum to 1.")
    predictions = Predictions.of_probabilities(truth, proba, as_codes(model.classes_))
    if isinstance(model, Classifier) or not hasattr(model, "predict"):
        return predictions
    return replace(predictions, predicted=as_codes(model.predict(X)))
