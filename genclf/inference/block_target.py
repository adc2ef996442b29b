"""The log joint of some of a model's blocks, from their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import MixtureSameFamily

from genclf.distributions.observed import log_cells, log_terms, log_whole_rows
from genclf.distributions.own_class import sample_own_class
from genclf.distributions.supports import where_valid
from genclf.engines.target import MIXTURE_ESS, Target
from genclf.likelihoods.base import Block
from genclf.likelihoods.collapse import log_likelihood
from genclf.likelihoods.families import FAMILIES, family_of
from genclf.likelihoods.lanes import cell_lanes, row_lanes
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Fixed, Points, as_tensors, n_points, probe, take
from genclf.likelihoods.user_program import UserProgram
from genclf.model import Model, points_of, run
from genclf.statistics.rows import Rows

_PROBE_ROWS = 4  # a class
_AMPLE_ROWS = 1.5  # of a class, for each feature
_FEWEST_TRIAL_ROWS, _MOST_TRIAL_ROWS, _TRIAL_CELLS = 32, 128, 2**14


@dataclass(frozen=True)
class UnlabeledCells:
    cells: Sequence[Tensor]  # for each block after the label prior: (rows, features)
    weights: Tensor


class BlockTarget(Target):
    def __init__(
        self, model: Model, blocks: Sequence[Block], unlabeled: UnlabeledCells | None = None
    ) -> None:
        """With unlabeled rows, `blocks` are all of the model's."""
        self.model, self.unlabeled = model, unlabeled
        self.blocks = {block.name: block for block in blocks}
        self.likelihoods = [log_likelihood(block.statistics) for block in blocks]
        self.is_conjugate = not unlabeled and all(
            isinstance(block.program, Conjugate) for block in blocks
        )
        self.n_cells = sum(block.statistics.size for block in blocks)
        returned = {block.name: probe(block.program)[1] for block in blocks}
        self.probe_rows = {
            block.name: _probe_rows(block.statistics, bool(returned[block.name].event_shape))
            for block in blocks
            if isinstance(block.statistics, Rows)
        }
        self.mixtures = [name for name in returned if isinstance(returned[name], MixtureSameFamily)]
        if self.mixtures:
            self.n_cells, self.wanted_ess = 8 * self.n_cells, MIXTURE_ESS
        if unlabeled:
            n_unlabeled_cells = sum(cells.numel() for cells in unlabeled.cells)
            self.n_cells += blocks[-1].statistics.n_classes * n_unlabeled_cells

    def sample_parameters(self) -> list[Any]:
        return [run(block) for block in self.blocks.values()]

    def __call__(self) -> list[Tensor]:
        distributions = self.sample_parameters()
        terms = [
            where_valid(per_class, of(per_class))
            for of, per_class in zip(self.likelihoods, distributions, strict=True)
        ]
        if self.unlabeled:
            joint = distributions[0].logits
            for per_class, cells in zip(distributions[1:], self.unlabeled.cells, strict=True):
                joint = joint + log_terms(per_class, cells).sum(-1)
            terms.append((self.unlabeled.weights * joint.logsumexp(-1)).sum())  # over the labels
        return terms

    def fitted(self) -> dict[str, Tensor]:
        """The parameters of a distribution that has statistics, and else its log density."""
        fitted = {}
        for name, per_class in zip(self.blocks, self.sample_parameters(), strict=True):
            if name in self.probe_rows:
                rows = self.probe_rows[name]
                scores = (log_whole_rows if per_class.event_shape else log_cells)(per_class, rows)
                fitted[name] = scores.reshape(*rows.shape[:2], -1).permute(1, 2, 0)
            else:
                cells = (*per_class.batch_shape, 1, 1)[:2]
                names = FAMILIES[family_of(per_class)].parameters or ("probs",)
                parameters = [getattr(per_class, each).reshape(*cells, -1) for each in names]
                fitted[name] = torch.cat(parameters, -1)
        return fitted

    def trial_terms(self, points: Points) -> dict[str, np.ndarray]:
        found = {}
        for name, block in self.blocks.items():
            if block.features and (own := points_of(block, points)):
                rows, n_classes = _likely_rows(block, own), block.statistics.n_classes
                terms = block.program.density(own).terms(rows)
                found[name] = terms.reshape(len(rows), n_points(own), n_classes, -1)
        return found

    def describe(self, density: str) -> str:
        return f"block {density!r}"

    def describe_term(self, index: int) -> str:
        for block, terms in zip(self.blocks.values(), probe(self)[1], strict=False):
            if index < terms.numel():
                label, *feature = np.unravel_index(index, terms.shape)
                column = f", feature {block.features[feature[0]]!r}" if feature else ""
                return f"Block {block.name!r}, class {self.model.classes[label]!r}{column}"
            index -= terms.numel()
        return "The unlabeled rows"

    def points_for(self, density: str, points: Points) -> Points:
        return points_of(self.blocks[density], points)

    def sites_called(self, name: str, sites: list[str]) -> list[str] | None:
        meant = [
            f"{block.name}_{site}"
            for block in self.model.blocks
            for site in block.axes
            if name in (site, f"{block.name}_{site}")
        ]
        return [site for site in meant if site in sites] if meant else None

    def starts(self, seed: int) -> Points:
        return {
            f"{name}_{site}": values
            for name, block in self.blocks.items()
            for site, values in (block.program.starts(block.statistics, seed) or {}).items()
        }

    def labelled_only(self) -> Target | None:
        return BlockTarget(self.model, list(self.blocks.values())) if self.unlabeled else None

    def _block_of(self, site: str) -> Block:
        blocks = self.blocks.items()
        return next(
            block for name, block in blocks if site in [f"{name}_{own}" for own in block.axes]
        )

    def may_recentre(self, site: str) -> bool:
        return isinstance(self._block_of(site).program, UserProgram)

    def well_observed_roots(self) -> list[Tensor]:
        return [
            per_class.scale_tril
            for block in self.blocks.values()
            if isinstance(block.program, UserProgram)
            and hasattr(per_class := run(block), "scale_tril")
            and np.median(self.model.class_weights) > _AMPLE_ROWS * len(block.features)
        ]

    def has_switching_labels(self, site: str) -> bool:
        return self._block_of(site).name in self.mixtures

    def blame(self) -> str:
        for (name, block), of in zip(self.blocks.items(), self.likelihoods, strict=True):
            if not of(run(block)).isfinite().all():
                return self.describe(name)
        return "block " + ", ".join(map(repr, self.blocks))


