"""Score the training rows under every exported draw, a few draws and rows at a time."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from genclf.data.chunks import Scorer
from genclf.data.probabilities import softmax
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit, DrawScorer
from genclf.inference.fit import Fit
from genclf.inference.uncertainty import n_parameters
from genclf.interop.arviz.size import CLASS_WORK, USUAL_WORK, work_per_row
from genclf.likelihoods.base import CLASS_AXIS
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points, n_points, take
from genclf.runtime.threads import map_in_order, spans

_CHUNK_CELLS = 2**20
_CHUNK_ROWS = 1024  # under which a density's call costs more than its arithmetic
_DRAWN_CELLS = 2**22
_LEAST_WORK = 2**14  # of a row and draw, under which splitting the classes gains nothing
_LABEL_STREAM = 2


def predictive_draws(fit: Fit, n_chains: int, n_draws: int, n_rows: int) -> np.ndarray:
    """The draws for which to simulate: all, or each chain's first few if that would be slow.

    A label needs every class's score, where the log likelihood needs only the row's own.
    """
    by_chain = np.arange(n_draws).reshape(n_chains, -1)
    if 2 * _classes_at_once(fit) >= len(fit.classes):
        return by_chain.ravel()
    work = n_chains * n_rows * work_per_row(fit)
    return by_chain[:, : max(USUAL_WORK // work, 1)].ravel()


def score_and_simulate(
    fit: Fit, points: Points, n_draws: int, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log p(x, y | draw), and a label drawn from p(y | x, draw): each (draws, rows)."""
    log_likelihood = np.empty((n_draws, len(table)))
    labels = np.empty((n_draws, len(table)), dtype=np.int16)

    def fill(draws: slice, rows: slice, log_joint: np.ndarray) -> None:
        log_likelihood[draws, rows] = log_joint[np.arange(len(log_joint)), :, codes[rows]].T
        probs = softmax(np.ascontiguousarray(log_joint.transpose(0, 2, 1)))
        rng = np.random.default_rng([fit.seed, _LABEL_STREAM, draws.start, rows.start])
        uniform = rng.random((len(probs), 1, draws.stop - draws.start))
        labels[draws, rows] = (probs[:, :-1].cumsum(axis=1) <= uniform).sum(axis=1).T

    _in_pieces(fit, fit.by_draw, points, n_draws, table, len(fit.classes), fill)
    return log_likelihood, labels


def score(fit: Fit, points: Points, n_draws: int, table: Table, codes: np.ndarray) -> np.ndarray:
    """log p(x, y | draw): (draws, rows). Each row meets only the classes next to its own."""
    assert isinstance(fit, BlockFit)
    log_likelihood = np.empty((n_draws, len(table)))

    def fill_classes(classes: slice) -> None:
        members = np.flatnonzero((classes.start <= codes) & (codes < classes.stop))

        def fill(draws: slice, rows: slice, log_joint: np.ndarray) -> None:
            own = log_joint[np.arange(len(log_joint)), :, codes[members[rows]] - classes.start]
            log_likelihood[draws, members[rows]] = own.T

        scorer_at = partial(DrawScorer, fit.model, classes=classes)
        n_classes = classes.stop - classes.start
        _in_pieces(fit, scorer_at, points, n_draws, table[members], n_classes, fill)

    for classes in spans(len(fit.classes), _classes_at_once(fit)):
        fill_classes(classes)
    return log_likelihood


def _sizes(fit: BlockFit) -> tuple[int, int]:
    """The parameters that all classes share, and those of each class."""
    own = sum(
        math.prod(len(labels) for _, labels in axes[1:])
        for block in fit.model.blocks
        for axes in block.axes.values()
        if axes[:1] == (CLASS_AXIS,)
    )
    return n_parameters(fit) - own * len(fit.classes), own


def _classes_at_once(fit: Fit) -> int:
    """As many as cost about what the shared parameters do. Only built-in programs can be split."""
    blocks = fit.model.blocks if isinstance(fit, BlockFit) else ()
    if not (isinstance(fit, BlockFit) and all(isinstance(b.program, Conjugate) for b in blocks)):
        return len(fit.classes)
    shared, own = _sizes(fit)
    return max(max(shared, _LEAST_WORK) // (own + CLASS_WORK), 1)


def _in_pieces(
    fit: Fit,
    scorer_at: Callable[[Points], Scorer],
    points: Points,
    n_draws: int,
    table: Table,
    n_classes: int,
    use: Callable[[slice, slice, np.ndarray], None],
) -> None:
    """Call `use` with slices of draws and of rows, and their log joint (rows, draws, classes)."""
    if isinstance(fit, BlockFit):
        shared, own = _sizes(fit)
        per_draw, width = shared + own * n_classes, 1
    else:  # a hand-written model scores every column at once, for every draw and class
        per_draw, width = n_parameters(fit), table.n_columns
    n_rows = min(max(len(table), 1), _CHUNK_ROWS)

    def of_rows(scorer: Scorer, draws: slice, rows: slice) -> None:
        use(draws, rows, scorer(table[rows], {}))

    at_once = min(_DRAWN_CELLS // max(per_draw, 1), _CHUNK_CELLS // (n_rows * n_classes * width))
    for draws in spans(n_draws, at_once):
        some = take(points, draws)
        per_row = max(n_points(some) * n_classes * width, int(table.cells_per_row))
        chunks = spans(len(table), _CHUNK_CELLS // per_row)
        for _ in map_in_order(partial(of_rows, scorer_at(some), draws), chunks, fit.thread_safe):
            pass
