"""One table over all combinations of categorical features."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist

from genclf.data.cells import Coded
from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.tables import JointLookup, as_codes
from genclf.distributions.joint_table import JointTable, patterns
from genclf.likelihoods import dirichlet, discrete_leave_out
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.discrete_prior import table_prior
from genclf.likelihoods.program import as_classes, tensors, with_own_class
from genclf.likelihoods.tracing import Points
from genclf.statistics.base import dealt_at_random, ratio
from genclf.statistics.rows import Rows
from genclf.statistics.tallies import Combinations, check_joint_size

_PRIOR_EM_STEPS = 20  # a fixed number keeps the prior a smooth function of the counts


@dataclass(frozen=True)
class DirichletJoint(dirichlet.Poolable):
    concentration: np.ndarray  # (classes, combinations)
    sizes: tuple[int, ...]  # each feature's number of levels

    @classmethod
    def pooled(cls, statistics: Combinations, sizes: tuple[int, ...]) -> Self:
        counts = np.ones((statistics.n_classes, np.prod(sizes)))
        for _ in range(_PRIOR_EM_STEPS if statistics.has_gaps else 1):
            counts = _expected_counts(statistics, sizes, counts)
        return cls(table_prior(counts), sizes, pooled_from=counts)

    def __call__(self) -> Any:
        (concentration,) = tensors(self.concentration)
        with pyro.plate("class", len(concentration), dim=-1):
            probs = pyro.sample("probs", dist.Dirichlet(concentration), infer=self._infer)
        return JointTable(probs, self.sizes)

    def update(self, statistics: Combinations) -> Self:
        return self._plus_expected(statistics, np.ones_like(self.concentration))

    def _plus_expected(self, statistics: Combinations, probs: np.ndarray) -> Self:
        counts = _expected_counts(statistics, self.sizes, probs)
        return self._updated(counts, concentration=self.concentration + counts)

    def em_step(
        self, statistics: Combinations, posterior: Self | None, at_mode: bool
    ) -> tuple[Self, float]:
        if posterior is None:
            return self.update(statistics), np.inf
        at_mode = at_mode and self.concentration.min() >= 1  # else there is no mode
        updated = self._plus_expected(statistics, posterior._probs(at_mode))
        return updated, float(np.abs(updated.concentration / posterior.concentration - 1).max())

    def imputed(
        self, statistics: Combinations, points: Points, rng: np.random.Generator
    ) -> Combinations:
        if not statistics.has_gaps:
            return statistics
        labels, shaped = statistics.cells.labels, points["probs"].reshape(-1, *self.sizes)
        counts = np.zeros(shaped.shape)
        for rows, axes, cells in patterns(self.sizes, statistics.cells.values):
            if len(axes) < len(self.sizes):
                last = list(range(-len(axes), 0))
                moved = np.moveaxis(shaped, axes, last)  # (classes, *seen, *missing)
                tables = moved.reshape(-1, math.prod(self.sizes[axis - 1] for axis in axes))
                places = labels.codes[rows] * (len(tables) // len(shaped)) + cells
                probs = tables[places] + 1e-300
                probs /= probs.sum(axis=1, keepdims=True)
                drawn = np.zeros(tables.shape)
                np.add.at(drawn, places, dealt_at_random(labels.row_weights[rows], probs.T, rng).T)
                counts += np.moveaxis(drawn.reshape(moved.shape), last, axes)
        label, *codes = counts.nonzero()
        totals = Labels(label, counts[counts > 0], len(counts))
        return Combinations(statistics.levels, Rows(np.column_stack(codes), totals))

    def without_prior(self) -> Self:
        return type(self)(np.ones_like(self.concentration), self.sizes)

    def _probs(self, at_mode: bool) -> np.ndarray:
        return dirichlet.normalised(self._weights(self.concentration, at_mode))

    def mode(self) -> Points:
        return {"probs": self._probs(at_mode=True)[None]}

    def check_interior(self) -> None:
        if not self.is_pooled:
            dirichlet.check_interior(self.concentration)

    def density(self, points: Points) -> Density:
        return JointLookup(as_classes(points["probs"]), self.sizes)

    def predictive(self) -> Density:
        return JointLookup(self._probs(at_mode=False), self.sizes)

    def leave_out(self, values: np.ndarray, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        weights = self._weights(self.concentration, at_mode)
        by_class = JointLookup(weights, self.sizes).probability(values)
        agreeing = by_class[np.arange(len(codes)), codes]
        own = dirichlet.log_share_without_one(agreeing, weights.sum(axis=1)[codes])
        evidence = JointLookup(self._probs(at_mode), self.sizes).log_prob(values)
        evidence = with_own_class(evidence, codes, own)
        if self.is_pooled:  # a complete row is in one cell, so it can leave the prior too
            whole = ~np.isnan(values).any(axis=1)
            cells = np.ravel_multi_index(tuple(as_codes(values[whole]).T), self.sizes)
            evidence[whole] = discrete_leave_out.of_levels(self.pooled_from, cells, codes[whole])
        return evidence


def _expected_counts(
    statistics: Combinations, sizes: tuple[int, ...], probs: np.ndarray
) -> np.ndarray:
    """Each row is shared among the cells that agree with it, in proportion to `probs`."""
    labels, shaped = statistics.cells.labels, probs.reshape(len(probs), *sizes)
    share, whole = np.zeros_like(shaped), np.zeros(probs.size)
    for rows, axes, cells in patterns(sizes, statistics.cells.values):
        if not axes:
            np.add.at(whole, labels.codes[rows] * probs.shape[1] + cells, labels.row_weights[rows])
        elif len(axes) < len(sizes):  # else the rows have nothing observed
            marginal = shaped.sum(axis=tuple(axes), keepdims=True)
            places = labels.codes[rows] * marginal[0].size + cells
            weights = ratio(labels.row_weights[rows], marginal.ravel()[places])
            share += np.bincount(places, weights, marginal.size).reshape(marginal.shape)
    share *= shaped
    return share.reshape(probs.shape) + whole.reshape(probs.shape)


class JointCategorical(dirichlet.Smoothed):
    """Categorical features with one probability for every combination of their levels.

    Args:
        concentration: Of a symmetric Dirichlet prior over the combinations. The default centres
            on their frequencies over all classes.
    """

    kind = "category"
    has_term_per_feature = False

    def reduce(self, cells: Coded, labels: Labels) -> Combinations:
        return Combinations.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Combinations) -> Block:
        return Block.of_categories(declaration, statistics, self._program)

    def _program(self, statistics: Combinations) -> DirichletJoint:
        n_classes, sizes = statistics.cells.labels.n_classes, tuple(map(len, statistics.levels))
        check_joint_size(n_classes, statistics.levels)
        if self.concentration is None:
            return DirichletJoint.pooled(statistics, sizes)
        concentration = np.full((n_classes, np.prod(sizes)), float(self.concentration))
        return DirichletJoint(concentration, sizes)

    def axes(self, block: Block) -> Axes:
        cells = [", ".join(map(str, cell)) for cell in product(*block.statistics.levels)]
        return {"probs": (CLASS_AXIS, ("combination", cells))}
