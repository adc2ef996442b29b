"""What the commands show. Results go to standard output; progress goes to standard error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from genclf.cli.reading.source import Batch
    from genclf.cli.reading.table import Watch
    from genclf.cli.reading.training import TrainingTable


@contextmanager
def watching_passes() -> Iterator["Watch"]:
    """One bar, on a terminal only, which each pass over the file fills in turn."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Starting", total=None)

        def watch(batches: Iterator["Batch"], activity: str) -> Iterator["Batch"]:
            progress.reset(task, description=activity, total=1)
            for batch in batches:
                yield batch
                progress.update(task, completed=batch.progress)

        yield watch


def print_reading(data: "TrainingTable") -> None:
    empty = data.table.source.empty_rows
    print(f"Read {data.rows:,} rows" + (f" (and skipped {empty:,} empty):" if empty else ":"))
    _print_columns(data.table.notes)


def print_model(classifier: Any) -> None:
    if hasattr(classifier, "summary"):
        print(classifier.summary())
    else:
        print(f"{classifier!r}\nClasses: {', '.join(map(str, classifier.classes_))}")
    if hasattr(classifier, "feature_names_in_"):
        print("\nColumns that predict looks for:")
        _print_columns(classifier.feature_kinds_)


def _print_columns(notes: dict[str, str]) -> None:
    width = max(map(len, notes))
    for name, note in notes.items():
        print(f"  {name:{width}}  {note}")


def print_comparison(comparison: "pd.DataFrame", folds: int) -> None:
    print(f"\n{folds}-fold cross-validation, best first. Lower is better; (standard error).\n")
    width = max(map(len, comparison.index))
    print(f"{'':{width}}  {'log loss':15}  {'behind the best':15}  error   Brier   fit (s)")
    for name, row in comparison.iterrows():
        scores = (
            f"{row.log_loss:.4f} ({row.log_loss_se:.4f})  "
            f"{row.log_loss_diff:.4f} ({row.log_loss_diff_se:.4f})  "
            f"{row.error:.4f}  {row.brier:.4f}  {row.fit_seconds:7.2f}"
        )
        print(f"{name:{width}}  {'failed' if math.isnan(row.log_loss) else scores}")
    for name, note in comparison["note"].items():
        if note:
            print(f"{name}: {note}")
