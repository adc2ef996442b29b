"""Counts that share out each row's total, such as the words of a document."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist
from scipy import sparse
from scipy.special import gammaln, xlogy

from genclf.data.cells import read_numbers, refuse
from genclf.data.labels import Labels
from genclf.data.limits import check_table_size
from genclf.data.matrices import row_sums, split_missing
from genclf.data.table import Matrix, Table
from genclf.densities.base import Density
from genclf.densities.count_sums import total_log_factorial
from genclf.densities.counts import DirichletMultinomials, Multinomials
from genclf.likelihoods import dirichlet, discrete_leave_out
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration
from genclf.likelihoods.discrete_prior import table_prior
from genclf.likelihoods.program import as_classes, tensors, with_own_class
from genclf.likelihoods.tracing import Points
from genclf.statistics.sums import Sums


@dataclass(frozen=True)
class DirichletShares(dirichlet.Poolable):
    concentration: np.ndarray  # (classes, features)

    @classmethod
    def pooled(cls, statistics: Sums) -> Self:
        return cls(table_prior(statistics.total), pooled_from=statistics.total)

    def __call__(self) -> Any:
        (concentration,) = tensors(self.concentration)
        with pyro.plate("class", len(concentration), dim=-1):
            probs = pyro.sample("probs", dist.Dirichlet(concentration), infer=self._infer)
        return dist.Multinomial(logits=probs.log(), validate_args=False)  # for any total

    def update(self, statistics: Sums) -> Self:
        return self._updated(statistics.total, concentration=self.concentration + statistics.total)

    def without_prior(self) -> Self:
        return type(self)(np.ones_like(self.concentration))

    def mode(self) -> Points:
        probs = dirichlet.normalised(self._weights(self.concentration, at_mode=True))
        return {"probs": probs[None]}

    def check_interior(self) -> None:
        if not self.is_pooled:
            dirichlet.check_interior(self.concentration)

    def density(self, points: Points) -> Density:
        return Multinomials(as_classes(points["probs"]))

    def predictive(self) -> Density:
        return DirichletMultinomials(self.concentration)

    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        if self.is_pooled:
            return discrete_leave_out.of_shares(self.pooled_from, values, codes, at_mode)
        weights = dirichlet.pseudo_counts(self.concentration, at_mode)
        filled, missing = split_missing(values)
        cells, lengths = sparse.coo_array(filled), row_sums(filled)[:, 0]
        left = np.maximum(weights[codes[cells.row], cells.col] - cells.data, 0.0)
        masses = Multinomials(weights).observed_mass(missing)
        mass = np.broadcast_to(masses, (len(codes), len(weights)))[np.arange(len(codes)), codes]
        if at_mode:
            parts = xlogy(cells.data, left)
            whole = xlogy(lengths, np.maximum(mass - lengths, 1e-300))
        else:
            parts = gammaln(left + cells.data) - gammaln(left)
            whole = gammaln(mass) - gammaln(mass - lengths)
        evidence = (self.plug_in() if at_mode else self.predictive()).evidence(values)
        return with_own_class(evidence, codes, np.bincount(cells.row, parts, len(codes)) - whole)


class Multinomial(dirichlet.Smoothed):
    """Counts given their row's total, dense or sparse. Fractions such as tf-idf are accepted.

    Args:
        concentration: Of a symmetric Dirichlet prior over the features. The default centres on
            their shares over all classes, and ignores a feature that was always 0.
    """

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        values = read_numbers(table, columns)
        problem = "Counts cannot be negative. Correct it, or use Normal for measurements."
        refuse(lambda cells: cells < 0, values, table, columns, problem)
        return values

    def reduce(self, cells: Matrix, labels: Labels) -> Sums:
        counts = split_missing(cells)[0]
        log_base = labels.row_weights @ gammaln(row_sums(counts)[:, 0] + 1)
        log_base -= total_log_factorial(counts, labels.weights)
        check_table_size(labels.n_classes, counts.shape[1])
        return Sums(labels.counts[:, None], labels.totals(counts), float(log_base))

    def bind(self, declaration: Declaration, statistics: Sums) -> Block:
        if self.concentration is None:
            used, zeros = statistics.ever_positive, np.broadcast_to(0.0, len(declaration.columns))
            return Block.of_varying(declaration, statistics, used, DirichletShares.pooled, zeros)
        concentration = np.broadcast_to(float(self.concentration), statistics.total.shape)
        return Block(declaration, DirichletShares(concentration), statistics)

    def axes(self, block: Block) -> Axes:
        return {"probs": (CLASS_AXIS, block.feature_axis)}
