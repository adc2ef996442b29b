"""Independent Student-t features, which outliers hardly move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyro.distributions as dist

from genclf.data.labels import Labels
from genclf.densities.base import Density
from genclf.densities.diagonal import DiagonalStudentT
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.normal import Normal, NormalInverseGamma
from genclf.likelihoods.program import Program, as_classes
from genclf.likelihoods.tracing import Points
from genclf.runtime.arguments import check_positive
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows

_FENCE = 6  # median absolute deviations, or about four standard deviations


@dataclass(frozen=True)
class HeavyTails(Program):
    prior: NormalInverseGamma  # Normal's prior on `loc` and `variance`, here the squared scale
    df: float

    def __call__(self) -> Any:
        normal = self.prior()
        return dist.StudentT(self.df, normal.loc, normal.scale)

    def density(self, points: Points) -> Density:
        loc, variance = as_classes(points["loc"]), as_classes(points["variance"])
        return DiagonalStudentT(loc, variance, np.array(self.df))

    def starts(self, statistics: Rows, seed: int) -> Points:
        return self.prior.update(_moments_without_outliers(statistics)).mode()


class StudentT(Likelihood):
    """Independent features with heavy tails. Not conjugate, so it is fitted on the rows.

    Args:
        df: Degrees of freedom. Fewer give heavier tails.
    """

    needs_rows = True

    def __init__(self, df: float = 4.0) -> None:
        self.df = df

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        check_positive("df", self.df)
        return self

    def reduce(self, cells: np.ndarray, labels: Labels) -> Rows:
        return Rows.of(cells, labels)

    def bind(self, declaration: Declaration, statistics: Rows) -> Block:
        def program(rows: Rows) -> HeavyTails:
            return HeavyTails(Normal().program(_moments_without_outliers(rows)), float(self.df))

        moments = Moments.of(statistics.values, statistics.labels)
        return Block.of_varying(
            declaration, statistics, moments.varies, program, moments.highest_mean
        )

    def axes(self, block: Block) -> Axes:
        return dict.fromkeys(["variance", "loc"], (CLASS_AXIS, block.feature_axis))


def _moments_without_outliers(rows: Rows) -> Moments:
    """Outliers are pulled in first, or they would come back through the prior's scale."""

    def class_medians(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values).groupby(rows.labels.codes).transform("median").to_numpy()

    centre = class_medians(rows.values)
    reach = _FENCE * class_medians(np.abs(rows.values - centre))
    reach[reach == 0] = np.inf  # most of the class is tied
    moments = Moments.of(rows.values.clip(centre - reach, centre + reach), rows.labels)
    return replace(moments, steps=rows.steps)
