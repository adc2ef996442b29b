"""Rank-normalised R-hat and bulk ESS (Vehtari et al. 2021), for many quantities at once."""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from genclf.runtime.threads import spans

_CACHE_CELLS = 2**17


def r_hat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each quantity of (quantities, chains, draws). One that never moves gets 1 and infinity."""
    n_quantities, n_chains, length = draws.shape
    if length < 8:
        return np.full(n_quantities, np.inf), np.zeros(n_quantities)
    r_hat, ess, half = np.ones(n_quantities), np.full(n_quantities, np.inf), length // 2
    n_draws = 2 * n_chains * half
    quantiles = ndtri((np.arange(2 * n_draws) / 2 + 5 / 8) / (n_draws + 1 / 4)).astype(np.float32)
    sizes = np.abs(draws).max(axis=(1, 2))
    moving = np.flatnonzero(np.ptp(draws, axis=(1, 2)) > 1e-12 * sizes)
    for span in spans(len(moving), _CACHE_CELLS // n_draws):
        own = draws[moving[span]]
        flat = np.concatenate([own[..., :half], own[..., -half:]], axis=1).reshape(len(own), -1)
        bulk, median = _normal_scores(flat, quantiles)
        tails = _normal_scores(np.abs(flat - median), quantiles)[0]
        bulk, tails = (each.reshape(len(own), -1, half) for each in (bulk, tails))
        r_hat[moving[span]], ess[moving[span]] = np.fmax(_r_hat(bulk), _r_hat(tails)), _ess(bulk)
    return r_hat, ess


def _normal_scores(flat: np.ndarray, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also the medians. Tied values share their mean rank, so `quantiles` go by half ranks."""
    order = flat.argsort(axis=1) + np.arange(0, flat.size, flat.shape[1])[:, None]
    ordered, scores = flat.take(order), np.empty(flat.size, np.float32)
    places = np.arange(flat.shape[1], dtype=np.int32)
    is_new = np.diff(ordered, axis=1, prepend=-np.inf) != 0
    first = np.maximum.accumulate(places * is_new, axis=1)
    from_end = np.maximum.accumulate(places * np.roll(is_new[:, ::-1], 1, axis=1), axis=1)
    scores[order] = quantiles[first + places[-1] - from_end[:, ::-1]]
    middle = flat.shape[1] // 2
    return scores.reshape(flat.shape), ordered[:, middle - 1 : middle + 1].mean(1, keepdims=True)


def _variances(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within the chains, and in all."""
    within, length = scores.var(axis=2, ddof=1).mean(axis=1), scores.shape[2]
    return within, within * (length - 1) / length + scores.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(scores: np.ndarray) -> np.ndarray:
    within, total = _variances(scores)
    return np.sqrt(total / within)


def _ess(scores: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence."""
    _, n_chains, length = scores.shape
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(scores - scores.mean(axis=2, keepdims=True), size)
    power = (np.square(spectrum.real) + np.square(spectrum.imag)).mean(axis=1)
    covariances = fft.irfft(power, size)[:, : length // 2 * 2] / length
    within, total = _variances(scores)
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1.0
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    n_draws = n_chains * length
    return n_draws / np.maximum(2 * pairs.clip(min=0).sum(axis=1) - 1, 1 / np.log10(n_draws))
