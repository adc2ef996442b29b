"""One self-contained HTML page of a comparison."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genclf import plot
from genclf.analysis.comparison import CrossValidation, cross_validate
from genclf.analysis.trials import Trials
from genclf.estimators.generative import BlockClassifier
from genclf.estimators.probabilistic import ProbabilisticClassifier
from genclf.plot import style
from genclf.plot.held_out import confusion_size, draw_calibration, draw_confusion
from genclf.plot.inputs import columns_with_density
from genclf.plot.results import comparison_height
from genclf.runtime.files import replacing

_CALIBRATED_MODELS = 4
_MOST_REGIONS = 1000  # more cannot be told apart, and each class takes 0.3 MB to draw


def report(
    models: Any,
    X: Any,
    y: Any,
    path: str | PathLike[str],
    cv: Any = 5,
    *,
    groups: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Run `compare`, write its table, plots and diagnostics to one HTML file, and return its frame.

    The file needs no network and runs no script. Its plots show rows of the data. An earlier file
    at `path` is replaced only by a complete one.
    """
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError(f"Cannot write {path}. Name a file in a folder that exists.")
    with replacing(path) as scratch:
        result = cross_validate(models, X, y, cv, groups, random_state)
        scratch.write_text(_page(result), encoding="utf-8")
    return result.table


@dataclass
class _Gallery:
    pictures: list[dict[str, Any]] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)

    def add(
        self, title: str, caption: str, draw: Callable[[Axes], Any], size: Any = (6.4, 4.2)
    ) -> None:
        image = io.BytesIO()
        # The browser sets the text, so a name in any script shows, and can be read at any size.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure(size, layout="constrained")
            try:
                draw(figure.add_subplot())
                figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
            except Exception as error:  # one picture must not cost the user the comparison
                self.omitted.append(f"{title}: {error}")
                return
        data = base64.b64encode(image.getvalue()).decode()
        self.pictures.append(
            {"title": title, "caption": caption, "data": data, "wide": size[0] > 8}
        )


def _page(result: CrossValidation) -> str:
    task, best = result.task, next(iter(result.predictions), None)
    wanted = [
        name
        for name in result.predictions
        if name == best or isinstance(result.models[name], ProbabilisticClassifier)
    ]
    trials, fits, scores, views = Trials(task, result.seed), {}, _Gallery(), _Gallery()
    for name in wanted:
        trial = trials.fit_on_all(name, result.models[name])
        if trial.failure:
            views.omitted.append(f"{name}, fitted on all rows: {trial.failure}")
        elif trials.takes_labels(trial.model):
            fits[name] = trial.model
    if result.predictions:
        _draw_scores(scores, result)
    _draw_models(views, result, fits)

    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(
        n_rows=len(task),
        classes=list(zip(task.classes, np.bincount(task.codes + 1)[1:], strict=True)),
        n_splits=len(result.splits),
        n_groups=None if task.groups is None else task.groups.max() + 1,
        rows=list(result.table.itertuples()),
        rivals=_rivals(result.table),
        scores=scores,
        views=views,
        warnings=list(dict.fromkeys([*result.warnings, *trials.messages])),
        summaries={
            name: str(fit.summary())
            for name, fit in fits.items()
            if isinstance(fit, ProbabilisticClassifier)
        },
    )


def _rivals(table: pd.DataFrame) -> list[Any]:
    """The other models that are not clearly worse than the best."""
    others = table.iloc[1:].dropna(subset="log_loss")
    return others.index[~(others["log_loss_diff"] > 2 * others["log_loss_diff_se"])].tolist()


def _draw_scores(gallery: _Gallery, result: CrossValidation) -> None:
    table, size = result.table, (6.4, comparison_height(len(result.table)))
    probable = [each for each in result.predictions.items() if each[1].has_probabilities]
    if probable:
        gallery.add(
            "Log loss",
            "Each model against the best, on the same rows. A bar that crosses zero is no clear "
            "difference.",
            lambda ax: plot.comparison(table, "log_loss_diff", ax=ax),
            size,
        )
    gallery.add(
        "Error rate",
        "The share of held-out rows that got the wrong class.",
        lambda ax: plot.comparison(table, "error", ax=ax),
        size,
    )
    if leading := dict(probable[:_CALIBRATED_MODELS]):
        gallery.add(
            "Calibration",
            "The leading models. A point below the diagonal is overconfident.",
            lambda ax: draw_calibration(ax, leading, "cross-validated"),
            (6.4, 4.8),
        )
    best, made = next(iter(result.predictions.items()))
    gallery.add(
        "Confusion matrix",
        f"The held-out predictions of {best}.",
        lambda ax: draw_confusion(ax, made, result.task.classes, style.shown(best)),
        confusion_size(len(result.task.classes)),
    )


def _draw_models(gallery: _Gallery, result: CrossValidation, fits: dict[Any, Any]) -> None:
    X, y = result.task.X, result.task.y
    generative = next((each for each in fits.items() if isinstance(each[1], BlockClassifier)), None)
    if len(result.task.classes) > _MOST_REGIONS:
        gallery.omitted.append(f"Decision regions: there are more than {_MOST_REGIONS:,} classes.")
    elif fits:
        best, best_fit = next(iter(fits.items()))
        gallery.add(
            "Decision regions",
            f"{best}, over the two numeric columns that best separate the classes.",
            lambda ax: plot.decision_regions(best_fit, X, y, ax=ax),
        )
    if not generative:
        return
    name, fit = generative
    row = _worst_row(result, name)
    gallery.add(
        "Evidence",
        f"How {name} weighs the row that it found hardest when held out. Rows count from 0.",
        lambda ax: plot.evidence(fit, X, row, ax=ax),
    )
    n_rows = 1 if len(columns_with_density(fit)) <= 3 else 2
    gallery.add(
        "Class densities",
        f"What {name} expects of each column. Where curves miss the bars, try another likelihood.",
        lambda ax: plot.class_densities(fit, X, y, ax=ax),
        (12.8, 3.2 * n_rows),
    )
    gallery.add(
        "Plate diagram",
        f"The Pyro model of {name}. Shaded sites are observed.",
        lambda ax: plot.plate_diagram(fit, ax=ax),
        (12.8, 4.4),
    )


def _worst_row(result: CrossValidation, name: Any) -> int:
    tested = np.concatenate([test for _, test in result.splits])
    return int(tested[np.nan_to_num(result.predictions[name].log_losses).argmax()])
