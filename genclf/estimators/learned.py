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
from genclf.statistics.rows import Rows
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

    def solve(self, unlabeled: Unlabeled | None = None) -> BlockFit:
        assert self.summary
        model = Model.bind(self.declarations, self.summary, self.label_prior, self.schema)
        self.solved = fit_blocks(model, self.plan, self.seed, unlabeled)
        if unlabeled or needing_rows(self.declarations, self.summary):
            self.summary = None
        return self.solved

    @property
    def can_wait(self) -> bool:
        """Whether solving can be left until the fit is used: it is cheap, or more rows may enable it."""
        assert self.summary
        written = any(isinstance(each.likelihood, PyroLikelihood) for each in self.declarations)
        never_exact = self.plan.name == "exact" and any(
            part.has_gaps for part in self.summary.statistics
        )
        return self.plan.closed_forms and not written and not never_exact

    def with_label_prior(self, label_prior: LabelPrior) -> "Learned":
        return replace(self, label_prior=label_prior, solved=self.fit.with_label_prior(label_prior))


def needing_rows(declarations: tuple[Declaration, ...], summary: Summary) -> list[str]:
    pairs = zip(declarations, summary.statistics, strict=True)
    return [declaration.name for declaration, statistics in pairs if isinstance(statistics, Rows)]
