"""The ArviZ groups with an entry for each labelled training row."""

import numpy as np
import xarray as xr

from genclf.data.matrices import dense
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.cells import cells_given
from genclf.inference.fit import Fit
from genclf.interop.arviz.names import Names, Variables, dataset
from genclf.interop.arviz.scoring import predictive_draws, score, score_and_simulate
from genclf.interop.arviz.size import Size
from genclf.likelihoods.base import Axes, Block
from genclf.likelihoods.tracing import Fixed, Points, as_tensors, take
from genclf.model import points_of
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import spans

FEATURE_BYTES = 2**26
TIE_BREAK = 1e-10
_CHUNK_CELLS = 2**21
_FEATURE_STREAM = 3


def row_groups(
    fit: Fit, points: Points, size: Size, table: Table, codes: np.ndarray
) -> dict[str, xr.Dataset]:
    chosen = predictive_draws(fit, size.n_chains, size.n_draws, len(table))
    is_all = len(chosen) == size.n_draws
    some = points if is_all else take(points, chosen)
    log_likelihood, labels = score_and_simulate(fit, some, len(chosen), table, codes)
    if not is_all:
        log_likelihood = score(fit, points, size.n_draws, table, codes)
    observed, simulated = {"y": codes}, {"y": labels}
    blocks = _affordable_blocks(fit, size.spare_bytes, len(chosen), len(table))
    rng = np.random.default_rng([fit.seed, _FEATURE_STREAM])
    for block in blocks:
        observed[block.name] = block.tensor(table, {}).numpy()
        simulated[block.name] = _simulate_cells(block, some, len(chosen), codes, rng)
    names = _names(fit, blocks)
    rows = {"row": np.asarray(table.row_numbers)}
    coords = rows | names.coords
    groups = {
        "observed_data": xr.Dataset(names.variables(observed, "row"), coords),
        "posterior_predictive": dataset(names.variables(simulated, "row"), coords, size.n_chains),
    }
    # With one point there is nothing to reweight: LOO would return the training score.
    if size.n_draws > 1:
        _untie(log_likelihood)
        scores: Variables = {"y": (("row",), log_likelihood)}
        groups["log_likelihood"] = dataset(scores, rows, size.n_chains)
    return groups


def _untie(scores: np.ndarray) -> None:
    """No Pareto tail fits ties: ArviZ 0.23 reports an infinite k, and 1.x raises an error.

    They come from an empty row under a fixed label prior, or a certain one with no model of x.
    """
    jitter = TIE_BREAK * np.random.default_rng(0).random((len(scores), 1))
    for rows in spans(scores.shape[1], _CHUNK_CELLS // len(scores)):
        part = scores[:, rows]  # (draws, rows)
        part[:, (part >= part.max(axis=0) - TIE_BREAK).mean(axis=0) > 0.5] -= jitter


def _affordable_blocks(fit: Fit, spare_bytes: int, n_draws: int, n_rows: int) -> list[Block]:
    """Those whose cells can be simulated for every draw and row."""
    blocks, left = [], min(FEATURE_BYTES, spare_bytes)
    for block in fit.model.blocks[1:] if isinstance(fit, BlockFit) else ():
        needed = 8 * (n_draws + 1) * n_rows * len(block.features)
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
