"""The default Gaussian priors: empirical Bayes in closed form, from each class's statistics.

Each centres on the pooled within-class variance, so it follows every column's unit and offset, and
the distance between classes does not inflate it. docs/defaults.md has the formulas in words, and
the studies that chose the constants.

`rounding` (classes, features) is the sum of squares that each class's cells lost when they were
recorded in steps. It is added to the prior's scale, so that the posterior has it in full.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genclf.statistics.base import ratio

Prior = tuple[np.ndarray, Any, Any, np.ndarray]  # mean, kappa, df and scale

# A spread below this fraction of a column's values is rounding error, which varies with batching.
_RESOLUTION = 1e-13
# The least share of a variance in any direction, or copied columns would be singular in the end.
_THINNEST = 1e-10


@dataclass(frozen=True)
class _Columns:
    """Each column on its own. Arrays are (classes, features) unless they say otherwise."""

    count: np.ndarray
    dof: np.ndarray
    centre: np.ndarray  # (features,)
    variance: np.ndarray  # (features,): pooled within classes. The rest are in units of it.
    squared_scores: np.ndarray  # of the class means, discounted for small classes
    scores: np.ndarray  # their roots, with their signs
    squared_offsets: np.ndarray  # the squares, in full
    own: np.ndarray  # each class's sum of squares
    squared_level: np.ndarray  # of the class means, measured from zero

    @classmethod
    def of(
        cls, count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, rounding: np.ndarray
    ) -> Self:
        dof = np.maximum(count - 1, count / 2)  # positive even if the rows weigh less than two
        own = scatter + rounding * ratio(dof, count)
        weight = count / (count + 1)  # classes count about equally, and empty ones not at all
        weight /= weight.max(0)
        centre = (weight * mean).sum(0) / weight.sum(0)
        offsets = (mean - centre) ** 2
        between, within = (weight * offsets).max(0), own.sum(0) / dof.sum(0)
        noise = (_RESOLUTION * centre) ** 2 + _RESOLUTION**2 * between
        # A column that is constant inside every class has no scale but the gap between classes.
        variance = np.where(within > noise, within, within + between)
        offsets /= variance
        scores = (mean - centre) * np.sqrt(weight / variance)
        relative = scores**2, scores, offsets, own / variance, mean**2 / variance
        return cls(count, dof, centre, variance, *relative)

    @property
    def class_size(self) -> float:
        """The degrees of freedom with which classes are compared: near the smaller ones'."""
        dof = self.dof.mean(1)
        return float(dof.sum() - dof @ dof / dof.sum()) / max(self.n_classes - 1, 1)

    @property
    def n_classes(self) -> float:
        return float(np.minimum(self.count.max(1), 1).sum())

    def misfit(self, expected_share: np.ndarray | float = 1.0) -> float:
        """How far the classes' variances are from a share of the pooled one, beyond chance."""
        chi_squared = ratio((self.own / expected_share - self.dof) ** 2, 2 * self.dof).sum() + 1
        expected = np.maximum(np.minimum(self.count, 1).sum(0) - 1, 0).sum()
        return float(max(chi_squared / max(expected, 1) - 1, 0))

    @property
    def borrowed(self) -> np.ndarray:
        """The variance that each class borrows, over the pooled one.

        It is scaled for a class that is broader or tighter in every column. And it is capped for a
        class whose own is far smaller, or one broad class would blur the tight ones. A class that
        is constant in a column shows no spread of its own, and borrows in full.
        """
        relative, seen = ratio(self.own, self.dof), self.dof > 0
        n_seen = np.maximum(seen.sum(1, keepdims=True), 1)
        excess = (relative.sum(1, keepdims=True) / n_seen) - 1
        scattered = (seen * (relative - excess - 1) ** 2).sum(1, keepdims=True)
        noise = scattered / np.maximum(n_seen * (n_seen - 1), 1)
        noise += ratio(np.array(2.0), self.dof.sum(1, keepdims=True))
        breadth = 1 + excess**3 / (excess**2 + 10 * noise)
        allowance = 2 + ratio(np.array(75.0), self.dof) ** 2  # few rows may lie close by chance
        varies = relative > _RESOLUTION**2 * (1 + self.squared_level)
        return np.where(varies, np.minimum(relative * allowance, breadth), 1)

    def separation(self, borrowed: np.ndarray) -> np.ndarray:
        return np.maximum(self.squared_scores.max(0), self.squared_scores / borrowed)

    def unexplained_means(self, kappa: Any) -> np.ndarray:
        """(features,): in rows, what a shared variance lacks because class means lie close.

        The posterior counts each class mean as a row, with its distance from the prior mean.
        """
        pull = kappa * self.count / (kappa + self.count)
        return np.minimum(self.count, 1).sum(0) - (pull * self.squared_offsets).sum(0)


