"""Fit a whole Pyro model, whose parameters may depend on the row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genclf.data.cells import read_numbers
from genclf.data.chunks import Scorer, Unseen
from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.matrices import dense
from genclf.data.table import Table
from genclf.data.targets import Targets
from genclf.densities.averager import N_REPLICATES, Averager
from genclf.engines.run import run_engine, warn_once
from genclf.engines.settings import Plan
from genclf.engines.target import Outcome
from genclf.inference.contract import check_contract, check_new_rows
from genclf.inference.fit import Fit, thinned
from genclf.inference.probe_rows import rows_like
from genclf.inference.row_independence import check_rows_are_independent
from genclf.inference.row_model import RowModel
from genclf.inference.row_target import RowTarget
from genclf.inference.sampled import predictive_draws
from genclf.inference.training_rows import check_features
from genclf.likelihoods.base import Axes
from genclf.likelihoods.tracing import Points, n_points
from genclf.runtime.threads import spans
from genclf.statistics.moments import Moments

_TILE_CELLS = 2**20
_FEWEST_TILE_ROWS = 3  # so that no row is left alone, which a model that squeezes may fail on


@dataclass(frozen=True)
class RowFit(Fit):
    model: RowModel
    classes: Levels
    class_weights: np.ndarray
    plan: Plan
    seed: int
    outcome: Outcome
    site_axes: Axes
    moments: Moments  # of the training rows, by which to know them again
    probe_rows: np.ndarray | None = None  # made up; a file in format 1 has none

    @property
    def thread_safe(self) -> bool:
        return False

    @property
    def n_sampled(self) -> int:
        return n_points(self.outcome.points)

    @property
    def predictive(self) -> tuple[Points, Averager]:
        """The draws that predictions average over, and how."""
        return predictive_draws(self.outcome.points, self.outcome.averaging.get("rows"), self.plan)

    def log_joint(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        if self.averages_draws:
            return self.replicates(table, unseen)[:, :, 0].copy()
        total = np.empty((len(table), len(self.classes)))
        for rows in spans(len(table), 2**22 // (len(self.classes) * table.n_columns)):
            total[rows] = self._score(self.outcome.points, table[rows], unseen)[:, 0]
        return total

    def replicates(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        points, averager = self.predictive
        x, by_term = self._checked(table, unseen), averager.n_parts > 1
        found = np.empty((len(table), len(self.classes), N_REPLICATES))
        cells_per_row = averager.n_draws * len(self.classes) * table.n_columns
        for rows in spans(len(table), max(_TILE_CELLS // cells_per_row, _FEWEST_TILE_ROWS)):
            terms = self.model.terms_by_draw(points, x[rows], by_term)
            found[rows] = averager.replicates(terms)
        return _defined(found, table)

    def by_draw(self, points: Points) -> Scorer:
        return partial(self._score, points)

    def terms_by_draw(self, points: Points, table: Table, unseen: Unseen) -> np.ndarray:
        """(rows, points, classes, terms), with the terms of `RowModel.log_terms`."""
        return _defined(self.model.terms_by_draw(points, self._checked(table, unseen), True), table)

    def _score(self, points: Points, table: Table, unseen: Unseen) -> np.ndarray:
        return _defined(self.model.by_draw(points, self._checked(table, unseen)), table)

    def _checked(self, table: Table, unseen: Unseen) -> Tensor:
        x = self.encode(table, unseen)
        check_new_rows(self.model, x, self.model.layout, table.row_numbers)
        return x

    def draws(self, n_draws: int, seed: int | None = None) -> Points:
        return thinned(self.outcome.points, 1 if self.plan.is_point else n_draws)

    def encode(self, table: Table, unseen: Unseen) -> Tensor:
        return as_tensor(table)

    def axes(self) -> Axes:
        return self.site_axes

    def _check_features(self, table: Table, labels: Labels) -> None:
        names = [table.name(column) for column in range(table.n_columns)]
        check_features(self.moments, Moments.of(as_tensor(table).numpy(), labels), names)


def _defined(scores: np.ndarray, table: Table) -> np.ndarray:
    undefined = np.isnan(scores).reshape(len(scores), -1).any(axis=1)
    if undefined.any():
        raise ValueError(
            f"The log density is NaN for row {table.row_numbers[int(undefined.argmax())]}. "
            "The model must fill and mask missing cells, and its support must cover the rest."
        )
    return scores


def as_tensor(table: Table) -> Tensor:
    values = dense(read_numbers(table, np.arange(table.n_columns)))
    return torch.from_numpy(np.array(values, order="C"))


def fit_rows(
    function: Callable[..., Any], table: Table, targets: Targets, plan: Plan, seed: int
) -> RowFit:
    if plan.engine is None:
        raise ValueError("A hand-written model has no exact posterior. Use inference='auto'.")
    codes, classes, cells = targets.codes, targets.classes, as_tensor(table)
    weights = np.ones(len(table)) if targets.weights is None else targets.weights
    kept = torch.from_numpy(weights > 0)
    x, y = cells[kept], torch.tensor(codes)[kept]
    features = [table.name(column) for column in range(table.n_columns)]
    layout, axes = check_contract(function, x[y >= 0], y[y >= 0], classes, features)
    model = RowModel(function, layout)
    check_rows_are_independent(model, x, y)
    outcome = run_engine(RowTarget(model, x, y, torch.tensor(weights)[kept]), plan, seed)
    warn_once(outcome.problems)
    labels = Labels(codes.clip(min=0), weights * (codes >= 0), len(classes))
    moments = Moments.of(cells.numpy(), labels)
    probe_rows = rows_like(x.numpy())
    return RowFit(model, classes, labels.counts, plan, seed, outcome, axes, moments, probe_rows)
