"""Learn from rows without a label, by summing over the labels that they could have."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.probabilities import softmax
from genclf.data.table import Matrix, Table
from genclf.engines.settings import Plan
from genclf.inference.block_target import UnlabeledCells
from genclf.inference.closed_form import Estimate, solve
from genclf.likelihoods.base import Block, Declaration
from genclf.likelihoods.program import em_memory
from genclf.model import Model
from genclf.runtime.progress import progress_bar
from genclf.statistics.base import Statistics
from genclf.statistics.summary import Summary, summarise_coded

_TOLERANCE = 1e-7  # on any row's class probability
_GOOD_START = 1e-4  # for the chains that sample a posterior
_MAX_STEPS = 1000


@dataclass(frozen=True)
class Unlabeled:
    table: Table
    weights: np.ndarray
    _read: dict[str, tuple[Matrix, np.ndarray]] = field(default_factory=dict)

    def categories(self, declarations: Sequence[Declaration], classes: Levels) -> Summary:
        """An empty summary that lists the categories, words and steps of these rows."""
        labels = Labels(
            np.zeros(len(self.table), dtype=np.intp), self.weights, max(len(classes), 1)
        )
        summary = summarise_coded(declarations, self.table, labels, classes or (None,))
        return summary.emptied().over(classes)

    def cells(self, model: Model) -> UnlabeledCells:
        cells = [block.tensor(self.table, {}) for block in model.blocks[1:]]
        return UnlabeledCells(cells, torch.tensor(self.weights))

    def read(self, block: Block) -> tuple[Matrix, np.ndarray]:
        """A block's cells, and which rows have the block at all."""
        if block.name not in self._read:
            present = block.likelihood.observed_rows(block, self.table)
            present = np.ones(len(self.table), dtype=bool) if present is None else present
            self._read[block.name] = block.read(self.table, {}), present
        return self._read[block.name]

    def shared_out(self, shares: np.ndarray) -> list[Labels]:
        """All the rows once for each class, weighted by their `shares` (rows, classes) of it."""
        return [
            Labels(np.full(len(shares), label), column * self.weights, shares.shape[1])
            for label, column in enumerate(shares.T)
        ]

    def added_to(self, block: Block, shares: np.ndarray) -> Statistics:
        """The block's statistics with these rows shared out among the classes."""
        (cells, present), statistics = self.read(block), block.statistics
        for labels in self.shared_out(shares * present[:, None]):
            statistics = statistics + block.reduce(cells, labels)
        return statistics

    def shares(self, estimates: Sequence[Estimate]) -> np.ndarray:
        """Each row's class probabilities."""
        joint: Any = 0.0
        for estimate in estimates:
            cells, present = self.read(estimate.block)
            joint = joint + np.where(present[:, None], estimate.density.evidence(cells), 0.0)
        return softmax(joint)


def expectation_maximisation(model: Model, plan: Plan, unlabeled: Unlabeled) -> list[Estimate]:
    """Estimates from the expected statistics, once the rows' class probabilities have settled."""
    # The predictive is finite for every row, even where the labelled rows alone have no mode.
    # EM stops early here, or a few labelled rows with gaps would lead to a singular covariance.
    start = Plan.of("auto")
    estimates = [solve(block, start, model.classes, tolerance=0.2) for block in model.blocks]
    shares, changes = unlabeled.shares(estimates), [1.0]

    def solved_again(last: Estimate, tolerance: float | None) -> Estimate:
        statistics = unlabeled.added_to(last.block, shares)
        return solve(last.block, plan, model.classes, statistics, last.posterior, tolerance)

    target = _TOLERANCE if plan.is_point else _GOOD_START
    with progress_bar("EM", None) as advance:
        while len(changes) < _MAX_STEPS and changes[-1] >= target:
            # Missing cells have an EM of their own, which need not run far ahead of this one.
            estimates = [solved_again(each, min(changes[-1], 1e-2)) for each in estimates]
            shares, previous = unlabeled.shares(estimates), shares
            changes.append(float(np.abs(shares - previous).max()))
            advance()
    estimates = [solved_again(replace(each, posterior=None), None) for each in estimates]
    memory = max(em_memory(changes[1:]), *(estimate.memory for estimate in estimates))
    settled = changes[-1] < (target if plan.is_point else 10 * target)
    return [
        replace(each, memory=memory, converged=each.converged and settled) for each in estimates
    ]
