"""The default priors of tables and counts: each class is drawn towards all classes together.

A flat prior would charge a small class for every level that it lacks. These centre on the pooled
frequencies, with a strength that falls as the classes differ. They are smooth closed forms of the
statistics. docs/defaults.md has the reasons for the constants and the study that chose them.
"""

import numpy as np

from genclf.statistics.base import ratio

_LEAST_STRENGTH = 4.0  # counts


def table_prior(counts: np.ndarray) -> np.ndarray:
    """Dirichlet concentrations for `counts` (classes, levels, ...), in the same shape.

    Any further axes are of separate tables.
    """
    sizes, pooled = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    total = sizes.sum(axis=0, keepdims=True)
    by_class = np.einsum("kl...,kl...,l...->k...", counts, counts, ratio(np.ones(1), pooled[0]))
    strength = table_strength(
        total,
        squared_sizes=np.square(sizes).sum(axis=0),
        overlap=ratio(by_class, sizes[:, 0]).sum(axis=0),
        n_seen=np.minimum(pooled, 1).sum(axis=1),
    )
    return concentration(pooled, sizes, total, strength)


def table_strength(
    total: np.ndarray, squared_sizes: np.ndarray, overlap: np.ndarray, n_seen: np.ndarray
) -> np.ndarray:
    """How many counts the pooled frequencies are worth to each class.

    `overlap` is the sum of count ** 2 / (its class's size * its level's pooled count).
    """
    chi_squared = total * (overlap - 1)
    degrees = np.maximum(n_seen - 1, 0)
    return _LEAST_STRENGTH + degrees * _agreement(total, squared_sizes, chi_squared)


def concentration(
    pooled: np.ndarray, size: np.ndarray, total: np.ndarray, strength: np.ndarray
) -> np.ndarray:
    """A level's share of the strength, and its class's share of about one more count.

    That count adds the same probability in every class, so a level that no class had favours none.
    """
    return pooled * ratio(strength, total) + (size + strength) / (total + strength)


def rate_prior(count: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gamma's shape and rate, for each class's number of cells and their sum."""
    n_cells, pooled = count.sum(axis=0), total.sum(axis=0)
    overlap = ratio(np.square(total), count).sum(axis=0)
    strength = rate_strength(n_cells, np.square(count).sum(axis=0), overlap, pooled)
    return concentration(pooled, count, n_cells, strength), strength


def rate_strength(
    n_cells: np.ndarray, squared_sizes: np.ndarray, overlap: np.ndarray, pooled: np.ndarray
) -> np.ndarray:
    """How many rows the pooled rate is worth. `overlap` is the sum of total ** 2 / count.

    At the least it is about one count's worth, since a whole row would swamp a far lower rate.
    """
    chi_squared = ratio(overlap * n_cells, pooled) - pooled
    least = (n_cells + 1) / (n_cells + 1 + pooled)
    return least + _agreement(n_cells, squared_sizes, chi_squared)


def _agreement(total: np.ndarray, squared_sizes: np.ndarray, chi_squared: np.ndarray) -> np.ndarray:
    """The strength, for each degree of freedom, that explains how much the classes differ.

    Under a prior of strength s, classes of size n inflate chi-squared by 1 + n / s, and the
    marginal likelihood is greatest near the s that matches it. The 1 is not taken off, which keeps
    the strength near n, not infinite, where the classes agree.
    """
    spread = np.maximum(total - ratio(squared_sizes, total), 0)  # (classes - 1) * n, if all have n
    return spread / (np.maximum(chi_squared, 0) + 1)
