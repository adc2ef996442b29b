"""Credible intervals of p(y | x, parameters)."""

import math

import numpy as np

from genclf.data.chunks import Unseen
from genclf.data.probabilities import softmax
from genclf.data.table import Table
from genclf.inference.fit import Fit

_DRAW_CELLS = 2**25
_FEWEST_DRAWS = 40


def n_parameters(fit: Fit) -> int:
    return sum(math.prod(len(labels) for _, labels in axes) for axes in fit.axes().values())


def affordable_draws(fit: Fit, wanted: int) -> int:
    """Fewer draws for a very large model, so that they take at most 256 MB."""
    return min(wanted, _DRAW_CELLS // max(n_parameters(fit), 1))


def credible_intervals(fit: Fit, table: Table, prob: float, wanted_draws: int) -> np.ndarray:
    """(rows, classes, 2), with equal tails."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, not {prob!r}.")
    if fit.plan.is_point:
        raise ValueError(
            f"A {fit.plan.name!r} fit is one point, with no interval. Use inference='auto'."
        )
    n_draws = affordable_draws(fit, wanted_draws)
    if n_draws < min(_FEWEST_DRAWS, wanted_draws):
        raise ValueError(
            f"The model has {n_parameters(fit):,} parameters, and intervals are limited to "
            f"{_DRAW_CELLS // _FEWEST_DRAWS:,}. Use fewer features."
        )
    scorer = fit.by_draw(fit.draws(n_draws))

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        ordered = softmax(np.ascontiguousarray(scorer(chunk, unseen).transpose(0, 2, 1)))
        ordered.sort(axis=2)  # (rows, classes, draws)
        # On average the k-th of n draws has k / (n + 1) of the posterior below it.
        n = ordered.shape[2]
        places = (np.array([1 - prob, 1 + prob]) / 2 * (n + 1) - 1).clip(0, n - 1)
        below = ordered[:, :, np.floor(places).astype(int)]
        above = ordered[:, :, np.ceil(places).astype(int)]
        return below + (places % 1) * (above - below)

    n_classes = len(fit.classes)
    return fit.map_rows(of_chunk, table, (n_classes, 2), cells=8 * n_draws * n_classes)
