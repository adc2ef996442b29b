"""The fit of a model made of blocks."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from genclf.data.chunks import Scorer, Unseen
from genclf.data.labels import Labels
from genclf.data.table import Matrix, Table
from genclf.densities.averager import N_REPLICATES, Averager
from genclf.densities.base import Density
from genclf.densities.draw_average import DrawAverage
from genclf.engines.settings import Plan
from genclf.engines.target import Outcome
from genclf.inference.closed_form import Estimate, solve
from genclf.inference.fit import Fit, n_predictive_draws
from genclf.inference.training_rows import check_block
from genclf.likelihoods.base import CLASS_AXIS, Axes
from genclf.likelihoods.label import LabelPrior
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
        sampled = self.outcome is not None or any(each.components for each in self.estimates)
        return self.used_unlabeled and sampled and not self.plan.is_point

    @property
    def averages_draws(self) -> bool:
        return super().averages_draws if self.outcome else self.coupled

    @property
    def _gains_from_long_chunks(self) -> bool:
        """Each component has an overhead, and features averaged apart share work among rows."""
        if self.coupled:
            return not self.outcome
        densities = (estimate.density for estimate in self.estimates)
        return any(isinstance(each, DrawAverage) and each.by_feature for each in densities)

    def _check_idle_cells(self, table: Table, unseen: Unseen) -> None:
        for block in self.model.idle_blocks:
            block.read(table, unseen)

    def log_joint(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        if self.averages_draws:
            return self.replicates(table, unseen, whole)[:, :, 0].copy()
        self._check_idle_cells(table, unseen)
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

    def replicates(self, table: Table, unseen: Unseen, whole: bool = True) -> np.ndarray:
        self._check_idle_cells(table, unseen)
        if self.coupled:
            average = self._average_over_draws if self.outcome else self._average_over_components
            return average(table, unseen)
        total = np.zeros((len(table), len(self.classes), N_REPLICATES))
        for estimate in self.estimates:
            density, score = estimate.density, estimate.block.score
            if isinstance(density, DrawAverage):
                total += score(density.replicates, table, unseen)
            else:
                kernel = density.log_prob if whole else density.evidence
                total += score(kernel, table, unseen)[:, :, None]
        return total

    @cached_property
    def _joint_scorer(self) -> "DrawScorer":
        return DrawScorer(self.model, self.draws(n_predictive_draws(self.n_sampled, self.plan)))

    @cached_property
    def _predictives(self) -> list[list[Density]]:
        """Each block's, under each component of the mixture."""
        return [
            [program.predictive() for program in each.components] or [each.density]
            for each in self.estimates
        ]

    def _average_over_components(self, table: Table, unseen: Unseen) -> np.ndarray:
        n_components = max(map(len, self._predictives))
        found = np.empty((len(table), len(self.classes), N_REPLICATES))
        for rows in spans(len(table), 2**22 // (n_components * len(self.classes))):
            terms = np.zeros((rows.stop - rows.start, n_components, len(self.classes)))
            for block, densities in zip(self.model.blocks, self._predictives, strict=True):
                terms += block.score(partial(_under_each, densities), table[rows], unseen)
            found[rows] = Averager.joint(n_components).replicates(terms[..., None])
        return found

    def _average_over_draws(self, table: Table, unseen: Unseen) -> np.ndarray:
        averager = Averager.joint(self._joint_scorer.n_points)
        found = np.empty((len(table), len(self.classes), N_REPLICATES))
        for rows in spans(len(table), 2**20 // (averager.n_draws * len(self.classes))):
            found[rows] = averager.replicates(self._joint_scorer(table[rows], unseen)[..., None])
        return found

    def by_draw(self, points: Points) -> Scorer:
        return DrawScorer(self.model, points)

    def draws(self, n_draws: int, seed: int | None = None) -> Points:
        seed = self.seed if seed is None else seed
        # A mixture's draws come one component after another. Shuffled, they serve as chains.
        order = np.random.default_rng(seed).permutation(n_draws)
        return {
            f"{estimate.block.name}_{site}": values[order] if estimate.components else values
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

    def with_components_drawn(self) -> "BlockFit":
        """Until then, they refer to the rows."""
        if not any(each.components for each in self.estimates):
            return self
        drawn = tuple(replace(each, components=tuple(each.components)) for each in self.estimates)
        return replace(self, estimates=drawn)

    def without_rows(self) -> "BlockFit":
        blocks = tuple(
            replace(block, statistics=block.statistics.without_rows())
            for block in self.model.blocks
        )
        estimates = tuple(replace(e, block=b) for e, b in zip(self.estimates, blocks, strict=True))
        return replace(self, model=replace(self.model, blocks=blocks), estimates=estimates)


def _under_each(densities: list[Density], values: Matrix) -> np.ndarray:
    return np.stack([density.log_prob(values) for density in densities], axis=1)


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
