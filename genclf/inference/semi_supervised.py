"""Learn from rows without a label, by summing over the labels that they could have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.probabilities import softmax
from genclf.data.table import Table
from genclf.inference.block_target import UnlabeledCells
from genclf.inference.closed_form import Estimate, solve
from genclf.inference.settings import Plan
from genclf.likelihoods.base import Block, Declaration
from genclf.model import Model
from genclf.runtime.progress import progress_bar
from genclf.statistics.base import Statistics
from genclf.statistics.summary import Summary, summarise_coded

_TOLERANCE = 1e-7  # on any row's class probability
_MAX_STEPS = 1000


@dataclass(frozen=True)
class Unlabeled:
    table: Table
    weights: np.ndarray

    def categories(self, declarations: Sequence[Declaration], classes: Levels) -> Summary:
        """An empty summary that lists the categories and words of these rows."""
        labels = Labels(np.zeros(len(self.table), dtype=np.intp), None, max(len(classes), 1))
        summary = summarise_coded(declarations, self.table, labels, classes or (None,))
        return summary.emptied().over(classes)

    def cells(self, model: Model) -> UnlabeledCells:
        cells = [block.tensor(self.table, {}) for block in model.blocks[1:]]
        return UnlabeledCells(cells, torch.tensor(self.weights))


def expectation_maximisation(
    model: Model, plan: Plan, unlabeled: Unlabeled
) -> tuple[list[Estimate], bool]:
    """Estimates from the expected statistics at the mode, and whether EM converged."""
    table, n_classes = unlabeled.table, len(model.classes)
    values = [block.read(table, {}) for block in model.blocks]
    present = [block.likelihood.observed_rows(block, table) for block in model.blocks]
    observed = [np.ones(len(table), dtype=bool) if rows is None else rows for rows in present]

    def responsibilities(estimates: list[Estimate]) -> np.ndarray:
        joint = np.zeros((len(table), n_classes))
        for estimate, cells, rows in zip(estimates, values, observed, strict=True):
            joint[rows] += estimate.density.evidence(cells)[rows]
        return softmax(joint)

    def expected(block: Block, cells: np.ndarray, weights: np.ndarray) -> Statistics:
        statistics = block.statistics
        for label, column in enumerate(weights.T):
            labels = Labels(np.full(len(table), label), column, n_classes)
            statistics = statistics + block.reduce(cells, labels)
        return statistics

    def solve_all(plan: Plan, shares: np.ndarray) -> list[Estimate]:
        weights = shares * unlabeled.weights[:, None]
        return [
            solve(block, plan, model.classes, expected(block, cells, weights * rows[:, None]))
            for block, cells, rows in zip(model.blocks, values, observed, strict=True)
        ]

    # The predictive is finite for every row, even where the labelled rows alone have no mode.
    shares = responsibilities(
        [solve(block, Plan.of("auto"), model.classes) for block in model.blocks]
    )
    with progress_bar("EM", None) as advance:
        for _ in range(_MAX_STEPS):
            estimates = solve_all(plan, shares)
            shares, previous = responsibilities(estimates), shares
            advance()
            if np.abs(shares - previous).max() < _TOLERANCE:
                return estimates, True
    return estimates, False
