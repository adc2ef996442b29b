"""What a classifier of blocks has learned: its statistics, and the fit that follows from them."""

from dataclasses import dataclass, field, replace

import numpy as np

from genclf.data.schema import Schema
from genclf.inference.block_fit import BlockFit, fit_blocks
from genclf.inference.semi_supervised import Unlabeled
from genclf.inference.settings import Plan
from genclf.likelihoods.base import Declaration
from genclf.likelihoods.custom import PyroLikelihood
from genclf.likelihoods.label import LabelPrior
from genclf.model import Model
from genclf.statistics.summary import Summary


@dataclass
class Learned:
    schema: Schema
    declarations: tuple[Declaration, ...]
    summary: Summary | None  # None if the fit needed the rows, so that no more can be added
    label_dtype: np.dtype
    label_prior: LabelPrior
    plan: Plan
    seed: int
    solved: BlockFit | None = field(default=None, repr=False)

    @property
    def fit(self) -> BlockFit:
        return self.solved or self.solve()

    def bind(self) -> Model:
        assert self.summary
        return Model.bind(self.declarations, self.summary, self.label_prior, self.schema)

    def solve(self, unlabeled: Unlabeled | None = None) -> BlockFit:
        self.solved = fit_blocks(self.bind(), self.plan, self.seed, unlabeled)
        return self.solved

    def forget_rows(self) -> None:
        """Drop a summary that holds rows, or that lacks the unlabeled ones."""
        assert self.summary
        holds_rows = any(part.without_rows() is not part for part in self.summary.statistics)
        if holds_rows or self.fit.used_unlabeled:
            self.summary = None

    @property
    def can_wait(self) -> bool:
        """Whether to solve only once the fit is used: it is cheap, or more rows may enable it."""
        assert self.summary
        written = any(isinstance(each.likelihood, PyroLikelihood) for each in self.declarations)
        has_gaps = any(part.has_gaps for part in self.summary.statistics)
        never_exact = self.plan.name == "exact" and has_gaps
        return self.plan.closed_forms and not written and not never_exact

    def check_streams(self) -> None:
        for declaration in self.declarations:
            if declaration.likelihood.needs_rows:
                raise ValueError(
                    f"Block {declaration.name!r} needs all its rows in memory at once, not in "
                    "batches or Dask partitions. Use fit on a table or a sample of it, or a "
                    "likelihood that has statistics, such as Normal."
                )

    def with_label_prior(self, label_prior: LabelPrior) -> "Learned":
        return replace(self, label_prior=label_prior, solved=self.fit.with_label_prior(label_prior))
