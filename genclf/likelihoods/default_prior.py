"""The default priors, scaled from the data's per-class statistics."""

import numpy as np

TABLE_CONCENTRATION = 2.0
COUNT_CONCENTRATION = 1.2


def independent_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """The mean (D,), kappa (D,), df and scale (D,) for statistics of shape (K, D).

    variance ~ InverseGamma(df / 2, scale / 2); class mean ~ Normal(mean, variance / kappa).
    """
    centre, variance, spread = _column_scales(count, mean, scatter.sum(0))
    strength = 2.0
    return centre, 1 / np.maximum(spread, 1), 2 + strength, strength * variance


def correlated_prior(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, shared: bool
) -> tuple[np.ndarray, float, float, np.ndarray]:
    """The mean (D,), kappa, df and scale (D, D) for count (K,), mean (K, D), scatter (K, D, D).

    Sigma ~ InverseWishart(df, scale); class mean ~ Normal(mean, Sigma / kappa).
    """
    pooled = scatter.sum(0)
    width = len(pooled)
    counts = np.broadcast_to(count[:, None], mean.shape)
    centre, variance, spread = _column_scales(counts, mean, pooled.diagonal())
    strength = float(width)
    target = np.diag(variance)
    if not shared:
        target = (pooled + strength * target) / (count.sum() + strength)
    return centre, 1 / max(float(spread.mean()), 1), width + 1 + strength, strength * target


def _column_scales(
    count: np.ndarray, mean: np.ndarray, pooled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's grand mean, typical variance and squared standardised class distance."""
    rows = count.sum(0)
    centre = (count * mean).sum(0) / rows
    squares = np.where(count > 0, mean - centre, 0) ** 2
    total = (pooled + (count * squares).sum(0)) / rows
    variance = np.where(pooled > 0, np.minimum(total, 4 * pooled / rows), total)
    return centre, variance, squares.sum(0) / (count > 0).sum(0) / variance
