"""Fit a whole Pyro model, whose parameters may depend on the row."""

import math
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
from genclf.densities.mixtures import log_sum_exp
from genclf.engines.settings import Plan
from genclf.engines.target import Outcome
from genclf.inference.contract import check_contract, check_new_rows
from genclf.inference.engines import run_engine, warn_once
from genclf.inference.fit import Fit, for_prediction, thinned
from genclf.inference.probe_rows import rows_like
from genclf.inference.row_model import RowModel
from genclf.inference.row_target import RowTarget
from genclf.inference.training_rows import check_features
from genclf.likelihoods.base import Axes
from genclf.likelihoods.tracing import Points, n_points
from genclf.runtime.threads import spans
from genclf.statistics.moments import Moments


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

    def log_joint(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        points = for_prediction(self.outcome.points, self.class_weights)
        total = np.empty((len(table), len(self.classes)))
        cells_per_row = n_points(points) * len(self.classes) * table.n_columns
        for rows in spans(len(table), 2**22 // cells_per_row):
            total[rows] = log_sum_exp(self._score(points, table[rows], unseen), axis=1)
        return total - math.log(n_points(points))

    def by_draw(self, points: Points) -> Scorer:
        return partial(self._score, points)

    def _score(self, points: Points, table: Table, unseen: Unseen) -> np.ndarray:
        x = self.encode(table, unseen)
        check_new_rows(self.model.function, x, self.model.layout, table.row_numbers)
        log_joint = self.model.by_draw(points, x)
        undefined = np.isnan(log_joint).any(axis=(1, 2))
        if undefined.any():
            raise ValueError(
                f"The log density is NaN for row {table.row_numbers[int(undefined.argmax())]}. "
                "The model must fill and mask missing cells, and its support must cover the rest."
            )
        return log_joint

    def draws(self, n_draws: int, seed: int | None = None) -> Points:
        return thinned(self.outcome.points, 1 if self.plan.is_point else n_draws)

    def encode(self, table: Table, unseen: Unseen) -> Tensor:
        return as_tensor(table)

    def axes(self) -> Axes:
        return self.site_axes

    def _check_features(self, table: Table, labels: Labels) -> None:
        names = [table.name(column) for column in range(table.n_columns)]
        check_features(self.moments, Moments.of(as_tensor(table).numpy(), labels), names)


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
    outcome = run_engine(RowTarget(model, x, y, torch.tensor(weights)[kept]), plan, seed)
    warn_once(outcome.problems)
    labels = Labels(codes.clip(min=0), weights * (codes >= 0), len(classes))
    moments = Moments.of(cells.numpy(), labels)
    probe_rows = rows_like(x.numpy())
    return RowFit(model, classes, labels.counts, plan, seed, outcome, axes, moments, probe_rows)