def _probe_rows(rows: Rows, is_joint: bool) -> Tensor:
    """(probes, classes, features): some whole rows, or values across each feature's range."""
    lanes, weights = row_lanes(rows) if is_joint else cell_lanes(rows)
    if not len(lanes):  # every row has a gap
        return torch.tensor(np.nanmean(rows.values, axis=0)).expand(1, rows.n_classes, -1)
    n_probes = _PROBE_ROWS * (1 + is_joint)
    shares = (torch.arange(n_probes) + 0.5) / n_probes
    totals = weights.cumsum(0)
    depths = torch.stack([(totals < share * totals[-1]).sum(0) for share in shares])
    depths = depths[..., None].expand(-1, -1, lanes.shape[2]) if is_joint else depths
    return lanes.gather(0, depths)


def _likely_rows(block: Block, points: Points) -> np.ndarray:
    n_classes, n_features = block.statistics.n_classes, len(block.features)
    n_rows = np.clip(_TRIAL_CELLS // (n_classes * n_features), _FEWEST_TRIAL_ROWS, _MOST_TRIAL_ROWS)
    if isinstance(block.statistics, Rows):  # not every distribution can be sampled
        values = block.statistics.values
        return values[:: -(-len(values) // n_rows)]
    with Fixed(as_tensors(take(points, 0))):
        return sample_own_class(block.program(), torch.arange(n_rows) % n_classes).double().numpy()
