"""The default priors: empirical Bayes in closed form, from the per-class statistics alone.

Each Gaussian prior centres on the pooled within-class variance, so it follows every column's unit
and offset, and the distance between classes does not inflate it. docs/defaults.md has the reasons
for the constants and the study that chose them.
"""

import numpy as np

from genclf.statistics.base import ratio

# A spread below this fraction of a column's values is rounding error, which varies with batching.
_RESOLUTION = 1e-13
# The least share of a variance in any direction, or copied columns would be singular in the end.
_THINNEST = 1e-10


def independent_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """The mean (D,), kappa, df and scale, for statistics of shape (K, D).

    variance ~ InverseGamma(df / 2, scale / 2); class mean ~ Normal(mean, variance / kappa).
    Kappa and scale are (K, D), or (D,) if `shared`.
    """
    centre, variance, squared_scores = _column_scales(count, mean, scatter.sum(0))
    if shared:
        return centre, 1 / (0.02 + squared_scores.max(0)), 1.0, variance
    dof, own = _degrees_of_freedom(count), scatter / variance
    df = 1 + _class_size(count) * _variance_agreement(count, own) / 2
    ceiling = _ceiling(dof, own, mean**2 / variance)
    separation = np.maximum(squared_scores.max(0), squared_scores / ceiling)
    return centre, 1 / (0.02 + separation), df, df * variance * ceiling


def correlated_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """The mean (D,), kappa (K,), df and scale (K, D, D), for count (K,) and scatter (K, D, D).

    Sigma ~ InverseWishart(df, scale); class mean ~ Normal(mean, Sigma / kappa).
    If `shared`, there is one scatter, the pooled one, and one kappa and scale.
    """
    width, dof = mean.shape[1], _degrees_of_freedom(count)
    pooled = scatter[0] if shared else scatter.sum(0)
    centre, variance, squared_scores = _column_scales(count[:, None], mean, pooled.diagonal())

    # The share of each column's variance that its closest neighbour leaves unexplained. A ridge in
    # proportion to it spares the thin directions between near-copies, where classes often differ.
    squared_correlation = _squares(pooled, dof.sum() * variance)
    size = squared_correlation.sum()
    np.fill_diagonal(squared_correlation, 0)
    unique = 1 - 0.99 * dof.sum() / (dof.sum() + 1) * squared_correlation.max(0)
    if shared:
        ridge = 2 * width * unique
        scale = np.diag((ridge + _THINNEST * dof.sum()) * variance)
        kappa = _joint_kappa(np.array([squared_scores.max()]))
        return centre, kappa, float(width + 1 + ridge.mean() / 2), scale[None]

    squares, own = _squares(scatter, variance), scatter.diagonal(axis1=1, axis2=2) / variance
    counts = count[:, None].repeat(width, 1)
    ceiling = _ceiling(dof[:, None], own, mean**2 / variance)
    kappa = _joint_kappa(np.maximum(squared_scores.max(), (squared_scores / ceiling).max(1)))

    # Each class leans on two simpler models, as far as each fits: LDA and naive Bayes.
    common_rows = _common_rows(counts, squares, size)
    diagonal_rows = _diagonal_rows(dof, squares, own) * unique
    ridge, relative = width * unique, _relative_variances(counts, own / ceiling)
    common = (pooled + np.diag(ridge * variance)) / (dof.sum() + ridge.mean())
    stretch = np.sqrt(common_rows * _breadth(dof, relative)[:, None] * ceiling)
    scale = np.multiply(stretch[:, :, None], common, out=squares)
    scale *= stretch[:, None]
    diagonal = diagonal_rows * relative + _THINNEST * dof[:, None]
    scale[:, range(width), range(width)] += diagonal * ceiling * variance
    return centre, kappa, float(width + 1 + common_rows + diagonal_rows.mean()), scale


