"""What every kind of fit can do, and the chunked pass that predicts from it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from genclf.data.chunks import Scorer, Unseen, score_chunks
from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.data.targets import class_indices
from genclf.engines.settings import Plan
from genclf.engines.target import Outcome
from genclf.inference.training_rows import check_class_counts, labelled
from genclf.likelihoods.base import Axes
from genclf.likelihoods.tracing import Points, n_points, take
from genclf.runtime.threads import spans

_MOST_PREDICTIVE_DRAWS = 8000
_CHUNK_CELLS = 2**19
_SAMPLED_CHUNK_ROWS = 256  # each row costs thousands of draws, so even a few are worth sharing out


class Fit(ABC):
    classes: Levels  # those with rows
    class_weights: np.ndarray
    plan: Plan
    seed: int
    outcome: Outcome | None  # of the numerical method, if one ran
    model: Any  # the plain Pyro model

    @property
    @abstractmethod
    def thread_safe(self) -> bool:
        """False if scoring runs Pyro."""

    @property
    @abstractmethod
    def n_sampled(self) -> int:
        """How many points the numerical method gave."""

    @abstractmethod
    def log_joint(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        """log p(x, y) as a new (rows, classes) array; up to a constant a row unless `whole`."""

    @property
    def averages_draws(self) -> bool:
        """Whether predictions have Monte Carlo error, which `replicates` measures."""
        return self.outcome is not None and self.n_sampled > 1

    @property
    def _gains_from_long_chunks(self) -> bool:
        return False

    @abstractmethod
    def replicates(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        """If it `averages_draws`: `log_joint` with a last axis of replicates, as in `Averager`."""

    @abstractmethod
    def by_draw(self, points: Points) -> Scorer:
        """A scorer of log p(x, y | point): (rows, points, classes)."""

    @abstractmethod
    def draws(self, n_draws: int, seed: int | None = None) -> Points:
        """Posterior draws of every site, or a point fit's one point. By default, from its seed."""

    @abstractmethod
    def encode(self, table: Table, unseen: Unseen) -> torch.Tensor: ...

    @abstractmethod
    def axes(self) -> Axes: ...

    @abstractmethod
    def _check_features(self, table: Table, labels: Labels) -> None: ...

    def check_training_rows(self, table: Table, y: Any) -> np.ndarray:
        """Each row's class index (-1 if unlabeled), once the rows match the fit's statistics."""
        codes = class_indices(y, self.classes, len(table), allow_missing=True)
        labels = labelled(codes, len(self.classes))
        check_class_counts(labels, self.class_weights, self.classes)
        self._check_features(table, labels)
        return codes

    def map_rows(
        self,
        scorer: Scorer,
        table: Table,
        shape: tuple[int, ...],
        cells: int = 0,
        dtype: Any = np.float64,
    ) -> np.ndarray:
        """Score chunk by chunk into a (rows, *shape) array. A row needs `cells` of working room."""
        per_row = max(table.cells_per_row, 3 * len(self.classes))
        n_rows = max(int(_CHUNK_CELLS / per_row), table.fewest_rows)
        n_rows = min(n_rows, 8 * _CHUNK_CELLS // max(cells, 1))
        if self.averages_draws and self.thread_safe and not self._gains_from_long_chunks:
            n_rows = min(n_rows, _SAMPLED_CHUNK_ROWS)
        out = np.empty((len(table), *shape), dtype=dtype)
        return score_chunks(scorer, table, spans(len(table), n_rows), out, self.thread_safe)


def thinned(points: Points, n_draws: int) -> Points:
    """Evenly spaced draws, repeated if there are too few."""
    return take(points, np.arange(n_draws) * n_points(points) // n_draws)


def for_prediction(points: Points, plan: Plan) -> Points:
    n_draws = n_predictive_draws(n_points(points), plan)
    return points if n_draws == n_points(points) else thinned(points, n_draws)


def n_predictive_draws(n_sampled: int, plan: Plan) -> int:
    """A user who asks for a number of draws gets them all."""
    is_chosen = getattr(plan.engine, "draws", None) is not None
    return n_sampled if is_chosen else min(n_sampled, _MOST_PREDICTIVE_DRAWS)


def check_possible(log_joint: np.ndarray, table: Table) -> np.ndarray:
    if not np.isfinite(log_joint.sum()):
        impossible = ~np.isfinite(log_joint.max(axis=-1)).reshape(len(log_joint), -1).all(axis=1)
        if impossible.any():
            raise ValueError(
                f"Row {table.row_numbers[int(impossible.argmax())]} is impossible under every "
                "class: each gives probability zero to one of its values. Use a likelihood whose "
                "support covers it. An 'mle' fit does that to whatever it has not seen; use "
                "inference='auto' or inference='map'."
            )
    return log_joint
