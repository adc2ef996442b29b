"""Independent categorical features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from genclf.data.cells import Coded, check_category_count
from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.tables import Tables, as_codes
from genclf.likelihoods import dirichlet, discrete_leave_out
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.discrete_prior import table_prior
from genclf.likelihoods.program import as_classes, tensors, with_own_class
from genclf.likelihoods.tracing import Points
from genclf.statistics.tallies import Tally

_NEVER = -1e30  # the logit of the padding after a feature's last level


@dataclass(frozen=True)
class DirichletTables(dirichlet.Poolable):
    sites: tuple[str, ...]
    concentrations: tuple[np.ndarray, ...]  # for each feature: (classes, levels)

    @classmethod
    def pooled(cls, sites: tuple[str, ...], statistics: Tally) -> Self:
        counts = statistics.counts
        priors: dict[int, np.ndarray] = {}
        widths = np.array([table.shape[1] for table in counts])
        for width in np.unique(widths):  # tables of one shape are far quicker together
            features = np.flatnonzero(widths == width).tolist()
            together = np.moveaxis(np.array([counts[feature] for feature in features]), 0, -1)
            priors.update(zip(features, np.moveaxis(table_prior(together), -1, 0), strict=True))
        in_order = tuple(priors[feature] for feature in range(len(counts)))
        return cls(sites, in_order, pooled_from=counts)

    def __call__(self) -> Any:
        concentrations = tensors(*self.concentrations)
        widest = max(table.shape[1] for table in concentrations)
        classes, logits = pyro.plate("class", len(concentrations[0]), dim=-1), []
        for feature in pyro.plate("feature", len(self.sites)):
            prior = dist.Dirichlet(concentrations[feature])
            with classes:
                probs = pyro.sample(self.sites[feature], prior, infer=self._infer)
            padding = (0, widest - probs.shape[-1])
            logits.append(torch.nn.functional.pad(probs.log(), padding, value=_NEVER))
        return dist.Categorical(logits=torch.stack(logits, dim=-2))

    def update(self, statistics: Tally) -> Self:
        concentrations = tuple(map(np.add, self.concentrations, statistics.counts))
        return self._updated(statistics.counts, concentrations=concentrations)

    def without_prior(self) -> Self:
        return type(self)(self.sites, tuple(map(np.ones_like, self.concentrations)))

    def _probs(self, at_mode: bool) -> list[np.ndarray]:
        return [
            dirichlet.normalised(self._weights(table, at_mode), feature)
            for feature, table in enumerate(self.concentrations)
        ]

    def mode(self) -> Points:
        return {
            site: probs[None] for site, probs in zip(self.sites, self._probs(True), strict=True)
        }

    def check_interior(self) -> None:
        if self.is_pooled:
            return
        for feature, table in enumerate(self.concentrations):
            dirichlet.check_interior(table, feature)

    def density(self, points: Points) -> Density:
        return Tables([as_classes(points[site]) for site in self.sites])

    def predictive(self) -> Density:
        return Tables(self._probs(at_mode=False))

    def leave_out(self, values: np.ndarray, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        if self.is_pooled:
            evidence = np.zeros((len(values), len(self.pooled_from[0])))
            for counts, levels in zip(self.pooled_from, as_codes(values).T, strict=True):
                evidence += discrete_leave_out.of_levels(counts, levels, codes)
            return evidence
        own = np.zeros(len(values))
        for levels, table in zip(as_codes(values).T, self.concentrations, strict=True):
            weights = dirichlet.pseudo_counts(table, at_mode)
            left = dirichlet.log_share_without_one(weights, weights.sum(axis=1, keepdims=True))
            own += np.where(levels < 0, 0.0, left[codes, levels])
        return with_own_class(Tables(self._probs(at_mode)).log_prob(values), codes, own)


class Categorical(dirichlet.Smoothed):
    """Independent categorical features, each with its own table of probabilities.

    Args:
        concentration: Of a symmetric Dirichlet prior. A value c smooths by c - 1 under MAP, and
            by c under the full posterior. The default centres on the levels' frequencies over
            all classes.
    """

    kind = "category"

    def reduce(self, cells: Coded, labels: Labels) -> Tally:
        return Tally.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Tally) -> Block:
        names = [declaration.schema.name(column) for column in declaration.columns.tolist()]
        for name, levels in zip(names, statistics.levels, strict=True):
            check_category_count(len(levels), name)
        varies = np.array([len(levels) > 1 for levels in statistics.levels])
        # A slash would break ArviZ's containers.
        sites = tuple(
            f"probs_{names[index]}".replace("/", "\N{DIVISION SLASH}")
            for index in np.flatnonzero(varies)
        )

        def program(tally: Tally) -> DirichletTables:
            if self.concentration is None:
                return DirichletTables.pooled(sites, tally)
            return DirichletTables(
                sites, tuple(np.full_like(c, self.concentration) for c in tally.counts)
            )

        return Block.of_categories(declaration, statistics, program)

    def axes(self, block: Block) -> Axes:
        return {
            site: (CLASS_AXIS, (site.removeprefix("probs_") + "_category", list(levels)))
            for site, levels in zip(block.program.sites, block.statistics.levels, strict=True)
        }

    def as_new(self, block: Block, values: np.ndarray) -> np.ndarray:
        tables = zip(as_codes(values).T, block.statistics.counts, strict=True)
        only_here = [(counts.sum(axis=0) <= 1)[levels] for levels, counts in tables]
        return np.where(np.transpose(only_here), np.nan, values)
