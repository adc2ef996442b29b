"""The log joint of some of a model's blocks, from their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.distributions import MixtureSameFamily

from genclf.distributions.observed import log_terms
from genclf.engines.target import Target
from genclf.likelihoods.base import Block
from genclf.likelihoods.collapse import log_likelihood
from genclf.likelihoods.tracing import Points, n_points, probe
from genclf.likelihoods.user_program import UserProgram
from genclf.model import points_of, run
from genclf.statistics.rows import Rows

_PROBE_ROWS = 8  # a class


@dataclass(frozen=True)
class UnlabeledCells:
    cells: Sequence[Tensor]  # for each block after the label prior: (rows, features)
    weights: Tensor


class BlockTarget(Target):
    def __init__(self, blocks: Sequence[Block], unlabeled: UnlabeledCells | None = None) -> None:
        """With unlabeled rows, `blocks` is the whole model, label prior first."""
        self.blocks, self.unlabeled = blocks, unlabeled
        self.likelihoods = [log_likelihood(block.statistics) for block in blocks]
        self.description = "block " + ", ".join(repr(block.name) for block in blocks)
        self.n_cells = sum(block.statistics.size for block in blocks)
        self.mixtures = {
            block.name for block in blocks if isinstance(probe(block.program)[1], MixtureSameFamily)
        }
        if self.mixtures:
            self.n_cells *= 8
        if unlabeled:
            n_unlabeled_cells = sum(cells.numel() for cells in unlabeled.cells)
            self.n_cells += blocks[-1].statistics.n_classes * n_unlabeled_cells

    def sample_parameters(self) -> list[Any]:
        return [run(block) for block in self.blocks]

    def __call__(self) -> Tensor:
        distributions = self.sample_parameters()
        pairs = zip(self.likelihoods, distributions, strict=True)
        total: Any = sum(of(per_class) for of, per_class in pairs)
        if self.unlabeled:
            joint = distributions[0].logits
            for per_class, cells in zip(distributions[1:], self.unlabeled.cells, strict=True):
                joint = joint + log_terms(per_class, cells).sum(-1)
            total = total + (self.unlabeled.weights * joint.logsumexp(-1)).sum()  # over the labels
        return total

    def starts(self, seed: int) -> Points:
        return {
            f"{block.name}_{site}": values
            for block in self.blocks
            for site, values in (block.program.starts(block.statistics, seed) or {}).items()
        }

    def labelled_only(self) -> Target | None:
        return BlockTarget(self.blocks) if self.unlabeled else None

    def may_recentre(self, site: str) -> bool:
        written = (block for block in self.blocks if isinstance(block.program, UserProgram))
        return any(site == f"{block.name}_{own}" for block in written for own in block.axes)

    def monitored(self, points: Points) -> Points:
        monitored: Points = {}
        for block in self.blocks:
            own = points_of(block, points)
            if own and block.name in self.mixtures:
                own = {"log_density": _log_density_at_some_rows(block, own)}
            monitored |= {f"{block.name}_{site}": values for site, values in own.items()}
        return monitored

    def blame(self) -> str:
        for block, of in zip(self.blocks, self.likelihoods, strict=True):
            if not of(run(block)).isfinite():
                return f"block {block.name!r}"
        return self.description


def _log_density_at_some_rows(block: Block, points: Points) -> np.ndarray:
    rows: Rows = block.statistics
    by_class = rows.labels.codes.argsort(kind="stable")
    chosen = by_class[:: max(len(by_class) // (_PROBE_ROWS * rows.n_classes), 1)]
    log_prob = block.program.density(points).log_prob(rows.values[chosen])
    log_prob = log_prob.reshape(len(chosen), n_points(points), -1)
    return log_prob[np.arange(len(chosen)), :, rows.labels.codes[chosen]].T
