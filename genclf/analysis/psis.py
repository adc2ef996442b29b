"""Pareto-smoothed importance sampling (Vehtari et al. 2024), for many rows at once."""

import numpy as np
from scipy.special import logsumexp, softmax


def smooth(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalised log weights (..., draws), and the Pareto shape k (...) of each one's tail."""
    n_draws = log_ratios.shape[-1]
    n_tail = int(min(n_draws / 5, 3 * n_draws**0.5))
    log_weights = log_ratios - log_ratios.max(axis=-1, keepdims=True)
    shape = np.full(log_ratios.shape[:-1], np.inf)
    if n_tail >= 5:
        largest = log_weights.argsort(axis=-1)[..., -n_tail - 1 :]
        weights = np.exp(np.take_along_axis(log_weights, largest, axis=-1))
        threshold, excess = weights[..., :1], weights[..., 1:] - weights[..., :1]
        with np.errstate(all="ignore"):
            shape, scale = _fit_pareto(excess)
            survival = 1 - (np.arange(n_tail) + 0.5) / n_tail
            quantiles = scale[..., None] * (survival ** -shape[..., None] - 1) / shape[..., None]
            tail = np.where(
                np.isfinite(quantiles), np.minimum(threshold + quantiles, 1.0), weights[..., 1:]
            )
            np.put_along_axis(log_weights, largest[..., 1:], np.log(tail), axis=-1)
        # Equal weights, as for a missing cell, have no tail at all.
        shape = np.where(excess[..., -1] < 1e-9, 0.0, np.nan_to_num(shape, nan=np.inf))
    return log_weights - logsumexp(log_weights, axis=-1, keepdims=True), shape


def reliable_below(n_draws: int) -> float:
    return min(0.7, 1 - 1 / np.log10(max(n_draws, 11)))


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) estimate of shape and scale, from sorted exceedances."""
    n = excess.shape[-1]
    n_grid = 30 + int(n**0.5)
    quartile = np.maximum(excess[..., int(n / 4 + 0.5) - 1, None], 1e-12 * excess[..., -1:])
    grid = 1 / excess[..., -1:] + (1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excess[..., None, :]).mean(axis=-1)
    rate = (grid * softmax(n * (np.log(-grid / shapes) - shapes - 1), axis=-1)).sum(axis=-1)
    shape = np.log1p(-rate[..., None] * excess).mean(axis=-1)
    return (n * shape + 5) / (n + 10), -shape / rate  # shrunk towards 0.5 by ten points' worth
