"""Independent positive features whose logarithms are normal."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyro.distributions as dist

from genclf.data.cells import refuse
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.densities.base import Density
from genclf.densities.diagonal import OfLogarithms
from genclf.likelihoods.base import Block, Declaration
from genclf.likelihoods.normal import Normal, NormalInverseGamma
from genclf.likelihoods.tracing import Points
from genclf.statistics.moments import Moments


class LogNormalInverseGamma(NormalInverseGamma):
    def __call__(self) -> Any:
        of_logs = super().__call__()
        return dist.LogNormal(of_logs.loc, of_logs.scale)

    def density(self, points: Points) -> Density:
        return OfLogarithms(super().density(points))

    def predictive(self) -> Density:
        return OfLogarithms(super().predictive())

    def leave_out(self, values: np.ndarray, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        return NormalInverseGamma(**vars(self)).leave_out(np.log(values), codes, at_mode)


class LogNormal(Normal):
    """Independent positive features, such as incomes, whose logarithms are normal.

    Args:
        prior: As for `Normal`, on the logarithms.
        shared: Whether all classes have the same variance in each feature.
    """

    program_type = LogNormalInverseGamma

    def numbers(self, table: Table, columns: np.ndarray) -> np.ndarray:
        values = super().numbers(table, columns)
        problem = "LogNormal needs positive values. Shift the column, or use Normal."
        refuse(lambda cells: cells <= 0, values, table, columns, problem)
        return values

    def bind(self, declaration: Declaration, statistics: Moments) -> Block:
        block = super().bind(declaration, statistics)
        return block if block.used is None else replace(block, constants=np.exp(block.constants))

    def _interval(self, step: np.ndarray, moments: Moments) -> np.ndarray:
        return np.log1p(step * np.exp(-moments.mean))

    def reduce(self, cells: np.ndarray, labels: Labels) -> Moments:
        return Moments.of(np.log(cells), labels)
