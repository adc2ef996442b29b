"""Leave a row out of the counts and of the default prior that they give, as a refit would.

The prior's centre and strength come from a few sums, so the row is taken from those.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln, xlogy

from genclf.data.matrices import row_sums, split_missing
from genclf.data.table import Matrix
from genclf.densities.count_sums import Linear
from genclf.densities.counts import log_negative_binomial
from genclf.likelihoods.discrete_prior import concentration, rate_strength, table_strength
from genclf.statistics.base import ratio
from genclf.statistics.sums import Sums, remainder


def of_levels(counts: np.ndarray, levels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(rows, classes), for `counts` (classes, levels) and each row's level, -1 if missing."""
    which, cells = pd.factorize(levels.clip(min=0).astype(np.intp) * len(counts) + codes)
    level, label = np.divmod(cells, len(counts))
    strength = _strengths_without_one(counts)[label, level]
    own = np.arange(len(counts))[:, None] == label  # (classes, cells)
    sizes = counts.sum(axis=1, keepdims=True)
    log_probs = _log_probs(counts[:, level], sizes, own, strength, counts.shape[1])
    return np.where(levels[:, None] < 0, 0.0, log_probs.T[which])


def of_flags(sums: Sums, values: Matrix, codes: np.ndarray) -> np.ndarray:
    counts = sums.noes_and_yeses()  # (classes, 2, features)
    strengths, sizes = _strengths_without_one(counts), counts.sum(axis=1, keepdims=True)
    evidence = np.empty((len(codes), len(counts)))
    for label in np.unique(codes):
        rows, own = np.flatnonzero(codes == label), np.arange(len(counts)) == label
        log_probs = _log_probs(counts, sizes, own[:, None, None], strengths[label], n_levels=2)
        evidence[rows] = Linear(log_probs[:, 0], log_probs[:, 1])(*split_missing(values[rows]))
    return evidence


def _strengths_without_one(counts: np.ndarray) -> np.ndarray:
    """The strength once one row leaves each cell of `counts` (classes, levels, ...) in turn."""
    sizes, pooled = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    sizes_left, pooled_left = remainder(sizes, 1), remainder(pooled, 1)
    over_pooled, over_size = ratio(counts**2, pooled), ratio(counts**2, sizes)
    shares = ratio(over_pooled, sizes)

    def others(terms: np.ndarray, axis: int) -> np.ndarray:
        return remainder(terms.sum(axis=axis, keepdims=True), terms)

    overlap = (
        others(others(shares, 0), 1)
        + ratio(others(over_pooled, 1), sizes_left)
        + ratio(others(over_size, 0), pooled_left)
        + ratio(remainder(counts, 1) ** 2, sizes_left * pooled_left)
    )
    squared_sizes = others(sizes**2, 0) + sizes_left**2
    n_seen = others(np.minimum(pooled, 1), 1) + np.minimum(pooled_left, 1)
    return table_strength(remainder(sizes.sum(axis=0), 1), squared_sizes, overlap, n_seen)


def _log_probs(
    counts: np.ndarray, sizes: np.ndarray, own: np.ndarray, strength: np.ndarray, n_levels: int
) -> np.ndarray:
    """Of each level in each class (the first axis), once a row with it has left the class `own`."""
    counts, sizes = np.maximum(counts - own, 0), np.maximum(sizes - own, 0)
    total = sizes.sum(axis=0)
    weights = counts + concentration(counts.sum(axis=0), sizes, total, strength)
    return np.log(weights / _mass(sizes, total, strength, n_levels))


def _mass(
    size: np.ndarray, total: np.ndarray, strength: np.ndarray, n_levels: np.ndarray | int
) -> np.ndarray:
    """A class's posterior concentration, summed over the levels."""
    return (size + strength) * (1 + n_levels / (total + strength))