def independent_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, rounding: np.ndarray, shared: bool
) -> Prior:
    """For statistics of shape (classes, features).

    variance ~ InverseGamma(df / 2, scale / 2); class mean ~ Normal(mean, variance / kappa).
    Kappa and scale are (classes, features), or (features,) if `shared`.
    """
    columns = _Columns.of(count, mean, scatter, rounding)
    if shared:
        kappa = 2 / (1 + columns.squared_scores.max(0))
        rows = 1 + np.maximum(columns.unexplained_means(kappa), 0)
        return columns.centre, kappa, 1.0, rows * columns.variance + rounding.sum(0)
    rows, borrowed = 0.8 + 0.6 * columns.class_size / (1 + columns.misfit()), columns.borrowed
    kappa = 4 / (1 + columns.separation(borrowed))
    return columns.centre, kappa, rows, rows * borrowed * columns.variance + rounding


def shared_covariance_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, rounding: np.ndarray
) -> Prior:
    """For count (classes,), and the pooled scatter (features, features).

    Sigma ~ InverseWishart(df, scale); class mean ~ Normal(mean, Sigma / kappa).
    """
    width = len(scatter)
    shares = count[:, None] / count.sum()
    columns = _Columns.of(
        count[:, None].repeat(width, 1), mean, shares * scatter.diagonal(), rounding
    )
    dof = columns.dof[:, 0].sum()
    correlation, unique, across = _correlations(scatter, columns, dof)
    scarcity = _scarcity(dof / width, 1.3)
    ridge = (2 + 3 * width * scarcity) * unique
    separation = max(columns.squared_scores.max(), (1 - scarcity) * across.sum(0).max())
    kappa = (2 + 25 * scarcity) / (1 + separation)
    rest = np.maximum(ridge.max() - ridge + columns.unexplained_means(kappa) - 1, 0)
    diagonal = (ridge + _THINNEST * dof) * columns.variance + rounding.sum(0)
    scale = _scale(correlation, rest * columns.variance, diagonal)
    return columns.centre, kappa, width + ridge.max(), scale


def own_covariance_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, rounding: np.ndarray
) -> Prior:
    """As `shared_covariance_prior`, with a scatter, kappa, df and scale for each class.

    It lies between two simpler models: LDA, if the classes' covariances agree, and naive Bayes.
    """
    width = mean.shape[1]
    diagonals = scatter.diagonal(axis1=1, axis2=2)
    columns = _Columns.of(count[:, None].repeat(width, 1), mean, diagonals, rounding)
    dof, borrowed, size = columns.dof[:, 0], columns.borrowed, columns.class_size
    correlation, unique, across = _correlations(scatter.sum(0), columns, dof.sum())
    rows = 1 + 12 * size / (1 + 0.45 * min(columns.misfit(), columns.misfit(borrowed))) ** 2
    variance = (columns.own + rows * borrowed) / (columns.dof + rows) * columns.variance
    misfit, dependence = _covariance_tests(scatter, correlation, columns)
    scarce = width * _scarcity(dof / width, 1)
    independence = 1 / (1 + (dependence / 0.06) ** 2)
    # Classes that differ by no more than chance can lend each other a good part of their rows.
    alike = size / (1 + (misfit / 0.05) ** 2)
    ridge = 0.5 * np.sqrt(dof) + 0.7 * scarce + independence * (2.2 * scarce + 0.7 * alike)
    ridge = ridge[:, None] * unique
    lent = 0.5 * alike * (1 - independence) * _scarcity(dof / width, 3)
    strength = ridge.max(1) + (0.07 * size + 0.9 * scarce) / (1 + 8 * misfit) + lent
    rest, floor = strength[:, None] - ridge, _THINNEST * dof[:, None]
    # A copied column must favour no class, so its ridge does not follow the class's own variance.
    copied = (1 - unique) ** 8
    diagonal = (ridge + floor) * ((1 - copied) * variance + copied * borrowed * columns.variance)
    scale = _scale(correlation, rest * variance, diagonal + rounding)
    across = (1 - scarce / width) * (across / np.minimum(borrowed, 1)).max(1)
    separation = np.maximum(columns.separation(borrowed).max(1), across)
    kappa = (2.5 + 25 * _scarcity(dof / width, 0.4)) / (1 + separation)
    return columns.centre, kappa, width + 1 + strength, scale


