"""One block's estimate, and the closed forms that give it for conjugate blocks."""

from dataclasses import dataclass
from typing import Any

from genclf.data.columns import Levels
from genclf.densities.base import Density
from genclf.inference.fit import thinned
from genclf.inference.settings import Plan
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

    def draws(self, n_draws: int, seed: int) -> Points:
        is_point = self.method in ("mle", "map")
        if self.posterior:
            return self.posterior.mode() if is_point else self.posterior.draw(n_draws, seed)
        assert self.points is not None
        return thinned(self.points, 1 if is_point else n_draws)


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