def of_shares(totals: np.ndarray, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
    """(rows, classes), for a multinomial. A feature that only the row had is dropped for it."""
    filled, missing = split_missing(values)
    cells, pooled = sparse.coo_array(filled), totals.sum(axis=0)
    row, feature, count = cells.row, cells.col, cells.data
    pooled_here, cell_codes = pooled[feature], codes[row]
    pooled_left = remainder(pooled_here, count)

    def by_row(terms: np.ndarray) -> np.ndarray:
        return np.bincount(row, terms, len(codes))

    def left_in(label: int) -> np.ndarray:
        return remainder(totals[label, feature], count * (cell_codes == label))

    own = np.arange(len(totals))[:, None] == codes
    sizes = remainder(totals.sum(axis=1, keepdims=True), own * row_sums(filled).T)
    total, overlap = sizes.sum(axis=0), np.zeros(len(codes))
    for label, of_class in enumerate(totals):
        before = ratio(of_class**2, pooled)
        squares = before.sum() + by_row(ratio(left_in(label) ** 2, pooled_left) - before[feature])
        overlap += ratio(squares, sizes[label])
    n_seen = np.minimum(pooled, 1).sum()
    n_seen += by_row(np.minimum(pooled_left, 1) - np.minimum(pooled_here, 1))
    strength = table_strength(total, np.square(sizes).sum(axis=0), overlap, n_seen)

    is_kept = pooled_left > 0
    mass = _mass(sizes, total, strength, len(pooled) - by_row(~is_kept))
    if missing is not None:
        mass -= (missing @ totals.T).T + (missing @ pooled) * ratio(strength, total)
        mass -= row_sums(missing).T * (sizes + strength) / (total + strength)
    kept, mass = count * is_kept, np.maximum(mass, 1e-300)
    log_power = xlogy if at_mode else _log_rising
    evidence = -log_power(by_row(kept), mass)
    for label, size in enumerate(sizes):
        prior = concentration(pooled_left, size[row], total[row], strength[row])
        evidence[label] += by_row(log_power(kept, left_in(label) + prior))
    return evidence.T


def _log_rising(count: np.ndarray, start: np.ndarray) -> np.ndarray:
    return gammaln(start + count) - gammaln(start)


def of_rates(sums: Sums, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
    """(rows, classes), for Poisson counts: a row of zeros, corrected at the cells that are not."""
    n_classes, width = sums.total.shape
    evidence = np.empty((len(codes), n_classes))
    for label in np.unique(codes):
        rows = np.flatnonzero(codes == label)
        filled, missing = split_missing(values[rows])
        cells = sparse.coo_array(filled)
        which, pairs = pd.factorize(cells.col + 1j * cells.data)
        features = pairs.real.astype(np.intp)
        at_zero = _log_counts(sums, label, np.arange(width), np.zeros(width), at_mode)
        changes = _log_counts(sums, label, features, pairs.imag, at_mode) - at_zero[features]
        holds = sparse.csr_array((np.ones(len(which)), (cells.row, which)), (len(rows), len(pairs)))
        evidence[rows] = at_zero.sum(axis=0) + holds @ changes
        if missing is not None:
            evidence[rows] -= missing @ at_zero
    return evidence


def _log_counts(
    sums: Sums, label: int, features: np.ndarray, counts: np.ndarray, at_mode: bool
) -> np.ndarray:
    """(cells, classes), without the factorial, once each cell has left the class `label`."""
    own = np.arange(sums.n_classes)[:, None] == label
    sizes = remainder(np.broadcast_to(sums.count, sums.total.shape)[:, features], own)
    totals = remainder(sums.total[:, features], own * counts)
    n_cells, pooled = sizes.sum(axis=0), totals.sum(axis=0)
    overlap = ratio(totals**2, sizes).sum(axis=0)
    strength = rate_strength(n_cells, np.square(sizes).sum(axis=0), overlap, pooled)
    shape, rate = totals + concentration(pooled, sizes, n_cells, strength), sizes + strength
    if at_mode:
        terms = xlogy(counts, shape / rate) - shape / rate
    else:
        terms = log_negative_binomial(counts, shape, rate)
    return np.where(pooled > 0, terms, 0.0).T
