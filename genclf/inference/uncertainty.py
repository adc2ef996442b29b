"""Credible intervals of p(y | x, parameters)."""

import math

import numpy as np

from genclf.data.chunks import Scorer, Unseen, score_chunks
from genclf.data.probabilities import softmax
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.fit import Fit
from genclf.inference.shortcuts.scores import KEPT_CELLS
from genclf.runtime.threads import spans

_FEWEST_DRAWS = 250
_CHUNK_CELLS = 2**19
_LARGE_CHUNK_CELLS = 2**24  # where each chunk makes the draws anew


def n_parameters(fit: Fit) -> int:
    return sum(math.prod(len(labels) for _, labels in axes) for axes in fit.axes().values())


def credible_intervals(fit: Fit, table: Table, prob: float, wanted_draws: int) -> np.ndarray:
    """(rows, classes, 2), with equal tails."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, not {prob!r}.")
    if fit.plan.is_point:
        raise ValueError(
            f"A {fit.plan.name!r} fit is one point, with no interval. Use inference='auto'."
        )
    n_classes = len(fit.classes)
    if isinstance(fit, BlockFit):
        sizes = [estimate.cells_per_draw for estimate in fit.estimates]
    else:
        sizes = [n_parameters(fit)]
    n_draws = min(wanted_draws, max(KEPT_CELLS // max(sum(sizes), 1), _FEWEST_DRAWS))
    scorer = _scorer(fit, n_draws)

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        ordered = softmax(scorer(chunk, unseen))
        ordered.sort(axis=2)  # (rows, classes, draws)
        # On average the k-th of n draws has k / (n + 1) of the posterior below it.
        n = ordered.shape[2]
        places = (np.array([1 - prob, 1 + prob]) / 2 * (n + 1) - 1).clip(0, n - 1)
        below = ordered[:, :, np.floor(places).astype(int)]
        above = ordered[:, :, np.ceil(places).astype(int)]
        return below + (places % 1) * (above - below)

    is_large = n_draws * max(sizes) > KEPT_CELLS
    per_row = max(n_draws * n_classes, int(table.cells_per_row))
    chunks = spans(len(table), (_LARGE_CHUNK_CELLS if is_large else _CHUNK_CELLS) // per_row)
    in_parallel = fit.thread_safe and not is_large and per_row <= _CHUNK_CELLS
    return score_chunks(of_chunk, table, chunks, np.empty((len(table), n_classes, 2)), in_parallel)


def _scorer(fit: Fit, n_draws: int) -> Scorer:
    """Of draws of log p(x, y), give or take a constant in each row: (rows, classes, draws)."""
    if not isinstance(fit, BlockFit):
        by_draw = fit.by_draw(fit.draws(n_draws))
        return lambda *chunk: np.ascontiguousarray(by_draw(*chunk).transpose(0, 2, 1))
    n_classes = len(fit.classes)
    label, *kernels = (
        estimate.score_draws(n_classes, n_draws, fit.seed + index)
        for index, estimate in enumerate(fit.estimates)
    )
    log_prior = label(np.empty((1, 0)))

    def log_joint(table: Table, unseen: Unseen) -> np.ndarray:
        total = np.broadcast_to(log_prior, (len(table), n_classes, n_draws)).copy()
        for block, kernel in zip(fit.model.blocks[1:], kernels, strict=True):
            total += block.score(kernel, table, unseen)
        return total

    return log_joint
