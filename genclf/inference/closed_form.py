"""One block's estimate, and the closed forms that give it for conjugate blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genclf.data.columns import Levels
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.inference.cells import cells_in_turns
from genclf.inference.fit import thinned
from genclf.inference.settings import Plan
from genclf.inference.shortcuts import entries, scores
from genclf.inference.shortcuts.rows import predictive_rows
from genclf.likelihoods.base import Block
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points


@dataclass(frozen=True)
class Estimate:
    block: Block
    method: str  # "mle", "map", "exact", "approximate", "svi" or "nuts"
    density: Density  # the plug-in or the posterior predictive
    posterior: Conjugate | None = None  # from a closed form or EM
    points: Points | None = None  # from a numerical method
    converged: bool = True

    @property
    def is_point(self) -> bool:
        return self.method in ("mle", "map")

    @property
    def _closed(self) -> Conjugate | None:
        """The posterior, if it has a closed form and is more than a point."""
        return None if self.is_point else self.posterior

    def draws(self, n_draws: int, seed: int) -> Points:
        if self.posterior:
            return self.posterior.mode() if self.is_point else self.posterior.draw(n_draws, seed)
        assert self.points is not None
        return thinned(self.points, 1 if self.is_point else n_draws)

    def entry_draws(self, n_entries: int, n_draws: int, seed: int) -> Points:
        """(draws, entries): the first entries of each site, each by its own marginal."""
        if self._closed:
            return entries.entry_draws(self._closed, n_entries, n_draws, seed)
        return entries.first_entries(self.draws(n_draws, seed), n_entries)

    def simulate(self, codes: np.ndarray, n_draws: int, seed: int) -> Matrix:
        """A row of each class index. Consecutive rows take turns among the draws."""
        if self._closed:
            return predictive_rows(self._closed, self.block, codes, n_draws, seed)
        return cells_in_turns(self.block, self.draws(n_draws, seed), codes, seed)

    def score_draws(self, n_classes: int, n_draws: int, seed: int) -> scores.ScoreDraws:
        """A function from cells to draws of their log evidence: (rows, classes, draws)."""
        if self._closed:
            return scores.InGroups([self._closed], n_classes, n_draws, seed)
        return scores.at_points(self.block.program, self.draws(n_draws, seed), n_classes)

    @property
    def cells_per_draw(self) -> int:
        """The memory that `score_draws` needs for each draw, beside the scores."""
        if self._closed:
            return scores.cells_per_draw(self._closed)
        return scores.COPIES * sum(values[0].size for values in (self.points or {}).values())


def solve(block: Block, plan: Plan, classes: Levels, statistics: Any = None) -> Estimate:
    """`statistics` replaces the block's own with expected ones."""
    closed = statistics is None and not block.statistics.has_gaps
    with block.explaining(classes):
        prior = block.program.without_prior() if plan.name == "mle" else block.program
        posterior, converged = prior.solve(statistics or block.statistics)
        if plan.name == "map":
            posterior.check_interior()
        if plan.is_point:
            return Estimate(block, plan.name, posterior.plug_in(), posterior, converged=converged)
        method = "exact" if closed else "approximate"
        return Estimate(block, method, posterior.predictive(), posterior, converged=converged)


def check_has_exact_posterior(block: Block) -> None:
    if not isinstance(block.program, Conjugate):
        raise ValueError(
            f"Block {block.name!r} is not conjugate, so it has no exact posterior. Use "
            "inference='auto' to sample it."
        )
    if block.statistics.has_gaps:
        raise ValueError(
            f"Block {block.name!r} has missing cells among dependent features, so it has no exact "
            "posterior. Use inference='auto' for an approximation by EM, or inference='nuts' to "
            "sample it."
        )
