"""The ArviZ groups with an entry for each labelled training row."""

import numpy as np
import xarray as xr

from genclf.data.matrices import dense
from genclf.data.probabilities import log_softmax
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.fit import Fit
from genclf.inference.simulation import cells_given
from genclf.interop.arviz.names import Names, Variables, dataset
from genclf.interop.arviz.size import Size
from genclf.likelihoods.base import Axes, Block
from genclf.likelihoods.tracing import Fixed, Points, as_tensors, take
from genclf.model import points_of
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import map_in_order, spans

FEATURE_BYTES = 2**26
TIE_BREAK = 1e-10
_CHUNK_CELLS = 2**21
_LABEL_STREAM, _FEATURE_STREAM = 2, 3


def row_groups(
    fit: Fit, points: Points, size: Size, table: Table, codes: np.ndarray
) -> dict[str, xr.Dataset]:
    log_likelihood, labels = _score_and_simulate_labels(fit, points, size.n_draws, table, codes)
    observed, simulated = {"y": codes}, {"y": labels}
    blocks = _affordable_blocks(fit, size, len(table))
    rng = np.random.default_rng([fit.seed, _FEATURE_STREAM])
    for block in blocks:
        observed[block.name] = block.tensor(table, {}).numpy()
        simulated[block.name] = _simulate_cells(block, points, size.n_draws, codes, rng)
    names = _names(fit, blocks)
    rows = {"row": np.asarray(table.row_numbers)}
    coords = rows | names.coords
    groups = {
        "observed_data": xr.Dataset(names.variables(observed, "row"), coords),
        "posterior_predictive": dataset(names.variables(simulated, "row"), coords, size.n_chains),
    }
    # With one point there is nothing to reweight: LOO would return the training score.
    if size.n_draws > 1:
        scores: Variables = {"y": (("row",), log_likelihood)}
        groups["log_likelihood"] = dataset(scores, rows, size.n_chains)
    return groups


def _score_and_simulate_labels(
    fit: Fit, points: Points, n_draws: int, table: Table, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log p(x, y | draw), and a label drawn from p(y | x, draw): each (draws, rows)."""
    scorer = fit.by_draw(points)
    log_likelihood = np.empty((n_draws, len(table)))
    labels = np.empty((n_draws, len(table)), dtype=np.int16)

    def fill(rows: slice) -> None:
        log_joint = scorer(table[rows], {}).transpose(0, 2, 1)  # (rows, classes, draws)
        own = log_joint[np.arange(len(log_joint)), codes[rows]]
        log_likelihood[:, rows] = _untied(own).T
        log_probs = log_softmax(np.ascontiguousarray(log_joint))
        uniform = np.random.default_rng([fit.seed, _LABEL_STREAM, rows.start]).random(own.shape)
        thresholds = np.exp(log_probs[:, :-1]).cumsum(axis=1)
        labels[:, rows] = (thresholds <= uniform[:, None]).sum(axis=1).T

    # A hand-written model scores every column at once, for every draw and class.
    width = 1 if isinstance(fit, BlockFit) else table.n_columns
    per_row = max(n_draws * len(fit.classes) * width, int(table.cells_per_row))
    for _ in map_in_order(fill, spans(len(table), _CHUNK_CELLS // per_row), fit.thread_safe):
        pass
    return log_likelihood, labels


def _untied(scores: np.ndarray) -> np.ndarray:
    """No Pareto tail fits ties: ArviZ 0.23 reports an infinite k, and 1.x raises an error.

    They come from an empty row under a fixed label prior, or a certain one with no model of x.
    """
    is_tied = (scores >= scores.max(axis=1, keepdims=True) - TIE_BREAK).mean(axis=1) > 0.5
    scores[is_tied] -= TIE_BREAK * np.random.default_rng(0).random(scores.shape[1])
    return scores


def _affordable_blocks(fit: Fit, size: Size, n_rows: int) -> list[Block]:
    """Those whose cells can be simulated for every draw and row."""
    blocks, left = [], min(FEATURE_BYTES, size.spare_bytes)
    for block in fit.model.blocks[1:] if isinstance(fit, BlockFit) else ():
        needed = 8 * (size.n_draws + 1) * n_rows * len(block.features)
        if needed <= left:
            blocks.append(block)
            left -= needed
    return blocks


def _simulate_cells(
    block: Block, points: Points, n_draws: int, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(draws, rows, features), given each row's own class."""
    cells, own = np.empty((n_draws, len(codes), len(block.features))), points_of(block, points)
    with isolated(int(rng.integers(2**31))):
        for draw in range(n_draws):
            with Fixed(as_tensors(take(own, draw))):
                per_class = block.program()
            cells[draw] = dense(cells_given(codes, block, per_class, rng))
    return cells


def _names(fit: Fit, blocks: list[Block]) -> Names:
    """Labels and categories are codes, as ArviZ plots only numbers. Coordinates decode them."""
    axes: Axes = {"y": ()}
    legends = [("class", fit.classes)]
    for block in blocks:
        axis = "word" if block.likelihood.kind == "text" else "feature"
        axes[block.name] = ((f"{block.name}_{axis}", block.features),)
        if block.likelihood.kind == "category":
            for feature, levels in zip(block.features, block.statistics.levels, strict=True):
                legends.append((f"{block.name}_{feature}_category", levels))
    return Names(axes, legends)
