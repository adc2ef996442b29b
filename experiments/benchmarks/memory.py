"""Time and memory from a million rows to ten million."""

from functools import partial

import genclf as gc
from experiments.benchmarks import data
from experiments.benchmarks.harness import extra_megabytes, header, milliseconds, row, seconds


def main(only: str) -> None:
    header("model", "rows", "fit ms", "extra MB", "predict_proba ms", "extra MB")
    tables = {
        "50 columns": (
            partial(data.gaussian, width=50, n_classes=10),
            [gc.NaiveBayes, gc.LDA, gc.QDA],
        ),
        "mixed frame": (data.mixed_frame, [gc.NaiveBayes]),
    }
    for name, (table, models) in tables.items():
        for n_rows in (1_000_000, 10_000_000) if only in name else ():
            X, y = table(n_rows)
            for model in (make() for make in models):
                cells = []
                for call in (partial(model.fit, X, y), partial(model.predict_proba, X)):
                    cells += [milliseconds(seconds(call)), f"{extra_megabytes(call):.0f}"]
                row(f"{type(model).__name__}, {name}", f"{n_rows:,}", *cells)
