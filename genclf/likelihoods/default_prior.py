"""The default priors: empirical Bayes in closed form, from the per-class statistics alone.

Each Gaussian prior centres on the pooled within-class variance, so it follows every column's unit
and offset, and the distance between classes does not inflate it. docs/defaults.md has the reasons
for the constants and the study that chose them.
"""

import numpy as np

TABLE_CONCENTRATION = 2.0
# The floor of `count_prior`. No constant alone serves both the posterior predictive, which does
# best below 1, and MAP, which needs more.
COUNT_CONCENTRATION = 1.1

# A spread below this fraction of a column's values is rounding error, which varies with batching.
_RESOLUTION = 1e-13


def independent_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """The mean (D,), kappa (D,), df and scale (D,) for statistics of shape (K, D).

    variance ~ InverseGamma(df / 2, scale / 2); class mean ~ Normal(mean, variance / kappa).
    """
    centre, variance, separation = _column_scales(count, mean, scatter.sum(0))
    df = 1.0
    if not shared:
        dof = _degrees_of_freedom(count)
        misfit = _divide((scatter / variance - dof) ** 2, 2 * dof).sum()
        df += _agreement(count, misfit) / 2
    return centre, 1 / (0.02 + separation), df, df * variance


def correlated_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, float, float, np.ndarray]:
    """The mean (D,), kappa, df and scale (D, D) for count (K,), mean (K, D), scatter (K, D, D).

    Sigma ~ InverseWishart(df, scale); class mean ~ Normal(mean, Sigma / kappa).
    If `shared`, `scatter` is the pooled one, (1, D, D).
    """
    width = mean.shape[1]
    dof = _degrees_of_freedom(count)
    pooled = scatter[0] if shared else scatter.sum(0)
    centre, variance, separation = _column_scales(count[:, None], mean, pooled.diagonal())
    kappa = 1 / float(0.25 + separation.max())

    # The share of each column's variance that its closest neighbour leaves unexplained. A ridge in
    # proportion to it spares the thin directions between near-copies, where classes often differ.
    squared_correlation = _squares(pooled, dof.sum() * variance)
    size = squared_correlation.sum()
    np.fill_diagonal(squared_correlation, 0)
    unique = 1 - 0.99 * dof.sum() / (dof.sum() + 1) * squared_correlation.max(0)
    if shared:
        ridge = 2 * width * unique
        return centre, kappa, float(width + 1 + ridge.mean() / 2), np.diag(ridge * variance)

    misfit = _divide(_squares(scatter, variance).sum((1, 2)), dof).sum() - dof.sum() * size
    misfit = max(misfit, 0) * width / (width**2 + size)
    strength = width / 2 + 2 * _agreement(np.broadcast_to(count[:, None], mean.shape), misfit)
    target = _common_covariance(dof, scatter, variance, ridge=4 * width * unique)
    return centre, kappa, width + 1 + strength, strength * target


def count_prior(totals: np.ndarray) -> np.ndarray:
    """Multinomial's Dirichlet concentration (D,), for each class's column totals (K, D).

    Above the floor lies one pseudo-count for each word seen, shared out by overall frequency.
    """
    pooled = totals.sum(0)
    seen = np.minimum(pooled, 1).sum()
    return COUNT_CONCENTRATION + _divide(seen * pooled, pooled.sum())


def presence_prior(totals: np.ndarray, n_rows: float) -> tuple[float, np.ndarray]:
    """The Beta's two concentrations for each word's presence, from its (K, D) totals.

    Its mean is the word's overall frequency. A symmetric one would make every unseen word
    evidence for the smallest class.
    """
    present = totals.sum(0)
    return COUNT_CONCENTRATION, COUNT_CONCENTRATION * np.maximum(
        _divide(n_rows - present, present), 1
    )


def _column_scales(
    count: np.ndarray, mean: np.ndarray, pooled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, within-class variance, and largest squared z-score of a class mean."""
    weight = count / (count + 1)  # classes count about equally, and empty ones not at all
    weight = weight / weight.max(0)
    centre = (weight * mean).sum(0) / weight.sum(0)
    between = (weight * (mean - centre) ** 2).max(0)
    within = pooled / _degrees_of_freedom(count).sum(0)
    rounding = (_RESOLUTION * centre) ** 2 + _RESOLUTION**2 * between
    # A column that is constant inside every class has no scale but the gap between classes.
    variance = np.where(within > rounding, within, within + between)
    return centre, variance, between / variance


def _agreement(count: np.ndarray, misfit: float) -> float:
    """How many rows the other classes are worth to one class's variance, for count (K, D).

    `misfit` is the chi-squared statistic of equal variances. The result is near the mean class size
    where they are equal, and stays bounded as rows are added where they are not.
    """
    classes = np.minimum(count, 1).sum(0)
    expected_misfit = np.maximum(classes - 1, 0).sum()
    return float(_degrees_of_freedom(count).sum() / classes.sum() * expected_misfit / (misfit + 1))


def _common_covariance(
    dof: np.ndarray, scatter: np.ndarray, variance: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """A cheap harmonic mean of the class covariances, with `ridge` (D,) rows on its diagonal.

    The harmonic mean is the centre that an inverse-Wishart's likelihood favours. An arithmetic mean
    would blur a tight class with the scatter of a diffuse one.
    """
    own = scatter.diagonal(axis1=1, axis2=2) / variance
    # Each class's variances over the pooled ones, (K, D), kept from zero so that none takes over.
    relative = 0.05 + 0.95 * (own + 0.5) / (dof[:, None] + 0.5)
    weight = relative.mean(1) ** -2
    pooled = np.tensordot(weight * dof.sum() / (weight @ dof), scatter, axes=1)
    harmonic = variance * dof.sum() / (dof @ (1 / relative))
    return (pooled + np.diag(ridge * harmonic)) / (dof.sum() + ridge.mean())


def _degrees_of_freedom(count: np.ndarray) -> np.ndarray:
    """n - 1, kept positive for a class whose rows weigh less than two."""
    return np.maximum(count - 1, count / 2)


def _squares(matrix: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The squared entries of `matrix` (..., D, D), with each column in units of its variance."""
    deviation = np.sqrt(variance)
    scaled = matrix / deviation
    scaled /= deviation[:, None]
    return np.square(scaled, out=scaled)


def _divide(total: np.ndarray, size: np.ndarray) -> np.ndarray:
    """total / size, with 0 / 0 = 0 where nothing was observed."""
    return total / np.where(size > 0, size, 1)
