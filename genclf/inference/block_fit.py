"""The fit of a model made of blocks: closed forms where they exist, an engine for the rest."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch

from genclf.data.chunks import Scorer, Unseen
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.densities.mixtures import DrawAverage, log_sum_exp
from genclf.inference.block_target import BlockTarget
from genclf.inference.closed_form import Estimate, check_has_exact_posterior, solve
from genclf.inference.engines import run_engine, warn_once
from genclf.inference.factorisation import factorises
from genclf.inference.fit import PREDICTIVE_DRAWS, Fit, for_prediction
from genclf.inference.semi_supervised import Unlabeled, expectation_maximisation
from genclf.inference.settings import Plan
from genclf.inference.target import Outcome, wanted_ess
from genclf.inference.training_rows import check_block
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block
from genclf.likelihoods.label import LabelPrior
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points, n_points
from genclf.model import Model, points_of
from genclf.runtime.threads import spans


@dataclass(frozen=True)
class BlockFit(Fit):
    model: Model
    plan: Plan
    seed: int
    estimates: tuple[Estimate, ...]  # one for each block
    outcome: Outcome | None = None
    used_unlabeled: bool = False

    @property
    def classes(self) -> Any:  # type: ignore[override]
        return self.model.classes

    @property
    def class_weights(self) -> Any:  # type: ignore[override]
        return self.model.class_weights

    @property
    def thread_safe(self) -> bool:
        return all(estimate.density.thread_safe for estimate in self.estimates)

    @property
    def n_sampled(self) -> int:
        return max(n_points(estimate.points or {}) for estimate in self.estimates)

    @property
    def coupled(self) -> bool:
        """Unlabeled rows tie the blocks' posteriors together, so draws are averaged jointly."""
        return self.used_unlabeled and self.outcome is not None and not self.plan.is_point

    def log_joint(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        for block in self.model.idle_blocks:
            block.read(table, unseen)  # only to check the cells
        if self.coupled:
            return self._average_over_draws(table, unseen)
        label, *others = (
            each.block.score(
                each.density.log_prob if whole else each.density.evidence, table, unseen
            )
            for each in self.estimates
        )
        # Class-major, since sums over a few classes are far quicker that way.
        total = np.asfortranarray(others[0]) if others else np.zeros_like(label, order="F")
        for scores in (label, *others[1:]):
            total += scores
        return total

    @cached_property
    def _joint_scorer(self) -> Scorer:
        return self.by_draw(self.draws(PREDICTIVE_DRAWS))

    def _average_over_draws(self, table: Table, unseen: Unseen) -> np.ndarray:
        total = np.empty((len(table), len(self.classes)))
        for rows in spans(len(table), 2**20 // (PREDICTIVE_DRAWS * len(self.classes))):
            total[rows] = log_sum_exp(self._joint_scorer(table[rows], unseen), axis=1)
        return total - math.log(PREDICTIVE_DRAWS)

    def by_draw(self, points: Points) -> Scorer:
        return DrawScorer(self.model, points)

    def draws(self, n_draws: int, seed: int | None = None) -> Points:
        seed = self.seed if seed is None else seed
        return {
            f"{estimate.block.name}_{site}": values
            for index, estimate in enumerate(self.estimates)
            for site, values in estimate.draws(n_draws, seed + index).items()
        }

    def encode(self, table: Table, unseen: Unseen) -> torch.Tensor:
        return self.model.encode(table, unseen)

    def axes(self) -> Axes:
        return self.model.axes()

    def _check_features(self, table: Table, labels: Labels) -> None:
        for block in self.model.blocks[1:]:
            check_block(block, table, labels)

    def with_label_prior(self, label_prior: LabelPrior) -> "BlockFit":
        model = self.model.with_label_prior(label_prior)
        label = solve(model.blocks[0], self.plan, self.classes)
        return replace(self, model=model, estimates=(label, *self.estimates[1:]))

    def without_rows(self) -> "BlockFit":
        blocks = tuple(
            replace(block, statistics=block.statistics.without_rows())
            for block in self.model.blocks
        )
        estimates = tuple(replace(e, block=b) for e, b in zip(self.estimates, blocks, strict=True))
        return replace(self, model=replace(self.model, blocks=blocks), estimates=estimates)


class DrawScorer:
    """log p(x, y | point): (rows, points, classes). Only conjugate blocks allow some `classes`."""

    def __init__(self, model: Model, points: Points, classes: slice = slice(None)) -> None:
        self.model, self.n_points = model, n_points(points)
        self.n_classes = len(model.classes[classes])
        self.parts = []
        for block in model.blocks:
            own = points_of(block, points)
            by_class = [site for site, axes in block.axes.items() if axes[:1] == (CLASS_AXIS,)]
            own |= {site: own[site][:, classes] for site in by_class}
            # A block without parameters, such as a fixed label prior, scores every class.
            self.parts.append((block, block.program.density(own), slice(None) if own else classes))

    def __call__(self, table: Table, unseen: Unseen) -> np.ndarray:
        total = np.zeros((len(table), self.n_points, self.n_classes))
        for block, density, wanted in self.parts:
            scores = block.score(density.log_prob, table, unseen)[:, wanted]
            total += scores.reshape(len(table), -1, self.n_classes)
        return total


def fit_blocks(model: Model, plan: Plan, seed: int, unlabeled: Unlabeled | None = None) -> BlockFit:
    conjugate = [isinstance(block.program, Conjugate) for block in model.blocks]
    if plan.engine is None:
        if unlabeled:
            raise ValueError(
                "With unlabeled rows there is no exact posterior. Use inference='auto'."
            )
        for block in model.blocks:
            check_has_exact_posterior(block)
    outcome, converged = None, True
    if unlabeled and plan.closed_forms and all(conjugate):
        estimates, converged = expectation_maximisation(model, plan, unlabeled)
    else:
        closed = plan.closed_forms and not unlabeled
        # Solving the conjugate blocks in any case refuses an estimate that does not exist.
        solved = {
            block.name: solve(block, plan, model.classes)
            for block in compress(model.blocks, conjugate)
        }
        rest = [block for block in model.blocks if not (closed and block.name in solved)]
        if rest:
            target = BlockTarget(rest, unlabeled.cells(model) if unlabeled else None)
            target.wanted_ess = wanted_ess(model.class_weights, bool(target.mixtures))
            outcome = run_engine(target, plan, seed)
            for block in rest:
                points = block.program.relabel(points_of(block, outcome.points))
                by_feature = not plan.is_point and factorises(block, points)
                solved[block.name] = from_points(
                    block, plan.engine_method, points, model.class_weights, by_feature
                )
            outcome = replace(outcome, points={})
        estimates = [solved[block.name] for block in model.blocks]
    problems = list(outcome.problems) if outcome else []
    if not converged or not all(estimate.converged for estimate in estimates):
        problems.append(
            "EM did not converge: too much is missing to settle it. Use inference='nuts'."
        )
    warn_once(problems)
    return BlockFit(model, plan, seed, tuple(estimates), outcome, bool(unlabeled)).without_rows()


def from_points(
    block: Block, method: str, points: Points, class_weights: np.ndarray, by_feature: bool
) -> Estimate:
    kept = for_prediction(points, class_weights)
    density = block.program.density(kept)
    if n_points(kept) > 1:
        density = DrawAverage(density, n_points(kept), len(class_weights), by_feature)
    return Estimate(block, method, density, points=points)
