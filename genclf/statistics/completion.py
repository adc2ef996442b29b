"""EM's expectation step for a full covariance: the statistics that complete rows would give."""

from dataclasses import replace

import numpy as np
import torch

from genclf.statistics.scatter import Scatter


def expected_scatter(statistics: Scatter, loc: np.ndarray, whitener: np.ndarray) -> Scatter:
    """`loc` is (classes, features), and `whitener` each covariance's inverse Cholesky factor."""
    rows = statistics.incomplete
    assert rows
    codes, width = rows.labels.codes, loc.shape[1]
    precision = whitener.mT @ whitener
    residual = rows.values - loc.take(codes, axis=0)
    np.copyto(residual, 0.0, where=np.isnan(residual))
    if statistics.pooled:
        pull = residual @ precision[0]
    else:
        pull = np.empty_like(residual)
        for label in np.unique(codes):
            members = np.flatnonzero(codes == label)
            pull[members] = residual[members] @ precision[label]

    # Filling in the expected values alone would understate the spread.
    uncertainty = torch.zeros(statistics.scatter.size, dtype=torch.float64)
    filled, weights = torch.from_numpy(residual), torch.tensor(rows.labels.row_weights)
    conditionals = statistics.gaps.condition(torch.from_numpy(precision), torch.from_numpy(pull))
    for batch, expected, covariance, _ in conditionals:
        filled[batch.rows[:, None], batch.features[batch.pattern]] = expected
        pattern_weights = torch.bincount(batch.pattern, weights[batch.rows])
        matrix_rows = batch.covariance[:, None] * width + batch.features
        cells = matrix_rows[:, :, None] * width + batch.features[:, None, :]
        uncertainty.index_add_(
            0, cells.ravel(), (covariance * pattern_weights[:, None, None]).ravel()
        )

    added = Scatter.of(residual, rows.labels, statistics.pooled)
    added = replace(
        added,
        mean=np.where(added.count[:, None] > 0, added.mean + loc, 0.0),
        scatter=added.scatter + uncertainty.numpy().reshape(added.scatter.shape),
    )
    return replace(statistics, incomplete=None) + added