def _column_scales(
    count: np.ndarray, mean: np.ndarray, pooled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, within-class variance, and the class means' squared z-scores."""
    weight = count / (count + 1)  # classes count about equally, and empty ones not at all
    weight = weight / weight.max(0)
    centre = (weight * mean).sum(0) / weight.sum(0)
    distances = weight * (mean - centre) ** 2
    between = distances.max(0)
    within = pooled / _degrees_of_freedom(count).sum(0)
    rounding = (_RESOLUTION * centre) ** 2 + _RESOLUTION**2 * between
    # A column that is constant inside every class has no scale but the gap between classes.
    variance = np.where(within > rounding, within, within + between)
    return centre, variance, distances / variance


def _joint_kappa(separation: np.ndarray) -> np.ndarray:
    """One kappa for all the columns of a covariance, from their largest squared z-score."""
    return 1 / (0.1 + 0.6 * separation)


def _ceiling(dof: np.ndarray, own: np.ndarray, squared_level: np.ndarray) -> np.ndarray:
    """The share of the pooled variance that a class may borrow: less, if its own is far below.

    Otherwise one broad class would blur the tight ones. A class that is constant in a column
    shows no spread of its own, and borrows in full. All is in units of the pooled variance.
    """
    relative = ratio(own, dof)
    allowance = 10 + ratio(np.full_like(dof, 100), dof**2) ** 2  # few rows may lie close by chance
    varies = relative > _RESOLUTION**2 * (1 + squared_level)
    return np.where(varies, np.minimum(relative * allowance, 1), 1)


def _class_size(count: np.ndarray) -> float:
    """The mean degrees of freedom of the classes that have rows."""
    return float(_degrees_of_freedom(count).sum() / np.minimum(count, 1).sum())


def _agreement(count: np.ndarray, misfit: float) -> float:
    """Near 1 where the classes have equal variances, and falling as 1 / rows where they do not.

    `count` is (K, D), and `misfit` the chi-squared statistic of equal variances.
    """
    expected_misfit = np.maximum(np.minimum(count, 1).sum(0) - 1, 0).sum()
    return float(expected_misfit / (misfit + 1))


def _variance_agreement(count: np.ndarray, own: np.ndarray) -> float:
    dof = _degrees_of_freedom(count)
    return _agreement(count, ratio((own - dof) ** 2, 2 * dof).sum())


def _relative_variances(count: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Each class's variances over the pooled ones, drawn to 1 as far as chance explains them."""
    agreement = min(_variance_agreement(count, own), 1)
    rows = 1 + _class_size(count) * agreement / (1.1 - agreement) / 2
    return (own + rows) / (_degrees_of_freedom(count) + rows)


def _common_rows(count: np.ndarray, squares: np.ndarray, size: float) -> float:
    """How many rows the pooled covariance is worth to one class.

    `squares` (K, D, D) is of the class scatters, and `size` the sum of squared correlations.
    """
    dof, width = _degrees_of_freedom(count[:, 0]), count.shape[1]
    misfit = max(ratio(squares.sum((1, 2)), dof).sum() - dof.sum() * size, 0)
    agreement = _agreement(count, misfit * width / (width**2 + size))
    other_classes = max(np.minimum(count[:, 0], 1).sum() - 1, 1)
    return 1 + agreement * (1.5 * _class_size(count) + 2 * (width - 1) / other_classes)


def _breadth(dof: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """Each class's spread over the pooled one, as far as the columns of `relative` agree on it."""
    shares, logs = dof / dof.sum(), np.log(relative)
    logs -= shares @ logs
    signal, noise = shares @ logs.mean(1) ** 2, shares @ logs.var(1) / logs.shape[1]
    breadth = np.exp(logs.mean(1) * signal / (signal + 20 * noise + 1e-9))
    return breadth / (shares @ breadth)


def _diagonal_rows(dof: np.ndarray, squares: np.ndarray, own: np.ndarray) -> float:
    """How many rows a class's own variances are worth: none, once correlations exceed chance.

    They are measured inside each class, since opposite ones would cancel in the pool.
    """
    inverse = 1 / (own + 1e-4 * dof[:, None] + (dof[:, None] == 0))
    varies = own * inverse  # 0 for a column that is constant in the class, else about 1
    itself = np.square(varies).sum(1)
    squared_correlations = ((squares @ inverse[:, :, None])[:, :, 0] * inverse).sum(1) - itself
    n_pairs = (varies.sum(1) ** 2 - itself).sum()
    excess = max(dof @ squared_correlations / max(n_pairs, 1) - 1, 0)
    return 5 * (squares.shape[1] - 1) / (1 + (excess / 0.05) ** 2)


def _degrees_of_freedom(count: np.ndarray) -> np.ndarray:
    """n - 1, kept positive for a class whose rows weigh less than two."""
    return np.maximum(count - 1, count / 2)


def _squares(matrix: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The squared entries of `matrix` (..., D, D), with each column in units of its variance."""
    deviation = np.sqrt(variance)
    scaled = matrix / deviation
    scaled /= deviation[:, None]
    return np.square(scaled, out=scaled)
