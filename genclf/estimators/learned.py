"""What a classifier of blocks has learned: its statistics, and the fit that follows from them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from genclf.data.probabilities import softmax
from genclf.data.schema import Schema
from genclf.engines.settings import Plan
from genclf.inference.block_fit import BlockFit
from genclf.inference.block_solver import fit_blocks
from genclf.inference.forgetting import Forgetter, earlier_completions
from genclf.inference.imputation import Imputation
from genclf.inference.semi_supervised import Unlabeled
from genclf.likelihoods.base import Declaration
from genclf.likelihoods.custom import PyroLikelihood
from genclf.likelihoods.label import LabelPrior
from genclf.model import Model
from genclf.statistics.summary import Summary


@dataclass
class Learned:
    schema: Schema
    declarations: tuple[Declaration, ...]
    summary: Summary | None  # None if a block needs all its rows, so that no more can be added
    label_dtype: np.dtype
    label_prior: LabelPrior
    plan: Plan
    seed: int
    solved: BlockFit | None = field(default=None, repr=False)
    imputation: Imputation | None = field(default=None, repr=False)  # of `solved`

    @property
    def fit(self) -> BlockFit:
        return self.solved or self.solve()

    def bind(self) -> Model:
        assert self.summary
        return Model.bind(self.declarations, self.summary, self.label_prior, self.schema)

    def check_binds(self) -> None:
        """Text is left out: binding refuses nothing there, and would merge its whole vocabulary."""
        assert self.summary
        kept = [i for i, each in enumerate(self.declarations) if each.likelihood.kind != "text"]
        declarations = [self.declarations[index] for index in kept]
        Model.bind(declarations, self.summary.of_blocks(kept), self.label_prior, self.schema)

    def solve(self, unlabeled: Unlabeled | None = None) -> BlockFit:
        assert self.summary
        has_unlabeled = bool(unlabeled) or self.summary.has_unlabeled
        if has_unlabeled and self.plan.engine is None:
            raise ValueError(
                "With unlabeled rows there is no exact posterior. Use inference='auto'."
            )
        model = self.bind()
        earlier = earlier_completions(self.summary, model, self.declarations)
        fit, imputation = fit_blocks(model, self.plan, self.seed, earlier, unlabeled)
        self.solved = replace(fit, used_unlabeled=True) if has_unlabeled else fit
        self.imputation = imputation
        return self.solved

    @property
    def forgetter(self) -> Forgetter:
        return Forgetter(self.declarations, self.plan)

    def forget_rows(self, unlabeled: Unlabeled | None = None) -> None:
        """Keep only sums, to which batches can still be added."""
        summary, imputation = self.summary, self.imputation
        if any(declaration.likelihood.needs_rows for declaration in self.declarations):
            summary = None
        if summary and unlabeled:
            assert imputation
            joint = self.fit.map_rows(self.fit.log_joint, unlabeled.table, (len(self.fit.classes),))
            summary = self.forgetter.with_unlabeled(
                summary, imputation.model, unlabeled, softmax(joint)
            )
            imputation = imputation if imputation.unlabeled else None
        if summary and (unlabeled or summary.gives_away_rows):
            summary = self.forgetter.without_rows(summary, imputation)
        self.solved = self.solved and self.solved.with_components_drawn()
        self.summary, self.imputation = summary, None

    def prepare_to_leave_memory(self) -> None:
        """Between batches some incomplete rows wait in memory. No file or pickle gets them."""
        with suppress(ValueError):  # more batches may yet make a fit possible
            _ = self.fit  # solving now settles the prior, so that a later default cannot
        self.forget_rows()

    def __getstate__(self) -> dict[str, Any]:
        leaving = replace(self)
        if self.imputation or (self.summary and self.summary.gives_away_rows):
            leaving.prepare_to_leave_memory()
        return vars(leaving)

    @property
    def can_wait(self) -> bool:
        """Whether to solve only once the fit is used: it is cheap, or more rows may enable it."""
        assert self.summary
        written = any(isinstance(each.likelihood, PyroLikelihood) for each in self.declarations)
        incomplete = self.summary.has_unlabeled or any(
            part.had_gaps for part in self.summary.statistics
        )
        never_exact = self.plan.name == "exact" and incomplete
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
