"""Turn a summary that holds rows into one that holds only sums, and to which batches still add.

Missing cells and labels get their expected values. Beside those the summary keeps variants, in
which they were drawn, so that a later posterior is as wide as it should be.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genclf.engines.settings import Plan
from genclf.inference.augmentation.run import Completions
from genclf.inference.imputation import Imputation
from genclf.inference.semi_supervised import Unlabeled
from genclf.likelihoods.base import Block, Declaration
from genclf.likelihoods.label import Label
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.model import LABEL, Model
from genclf.statistics.base import Statistics
from genclf.statistics.filling import filled_in
from genclf.statistics.scatter import Scatter
from genclf.statistics.summary import Summary
from genclf.statistics.variants import MOST_VARIANTS, Variants

# The cells of incomplete rows that a stream may hold in memory before they are filled in.
BETWEEN_BATCHES, WITHIN_A_FIT = 2**17, 2**22


@dataclass(frozen=True)
class Forgetter:
    declarations: Sequence[Declaration]
    plan: Plan

    def bounded(self, summary: Summary, limit: int = WITHIN_A_FIT) -> Summary:
        """Rows are kept while they are few, or too few to estimate their covariances from."""
        matrices = sum(part.split()[0].size for part in summary.statistics if part.row_cells)
        allowed = max(limit, min(10 * matrices, 2**25))
        return self.without_rows(summary) if summary.row_cells > allowed else summary

    def without_rows(self, summary: Summary, imputation: Imputation | None = None) -> Summary:
        classes, summary = summary.classes, summary.over(summary.seen_classes)
        imputation = imputation or self._imputation(summary)
        pairs = zip(self.declarations, summary.statistics, strict=True)
        statistics = tuple(
            self._filled_in(declaration, part, imputation) if part.row_cells else part
            for declaration, part in pairs
        )
        summary = replace(summary, statistics=statistics, variants=None, is_filled_in=True)
        if imputation and imputation.uncertain:
            summary = replace(summary, variants=self._variants(summary, imputation))
        return summary.over(classes)

    def with_unlabeled(
        self, summary: Summary, model: Model, unlabeled: Unlabeled, shares: np.ndarray
    ) -> Summary:
        """The summary with those rows shared out among the classes."""
        classes, summary = summary.classes, summary.over(summary.seen_classes)
        whole = {block.name: block for block in model.blocks if block.used is None}
        statistics = []
        for declaration, part in zip(self.declarations, summary.statistics, strict=True):
            if block := whole.get(declaration.name):  # its cells have been read already
                part = block.likelihood.as_summarised(block, unlabeled.added_to(block, shares))
            else:
                steps = getattr(part, "steps", None)  # which count these rows already
                for labels in unlabeled.shared_out(shares):
                    part += declaration.summarise(unlabeled.table, labels)
                part = replace(part, steps=steps) if steps else part  # type: ignore[type-var]
            statistics.append(part)
        weights = summary.class_weights + unlabeled.weights @ shares
        summary = replace(summary, class_weights=weights, statistics=tuple(statistics))
        return replace(summary, has_unlabeled=True).over(classes)

    def _imputation(self, summary: Summary) -> Imputation | None:
        plan = self.plan if self.plan.is_point else Plan.of("auto")
        with suppress(ValueError):  # the estimate may exist only once there are more rows
            model = Model.bind(self.declarations, summary, "empirical", self.declarations[0].schema)
            return Imputation.of(
                model, plan, earlier_completions(summary, model, self.declarations)
            )
        return None

    def _filled_in(
        self, declaration: Declaration, statistics: Any, imputation: Imputation | None
    ) -> Scatter:
        if estimate := imputation and imputation.solved.get(declaration.name):
            block, posterior = estimate.block, estimate.posterior
        else:
            block = MultivariateNormal(shared=statistics.pooled).bind(declaration, statistics)
            posterior = block.program and block.program.solve(block.statistics).posterior
        n_classes, width = statistics.mean.shape
        loc = np.tile(np.nan_to_num(statistics.moments.highest_mean), (n_classes, 1))
        whitener = np.tile(np.eye(width), (len(statistics.scatter), 1, 1))
        used = np.arange(width) if block.used is None else block.used
        if isinstance(posterior, NormalInverseWishart):
            loc[:, used] = posterior.mean
            whitener[:, used[:, None], used] = posterior.whitener(self.plan.is_point)
        return filled_in(statistics, loc, whitener, used)

    def _variants(self, summary: Summary, imputation: Imputation) -> Variants:
        drawn, features, rest = [], [], []
        names = [LABEL, *(declaration.name for declaration in self.declarations)]
        for name, whole, empty in zip(names, summary.parts, summary.emptied().parts, strict=True):
            versions: list[Any] = imputation.completions.get(name, [])[:MOST_VARIANTS]
            used = None
            if name == LABEL:
                versions = [tally.counts[0][0] for tally in versions]
            elif versions:
                block = imputation.solved[name].block
                versions = [block.likelihood.as_summarised(block, each) for each in versions]
                used = _used(block)
            drawn.append(tuple(versions))
            features.append(used)
            rest.append(empty if versions else whole)
        return Variants(tuple(drawn), tuple(features), tuple(rest))


def earlier_completions(
    summary: Summary, model: Model, declarations: Sequence[Declaration]
) -> Completions:
    """Each block's statistics under each variant, unless the features that count have changed."""
    variants = summary.variants and summary.over(model.classes).variants
    if not variants:
        return {}
    places = {each.name: index for index, each in enumerate(declarations, start=1)}
    found: Completions = {}
    if variants.drawn[0]:
        found[LABEL] = [Label.tally(each + variants.rest[0]) for each in variants.drawn[0]]
    for block in model.blocks[1:]:
        index = places[block.name]
        if variants.drawn[index] and variants.features[index] == _used(block):
            rest: Any = variants.rest[index]
            rest = rest if block.used is None else rest.select(block.used)
            totals: list[Statistics] = [each + rest for each in variants.drawn[index]]
            found[block.name] = list(map(block.likelihood.as_bound, totals))
    return found


def _used(block: Block) -> tuple[int, ...] | None:
    return None if block.used is None else tuple(block.used.tolist())
