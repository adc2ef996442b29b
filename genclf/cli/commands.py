"""What each command does."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import genclf as gc
from genclf.cli import display, models
from genclf.cli.models import Inference, Model
from genclf.cli.output import check_destination, whole_or_nothing, write_predictions
from genclf.cli.reading.prediction import read_for_prediction
from genclf.cli.reading.table import Table, Watch
from genclf.cli.reading.training import TrainingTable, read_training
from genclf.data.datasets import PENGUINS_CREDIT, load_penguins
from genclf.data.table import as_table

PROBABILITIES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Reading:
    """The user's word on how to read the columns."""

    drop: Sequence[str]
    categorical: Sequence[str]
    text: Sequence[str]
    numeric: Sequence[str]
    decimal: str | None

    def of(self, file: Path, target: str, watch: Watch) -> TrainingTable:
        return read_training(file, target, **asdict(self), watch=watch)


def compare(
    file: Path,
    target: str,
    reading: Reading,
    chosen: Sequence[Model] | None,
    folds: int,
    report: Path | None,
) -> None:
    check_destination(report, file)
    with display.watching_passes() as watch:
        data = reading.of(file, target, watch)
        X, y = data.whole()
    if not chosen:
        # With no numbers, LDA and QDA are naive Bayes.
        has_numbers = any(column.kind == "number" for column in data.table.columns)
        chosen = [m for m in models.USUAL if has_numbers or m not in (Model.lda, Model.qda)]
    comparison = _compare(models.contenders(chosen, **data.declared), X, y, folds, report)
    display.print_reading(data)
    display.print_comparison(comparison, folds)
    if report:
        print(f"\nWrote the report to {report}")


def fit(
    file: Path, target: str, reading: Reading, model: Model, inference: Inference, out: Path
) -> None:
    if model not in models.GENERATIVE and inference is not Inference.auto:
        raise ValueError(f"--inference applies to nb, lda, qda and joint, not to {model}.")
    check_destination(out, file)
    with display.watching_passes() as watch:
        data = reading.of(file, target, watch)
        classifier = models.build(model, inference, **data.declared)
        if model in models.GENERATIVE:
            classifier.fit_batches(data.batches("Fitting"))
        else:
            classifier.fit(*data.whole())
    with whole_or_nothing(out) as scratch:
        classifier.save(scratch)
    display.print_reading(data)
    print(f"\nSaved the {models.TITLES[model]} model to {out}")


def predict(model: Path, file: Path, out: Path | None, decimal: str | None) -> None:
    check_destination(out, model, file)
    classifier = gc.load(model)
    if not hasattr(classifier, "feature_names_in_"):
        raise ValueError(
            f"{model} was fitted on an array, so it has no column names to look for in {file}. "
            "Fit it on a data frame, or with genclf fit."
        )
    kinds = classifier.feature_kinds_
    categories = classifier.categories_ if "category" in kinds.values() else {}
    with whole_or_nothing(out) as scratch, display.watching_passes() as watch:
        table = read_for_prediction(file, kinds, categories, decimal=decimal, watch=watch)
        classes = classifier.classes_.tolist()
        rows = write_predictions(scratch, classes, _probabilities(classifier, table))
    if empty := table.source.empty_rows:
        print(f"Skipped {empty:,} empty row(s).", file=sys.stderr)
    if out:
        print(f"Wrote {rows:,} predictions to {out}", file=sys.stderr)


def show(model: Path) -> None:
    display.print_model(gc.load(model))


def demo(report: Path) -> None:
    import arviz as az

    check_destination(report)
    X, y = load_penguins()
    print(PENGUINS_CREDIT)
    print(
        f"Predicting the species of {len(X)} penguins from {X.shape[1]} columns, "
        f"with {X.isna().to_numpy().sum()} cells missing.",
        flush=True,
    )
    display.print_comparison(_compare(models.contenders(), X, y, 5, report), 5)
    posterior = models.build(Model.nb).fit(X, y).to_arviz()
    print("\nArviZ summary of the naive Bayes posterior: class frequencies and class means.\n")
    print(az.summary(posterior, var_names=["label_probs", "numeric_loc"], kind="stats").to_string())
    print(f"\nWrote the report to {report.resolve()}")


def _compare(
    contenders: dict[str, Any], X: pd.DataFrame, y: pd.Series, folds: int, report: Path | None
) -> pd.DataFrame:
    with whole_or_nothing(report) if report else nullcontext() as scratch:
        if scratch:
            comparison = gc.report(contenders, X, y, scratch, cv=folds)
        else:
            comparison = gc.compare(contenders, X, y, cv=folds)
        if comparison["log_loss"].isna().all():
            raise ValueError(f"No model could be scored. {comparison['note'].iloc[0]}")
    return comparison


def _probabilities(classifier: Any, table: Table) -> Iterator[np.ndarray]:
    step = max(1, PROBABILITIES_AT_ONCE // len(classifier.classes_))
    for frame in table.frames("Predicting"):
        # Columns that the model never used need not be in the file.
        rows = as_table(frame.reindex(columns=classifier.feature_names_in_))
        rows.row_numbers = frame.index.to_numpy()  # so that an error names the file's row
        for start in range(0, len(rows), step):
            yield classifier.predict_proba(rows[start : start + step])
