"""Training rows side by side, each class's in a lane of its own, padded at weight 0.

A lane broadcasts against its own class's parameters, so no row is scored under another class and
no parameter is indexed by row.
"""

import numpy as np
import torch
from torch import Tensor

from genclf.likelihoods.program import tensors
from genclf.statistics.rows import Rows


def _places(lane_of: np.ndarray, n_lanes: int) -> tuple[np.ndarray, np.ndarray]:
    """For items in order of lane: which stands at each (depth, lane), and where one is its own."""
    sizes = np.bincount(lane_of, minlength=n_lanes)
    depth = np.arange(sizes.max())[:, None]
    places = sizes.cumsum() - sizes + depth % np.maximum(sizes, 1)
    return places.clip(max=len(lane_of) - 1), depth < sizes


def row_lanes(rows: Rows) -> list[Tensor]:
    """The complete rows (depth, classes, features), and their weights (depth, classes)."""
    complete = np.flatnonzero(~np.isnan(rows.values).any(axis=1))
    complete = complete[rows.labels.codes[complete].argsort(kind="stable")]
    places, is_own = _places(rows.labels.codes[complete], rows.n_classes)
    return tensors(
        rows.values[complete[places]], rows.labels.row_weights[complete[places]] * is_own
    )


def cell_lanes(rows: Rows) -> list[Tensor]:
    """Each class's distinct values of each feature, and their weights: (depth, classes, features).

    So counts and coarse measurements cost no more with more rows.
    """
    n_features = rows.values.shape[1]
    row, feature = np.nonzero(~np.isnan(rows.values))
    values, lane_of = rows.values[row, feature], rows.labels.codes[row] * n_features + feature
    order = np.lexsort([values, lane_of])
    values, lane_of = values[order], lane_of[order]
    is_new = (np.diff(values, prepend=np.nan) != 0) | (np.diff(lane_of, prepend=-1) != 0)
    firsts = np.flatnonzero(is_new)
    weights = np.add.reduceat(rows.labels.row_weights[row[order]], firsts)
    places, is_own = _places(lane_of[firsts], rows.n_classes * n_features)
    lanes = np.where(is_own.any(axis=0), values[firsts][places], np.nan), weights[places] * is_own
    # Depth is the longest axis, and loops are quickest with it innermost.
    shape = (rows.n_classes, n_features, -1)
    return [torch.tensor(each.T.reshape(shape).copy()).permute(2, 0, 1) for each in lanes]
