"""Independent yes-or-no features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist

from genclf.data.cells import read_numbers, refuse
from genclf.data.labels import Labels
from genclf.data.matrices import split_missing, stored, with_cells
from genclf.data.table import Matrix, Table
from genclf.densities.base import Density
from genclf.densities.count_sums import Linear
from genclf.densities.counts import Flags
from genclf.likelihoods import dirichlet, discrete_leave_out
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.discrete_prior import table_prior
from genclf.likelihoods.program import as_classes, require, tensors, with_own_class
from genclf.likelihoods.tracing import Points
from genclf.statistics.sums import Sums


@dataclass(frozen=True)
class BetaFlags(dirichlet.Poolable):
    yes: np.ndarray  # (classes, features), as is no: the Beta's concentrations
    no: np.ndarray

    @classmethod
    def pooled(cls, statistics: Sums) -> Self:
        no, yes = table_prior(statistics.noes_and_yeses()).swapaxes(0, 1)
        return cls(yes, no, pooled_from=statistics)

    def __call__(self) -> Any:
        yes, no = tensors(self.yes, self.no)
        with pyro.plate("class", yes.shape[0], dim=-2), pyro.plate("feature", yes.shape[1], dim=-1):
            probs = pyro.sample("probs", dist.Beta(yes, no), infer=self._infer)
        return dist.Bernoulli(logits=probs.logit())

    def update(self, statistics: Sums) -> Self:
        noes = np.maximum(statistics.count - statistics.total, 0.0)
        return self._updated(statistics, yes=self.yes + statistics.total, no=self.no + noes)

    def without_prior(self) -> Self:
        return type(self)(np.ones_like(self.yes), np.ones_like(self.no))

    def mode(self) -> Points:
        yes, no = (self._weights(side, at_mode=True) for side in (self.yes, self.no))
        whole = yes + no
        require(whole > 0, *dirichlet.NOTHING_OBSERVED)
        return {"probs": (yes / whole)[None]}

    def check_interior(self) -> None:
        if not self.is_pooled:
            require((self.yes > 1) & (self.no > 1), *dirichlet.ON_THE_BOUNDARY)

    def density(self, points: Points) -> Density:
        return Flags(as_classes(points["probs"]))

    def predictive(self) -> Density:
        return Flags(self.yes / (self.yes + self.no))

    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        if self.is_pooled:
            return discrete_leave_out.of_flags(self.pooled_from, values, codes)
        yes, no = (dirichlet.pseudo_counts(side, at_mode) for side in (self.yes, self.no))
        without = Linear(*(dirichlet.log_share_without_one(side, yes + no) for side in (no, yes)))
        own = without(*split_missing(values))[np.arange(len(codes)), codes]
        return with_own_class(Flags(yes / (yes + no)).log_prob(values), codes, own)


class Bernoulli(dirichlet.Smoothed):
    """Independent features that are 0 or 1, dense or sparse.

    Args:
        concentration: Of a symmetric Beta prior. The default centres on each feature's frequency
            over all classes, and ignores a feature that never varied.
        binarize: Whether to read any positive value as 1, and the rest as 0.
    """

    kind = "boolean"

    def __init__(self, concentration: float | None = None, binarize: bool = False) -> None:
        self.concentration = concentration
        self.binarize = binarize

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        values = read_numbers(table, columns)
        if self.binarize:
            return with_cells(values, np.sign(stored(values)).clip(min=0))
        problem = "Bernoulli needs 0 or 1. For presence, use Bernoulli(binarize=True)."
        cells = stored(values)
        if cells.size and cells.flat[0] == 1 and (cells == 1).all():  # as sparse flags are
            return values
        refuse(_is_no_flag, values, table, columns, problem)
        return values

    def reduce(self, cells: Matrix, labels: Labels) -> Sums:
        return Sums.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Sums) -> Block:
        if self.concentration is None:
            ever_false, ever_true = statistics.outcomes
            constants = np.where(ever_false | ever_true, ever_true, np.nan)
            varies = ever_false & ever_true
            return Block.of_varying(declaration, statistics, varies, BetaFlags.pooled, constants)
        concentration = np.broadcast_to(float(self.concentration), statistics.total.shape)
        return Block(declaration, BetaFlags(concentration, concentration), statistics)

    def axes(self, block: Block) -> Axes:
        return {"probs": (CLASS_AXIS, block.feature_axis)}


def _is_no_flag(cells: np.ndarray) -> np.ndarray:
    return (cells != 0) & (cells != 1) & ~np.isnan(cells)
