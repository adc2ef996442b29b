"""Fit a copy of any classifier on one split, keeping its predictions, warnings and failure."""

import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from genclf.analysis.folds import Split, Task
from genclf.analysis.scores import Predictions
from genclf.data.columns import factorize, positions, recode
from genclf.data.targets import UNLABELED, as_label_column
from genclf.estimators.base import Classifier

# Examples and figures, which differ between folds in one warning. Digits in a name do not.
_PARTICULARS = re.compile(r"\([^()]*\)|(?<![\w'])-?\d[\d.,e+-]*")


def named_models(models: Any) -> dict[Any, Any]:
    """From a mapping, (name, model) pairs, a list of models or one model."""
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        listed = [models] if hasattr(models, "fit") or not np.iterable(models) else models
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


def for_labelled_rows(model: Any) -> Any:
    """Set a copy to read -1 as the class that it is, though no null label is there to say so."""
    used = [key for key, value in _settings_named(model, "unlabeled").items() if value == "use"]
    return model.set_params(**dict.fromkeys(used, "error")) if used else model


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


@dataclass(frozen=True)
class Trial:
    predictions: Predictions | None = None
    fit_seconds: float = np.nan
    failure: str = ""
    model: Any = None  # kept only from a fit on all rows


@dataclass
class Trials:
    """Runs the trials of one task, and gathers their warnings."""

    task: Task
    seed: int
    _caught: dict[tuple[Any, str], tuple[Warning, dict[Any, None]]] = field(default_factory=dict)

    def run(self, name: Any, model: Any, split: Split) -> Trial:
        return self._watched(name, lambda: self._test(self._fit(model, split[0]), *split))

    def fit_on_all(self, name: Any, model: Any) -> Trial:
        return self._watched(name, lambda: self._fit(model, np.arange(len(self.task))))

    def _watched(self, name: Any, work: Callable[[], Trial]) -> Trial:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")  # the user's own filters apply in `warn`
            try:
                trial = work()
            except Exception as error:
                trial = Trial(failure=f"{type(error).__name__}: {' '.join(str(error).split())}")
        for each in caught:
            assert isinstance(each.message, Warning)
            self._note(each.message, [name])
        return trial

    def _note(self, warning: Warning, names: Iterable[Any] = ()) -> None:
        kind = type(warning), _PARTICULARS.sub("", str(warning))
        self._caught.setdefault(kind, (warning, {}))[1].update(dict.fromkeys(names))

    @property
    def messages(self) -> list[str]:
        """Each distinct warning, with the models that gave it."""
        return [
            f"{warning} [{', '.join(map(str, names))}]" if names else str(warning)
            for warning, names in self._caught.values()
        ]

    def warn(self, stacklevel: int) -> None:
        for (warning, _), message in zip(self._caught.values(), self.messages, strict=True):
            kind = type(warning)
            named = kind.__new__(kind, message)  # __init__ may want other arguments
            vars(named).update(vars(warning))
            warnings.warn(named, stacklevel=stacklevel + 1)

    def takes_labels(self, model: Any) -> bool:
        """If not, the model is fitted on class codes."""
        return self.task.has_plain_labels or isinstance(model, Classifier) or uses_unlabeled(model)

    def _fit(self, model: Any, train: np.ndarray) -> Trial:
        task, model = self.task, fresh_copy(model, self.seed)
        if uses_unlabeled(model):
            y = task.y[train]
            if UNLABELED in task.classes and (task.codes[train] >= 0).all():
                model = for_labelled_rows(model)
        else:
            train = task.labelled(train)
            y = task.labels[task.codes[train]] if self.takes_labels(model) else task.codes[train]
        X = task.rows(train)[:, train] if _is_pairwise(model) else task.rows(train)
        start = time.perf_counter()
        model.fit(X, y)
        return Trial(fit_seconds=time.perf_counter() - start, model=model)

    def _test(self, fitted: Trial, train: np.ndarray, test: np.ndarray) -> Trial:
        task, model = self.task, fitted.model
        classes = task.classes if self.takes_labels(model) else tuple(range(len(task.classes)))
        X = task.rows(test)[:, task.labelled(train)] if _is_pairwise(model) else task.rows(test)
        predictions = predictions_of(model, X, task.codes[test], classes)
        learnable = np.isin(predictions.truth, task.codes[train])
        of_truth = np.where(learnable, predictions.of_truth, np.nan)
        return Trial(replace(predictions, of_truth=of_truth), fitted.fit_seconds)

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
            self._note(UserWarning(message))


def _is_pairwise(model: Any) -> bool:
    """Such as a precomputed kernel, whose columns are the training rows."""
    return isinstance(model, BaseEstimator) and get_tags(model).input_tags.pairwise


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
