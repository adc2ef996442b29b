"""How many times each row counts."""

from typing import Any

import numpy as np
import torch

from genclf.data.table import from_tensor

_SHARES_TOLERANCE = 1e-5  # room for weights that were normalised in float32


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, torch.Tensor):
        sample_weight = from_tensor(sample_weight)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"The sample_weight of row {row} is {weights[row]:g}. Weights must be finite and not "
            "negative; use 0 to leave a row out."
        )
    return weights


def are_shares(total_weight: float) -> bool:
    """Whether a whole table's weights sum to 1, and so are shares of it and not counts."""
    return abs(total_weight - 1) <= _SHARES_TOLERANCE


def as_counts(weights: np.ndarray | None) -> np.ndarray | None:
    """A whole table's weights, with shares scaled to sum to the number of rows that have one."""
    if weights is None or not are_shares(weights.sum()):
        return weights
    relative = weights / weights.max()  # so that equal shares become exactly 1
    return relative * (np.count_nonzero(weights) / relative.sum())


def count_weighted(weights: np.ndarray | None, n_rows: int) -> int:
    return n_rows if weights is None else int(np.count_nonzero(weights))


def check_some_weight(total: float) -> None:
    if not total > 0:
        raise ValueError(
            "There is nothing to learn from: every labelled row has a sample weight of zero, or "
            "no row has a label."
        )