def _scarcity(rows_per_feature: Any, halfway: float) -> Any:
    """From 1 with no rows to 0 with many, where the prior must not bias the intervals."""
    return 1 / (1 + (rows_per_feature / halfway) ** 4)


def _correlations(
    pooled: np.ndarray, columns: _Columns, dof: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pooled correlations, and two things that each column's closest neighbour leaves.

    One is a share of its variance. A ridge in proportion to that spares the thin directions between
    near-copies, where classes often differ. The other is the classes' squared scores across such a
    direction, which the prior on the means must not mistake for spread.
    """
    deviation = np.sqrt(columns.variance * dof)
    correlation = pooled / deviation
    correlation /= deviation[:, None]
    np.fill_diagonal(correlation, 0)
    features = np.arange(len(pooled))
    highest, lowest = correlation.argmax(1), correlation.argmin(1)
    is_positive = correlation[features, highest] >= -correlation[features, lowest]
    neighbour = np.where(is_positive, highest, lowest)
    strongest = correlation[features, neighbour]
    np.fill_diagonal(correlation, 1)
    residuals = columns.scores - strongest * columns.scores[:, neighbour]
    across = 2 * residuals**2 / np.maximum(1 - strongest**2, 1e-4)
    by_chance = _scarcity(dof / len(pooled), 2) / (dof + 1)
    return correlation, 1 - 0.995 * (1 - by_chance) * strongest**2, across


def _scale(correlation: np.ndarray, correlated: np.ndarray, independent: np.ndarray) -> np.ndarray:
    """A scatter (..., features, features), from the two parts of each column's sum of squares."""
    deviation, diagonal = np.sqrt(correlated), np.arange(len(correlation))
    scale = correlation * deviation[..., None]
    scale *= deviation[..., None, :]
    scale[..., diagonal, diagonal] += independent
    return scale


def _covariance_tests(
    scatter: np.ndarray, correlation: np.ndarray, columns: _Columns
) -> tuple[float, float]:
    """Beyond chance: how far the classes' covariances differ, and how far they are correlated.

    Correlations are measured inside each class, since opposite ones would cancel in the pool.
    """
    dof, own, width = columns.dof[:, 0], columns.own, len(correlation)
    deviation = np.sqrt(columns.variance)
    squares = scatter / deviation
    squares /= deviation[:, None]
    squares[:, range(width), range(width)] = own
    np.square(squares, out=squares)
    size = np.vdot(correlation, correlation)
    chi_squared = ratio(squares.sum((1, 2)), dof).sum() - dof.sum() * size
    misfit = chi_squared / (width**2 + size) / max(columns.n_classes - 1, 1)

    inverse = 1 / (own + 1e-4 * dof[:, None] + (dof[:, None] == 0))
    varies = own * inverse  # 0 for a column that is constant in the class, else about 1
    itself = np.square(varies).sum(1)
    squared_correlations = ((squares @ inverse[:, :, None])[:, :, 0] * inverse).sum(1) - itself
    n_pairs = (varies.sum(1) ** 2 - itself).sum()
    return max(misfit - 1, 0), max(dof @ squared_correlations / max(n_pairs, 1) - 1, 0)
