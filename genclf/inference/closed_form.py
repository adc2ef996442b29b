"""One block's estimate, and the closed forms that give it for conjugate blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from genclf.data.columns import Levels
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.engines.settings import Plan
from genclf.engines.target import Averaging
from genclf.inference.cells import cells_in_turns
from genclf.inference.fit import thinned
from genclf.inference.shortcuts import entries, scores
from genclf.inference.shortcuts.rows import predictive_rows
from genclf.likelihoods.base import Block
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points


@dataclass(frozen=True)
class Estimate:
    block: Block
    method: str  # "mle", "map", "exact", "augmented", "approximate", "svi", "hmc" or "nuts"
    density: Density  # the plug-in or the posterior predictive
    posterior: Conjugate | None = None  # from a closed form or EM
    points: Points | None = None  # from a numerical method
    converged: bool = True
    # With missing cells or labels, the posterior is an equal mixture of these. Draws take them in
    # order, so that those of different blocks stay together.
    components: Sequence[Conjugate] = ()
    memory: float = 0.0  # as in `Solution`
    averaging: Averaging | None = None  # of the `points`; None is one joint average

    @property
    def is_point(self) -> bool:
        return self.method in ("mle", "map")

    @property
    def _closed(self) -> Sequence[Conjugate]:
        """The posterior's closed forms, if it has any and is more than a point."""
        return () if self.is_point or not self.posterior else self.components or (self.posterior,)

    def _dealt(self, n_draws: int, seed: int) -> Iterator[tuple[Conjugate, slice, int]]:
        """Each closed form that has a share of the draws, with that share and a seed."""
        n_forms = len(self._closed)
        seeds = [seed, *np.random.default_rng(seed).integers(2**31, size=n_forms - 1).tolist()]
        for index, program in enumerate(self._closed):
            start, stop = (place * n_draws // n_forms for place in (index, index + 1))
            if stop > start:
                yield program, slice(start, stop), seeds[index]

    def _gathered(self, draw: Callable[..., Points], n_draws: int, seed: int) -> Points:
        parts = [
            draw(program, share.stop - share.start, own_seed)
            for program, share, own_seed in self._dealt(n_draws, seed)
        ]
        if len(parts) == 1:
            return parts[0]
        return {site: np.concatenate([part[site] for part in parts]) for site in parts[0]}

    def draws(self, n_draws: int, seed: int) -> Points:
        if self._closed:
            return self._gathered(lambda program, *args: program.draw(*args), n_draws, seed)
        if self.posterior:
            return self.posterior.mode()
        assert self.points is not None
        return thinned(self.points, 1 if self.is_point else n_draws)

    def entry_draws(self, n_entries: int, n_draws: int, seed: int) -> Points:
        """(draws, entries): the first entries of each site, each by its own marginal."""
        if not self._closed:
            return entries.first_entries(self.draws(n_draws, seed), n_entries)
        return self._gathered(
            lambda program, *args: entries.entry_draws(program, n_entries, *args), n_draws, seed
        )

    def simulate(self, codes: np.ndarray, n_draws: int, seed: int) -> Matrix:
        """A row of each class index. Consecutive rows take turns among the draws."""
        if not self._closed:
            return cells_in_turns(self.block, self.draws(n_draws, seed), codes, seed)
        per_form = -(-n_draws // len(self._closed))
        parts = [
            predictive_rows(program, self.block, codes[rows], per_form, own_seed)
            for program, rows, own_seed in self._dealt(len(codes), seed)
        ]
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    def score_draws(self, n_classes: int, n_draws: int, seed: int) -> scores.ScoreDraws:
        """A function from cells to draws of their log evidence: (rows, classes, draws)."""
        if self._closed:
            return scores.InGroups(self._closed, n_classes, n_draws, seed)
        return scores.at_points(self.block.program, self.draws(n_draws, seed), n_classes)

    @property
    def cells_per_draw(self) -> int:
        """The memory that `score_draws` needs for each draw, beside the scores."""
        if self._closed:
            return scores.cells_per_draw(self._closed[0])
        return scores.COPIES * sum(values[0].size for values in (self.points or {}).values())


def solve(
    block: Block,
    plan: Plan,
    classes: Levels,
    statistics: Any = None,
    start: Conjugate | None = None,
    tolerance: float | None = None,
) -> Estimate:
    """`statistics` replaces the block's own with expected ones. The last two are for EM."""
    closed = statistics is None and not block.statistics.had_gaps
    with block.explaining(classes):
        prior = block.program.without_prior() if plan.name == "mle" else block.program
        found = prior.solve(statistics or block.statistics, plan.is_point, start, tolerance)
        if plan.name == "map":
            found.posterior.check_interior()
        method = plan.name if plan.is_point else "exact" if closed else "approximate"
        density = found.posterior.plug_in() if plan.is_point else found.posterior.predictive()
    return Estimate(block, method, density, **found._asdict())


def check_has_exact_posterior(block: Block) -> None:
    if not isinstance(block.program, Conjugate):
        raise ValueError(
            f"Block {block.name!r} is not conjugate, so it has no exact posterior. Use "
            "inference='auto' to sample it."
        )
    if block.statistics.had_gaps:
        raise ValueError(
            f"Block {block.name!r} has missing cells among dependent features, so it has no exact "
            "posterior. Use inference='auto' to sample it."
        )
