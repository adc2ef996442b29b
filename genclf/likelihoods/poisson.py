"""Independent counts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
from scipy import sparse
from scipy.special import xlogy

from genclf.data.cells import read_numbers, refuse
from genclf.data.labels import Labels
from genclf.data.matrices import split_missing
from genclf.data.table import Matrix, Table
from genclf.densities.base import Density
from genclf.densities.count_sums import total_log_factorial
from genclf.densities.counts import NegativeBinomials, Rates, log_negative_binomial
from genclf.likelihoods import discrete_leave_out
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.dirichlet import Poolable
from genclf.likelihoods.discrete_prior import rate_prior
from genclf.likelihoods.priors import GammaPrior, per_feature
from genclf.likelihoods.program import (
    USE_A_PRIOR,
    as_classes,
    require,
    tensors,
    with_own_class,
)
from genclf.likelihoods.tracing import Points
from genclf.statistics.sums import Sums


@dataclass(frozen=True)
class GammaRates(Poolable):
    shape: np.ndarray  # (classes, features), as is rate
    rate: np.ndarray

    @classmethod
    def pooled(cls, statistics: Sums) -> Self:
        shape, rate = rate_prior(statistics.count, statistics.total)
        return cls(shape, np.broadcast_to(rate, shape.shape), pooled_from=statistics)

    def __call__(self) -> Any:
        shape, rate = tensors(self.shape, self.rate)
        n_classes, n_features = shape.shape
        with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
            mean_count = pyro.sample("rate", dist.Gamma(shape, rate), infer=self._infer)
        return dist.Poisson(mean_count)

    def update(self, statistics: Sums) -> Self:
        rate = self.rate + statistics.count
        require(rate > 0, "no cell is observed", USE_A_PRIOR)
        return self._updated(statistics, shape=self.shape + statistics.total, rate=rate)

    def without_prior(self) -> Self:
        return type(self)(np.ones_like(self.shape), np.zeros_like(self.rate))

    def mode(self) -> Points:
        return {"rate": (self._weights(self.shape, at_mode=True) / self.rate)[None]}

    def check_interior(self) -> None:
        if self.is_pooled:
            return
        remedy = "Use a prior shape above 1, or inference='exact'."
        require(self.shape > 1, "the MAP is on the boundary, with a rate of zero", remedy)

    def density(self, points: Points) -> Density:
        return Rates(as_classes(points["rate"]))

    def predictive(self) -> Density:
        return NegativeBinomials(self.shape, self.rate)

    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        if self.is_pooled:
            return discrete_leave_out.of_rates(self.pooled_from, values, codes, at_mode)
        require(self.rate > 1, "one row cannot be left out", USE_A_PRIOR)

        def log_term(count: Any, shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
            if not at_mode:
                return log_negative_binomial(count, shape, rate)
            mode = np.maximum(shape - 1, 0.0) / rate
            return xlogy(count, mode) - mode

        # Score a row of zeros, then correct the cells that are not.
        filled, missing = split_missing(values)
        at_zero = log_term(0.0, self.shape, self.rate - 1)
        own = at_zero.sum(axis=1)[codes]
        if missing is not None:
            own -= (missing @ at_zero.T)[np.arange(len(codes)), codes]
        cells = sparse.coo_array(filled)
        at = codes[cells.row], cells.col
        at_count = log_term(cells.data, self.shape[at] - cells.data, self.rate[at] - 1)
        own += np.bincount(cells.row, at_count - at_zero[at], len(codes))
        evidence = (self.plug_in() if at_mode else self.predictive()).evidence(values)
        return with_own_class(evidence, codes, own)


class Poisson(Likelihood):
    """Independent whole counts, dense or sparse.

    Args:
        prior: A `GammaPrior`. The default centres on each feature's mean count over all
            classes, and ignores a feature that was always 0.
    """

    def __init__(self, prior: GammaPrior | None = None) -> None:
        self.prior = prior

    @property
    def has_data_scaled_prior(self) -> bool:
        return self.prior is None

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        values = read_numbers(table, columns)
        problem = "Poisson needs whole counts that are not negative. Correct it, or use Normal."
        refuse(
            lambda cells: (cells < 0) | (cells > np.floor(cells)), values, table, columns, problem
        )
        return values

    def reduce(self, cells: Matrix, labels: Labels) -> Sums:
        return Sums.of(cells, labels, -total_log_factorial(split_missing(cells)[0], labels.weights))

    def bind(self, declaration: Declaration, statistics: Sums) -> Block:
        size = statistics.total.shape
        if self.prior is None:
            used, zeros = statistics.ever_positive, np.broadcast_to(0.0, size[1])
            return Block.of_varying(declaration, statistics, used, GammaRates.pooled, zeros)
        if not isinstance(self.prior, GammaPrior):
            raise ValueError(f"Poisson's prior must be None or a GammaPrior, not {self.prior!r}.")
        shape, rate = (per_feature(self.prior, field, size[1]) for field in ("shape", "rate"))
        program = GammaRates(np.broadcast_to(shape, size), np.broadcast_to(rate, size))
        return Block(declaration, program, statistics)

    def axes(self, block: Block) -> Axes:
        return {"rate": (CLASS_AXIS, block.feature_axis)}
