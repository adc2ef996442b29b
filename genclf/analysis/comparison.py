"""Cross-validate classifiers on the same folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genclf.analysis.folds import Split, Task, splits_of
from genclf.analysis.scores import SMALLEST_PROBABILITY, Predictions, known_mean, standard_error
from genclf.analysis.trials import Trial, Trials, named_models, uses_unlabeled
from genclf.runtime.arguments import seed_from
from genclf.runtime.progress import progress_bar

SCORES = (
    "log_loss",
    "log_loss_se",
    "log_loss_diff",
    "log_loss_diff_se",
    "error",
    "error_se",
    "brier",
    "calibration_error",
    "fit_seconds",
)


class Comparison(pd.DataFrame):
    """A frame that a notebook shows with its notes whole, and its names as plain text."""

    def _repr_html_(self) -> str:
        table = self.to_html(float_format="{:.4f}".format, na_rep="")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


@dataclass(frozen=True)
class CrossValidation:
    task: Task
    seed: int
    models: dict[Any, Any]
    splits: list[Split]
    table: Comparison
    predictions: dict[Any, Predictions]  # of the models that did not fail, best first
    warnings: list[str]


def compare(
    models: Any, X: Any, y: Any, cv: Any = 5, *, groups: Any = None, random_state: Any = 0
) -> pd.DataFrame:
    """Score classifiers on the same held-out rows. Lower is better, and the best is first.

    Args:
        models: A mapping from name to any scikit-learn classifier, or a list of classifiers.
            Copies are fitted.
        X: An array, a pandas or Polars frame, a tensor or a sparse matrix.
        y: A label of any type for each row.
        cv: A number of shuffled, stratified folds; a splitter; or (train, test) pairs.
        groups: Each row's group. A number of folds keeps groups whole, and standard errors count
            groups instead of rows.
        random_state: Seeds the folds, and the models that have no seed.

    Returns:
        A row for each model, with `log_loss`, its paired difference from the best
        `log_loss_diff`, `error`, the standard error `_se` of each, `brier`, `calibration_error`,
        `fit_seconds` and `note`. A model that fails has NaN scores and its message in `note`.

    Examples:
        >>> import genclf as gc
        >>> X, y = gc.load_penguins()
        >>> gc.compare({"naive": gc.NaiveBayes(), "lda": gc.LDA()}, X, y).index.tolist()
        ['lda', 'naive']
    """
    return cross_validate(models, X, y, cv, groups, random_state).table


def cross_validate(
    models: Any, X: Any, y: Any, cv: Any, groups: Any, random_state: Any
) -> CrossValidation:
    models = named_models(models)
    task = Task.of(X, y, groups, unlabeled=any(map(uses_unlabeled, models.values())))
    seed = random_state if isinstance(random_state, int) else seed_from(random_state)
    splits, trials = splits_of(task, cv, seed), Trials(task, seed)
    trials.note_unlearnable(splits)

    results: dict[Any, Trial] = {}
    with progress_bar("Cross-validating", len(models) * len(splits)) as advance:
        for name, model in models.items():
            done = []
            for split in splits:
                done.append(trials.run(name, model, split))
                advance()
                if done[-1].failure:  # scores on fewer folds would not compare
                    break
            results[name] = _pooled(done, len(splits))

    tested = np.concatenate([test for _, test in splits])
    table = _table(results, tested if task.groups is None else task.groups[tested])
    predictions = {name: kept for name in table.index if (kept := results[name].predictions)}
    trials.warn(stacklevel=3)
    return CrossValidation(task, seed, models, splits, table, predictions, trials.messages)


def _pooled(trials: list[Trial], n_splits: int) -> Trial:
    if failure := trials[-1].failure:
        return Trial(failure=f"Failed on split {len(trials)} of {n_splits}. {failure}")
    predictions = Predictions.joined([trial.predictions for trial in trials if trial.predictions])
    return Trial(predictions, float(np.mean([trial.fit_seconds for trial in trials])))


def _table(results: dict[Any, Trial], units: np.ndarray) -> Comparison:
    losses = [trial.predictions.log_losses for trial in results.values() if trial.predictions]
    ranked = sorted((each for each in losses if not np.isnan(each).all()), key=known_mean)
    best = ranked[0] if ranked else np.nan
    table = pd.DataFrame(
        [_scores(trial, best, units) for trial in results.values()],
        index=pd.Index(list(results), name="model", tupleize_cols=False),
        columns=SCORES,
        dtype=np.float64,
    )
    table["note"] = [_note(trial) for trial in results.values()]
    return Comparison(table.sort_values(["log_loss", "error"]))


def _scores(trial: Trial, best_losses: Any, units: np.ndarray) -> dict[str, float]:
    if not (predictions := trial.predictions):
        return {}
    scores = {
        "brier": known_mean(predictions.brier),
        "calibration_error": predictions.calibration_error,
        "fit_seconds": trial.fit_seconds,
    }
    for name, values in (
        ("log_loss", predictions.log_losses),
        ("log_loss_diff", predictions.log_losses - best_losses),
        ("error", predictions.mistakes),
    ):
        scores |= {name: known_mean(values), f"{name}_se": standard_error(values, units)}
    return scores


def _note(trial: Trial) -> str:
    if not trial.predictions:
        return trial.failure
    if not trial.predictions.has_probabilities:
        return "No predict_proba, so only the error is scored."
    if floored := np.count_nonzero(trial.predictions.of_truth < SMALLEST_PROBABILITY):
        return f"Log loss capped at 36 in {floored:,} of {len(trial.predictions.truth):,} tests."
    return ""
