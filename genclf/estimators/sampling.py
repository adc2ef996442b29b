"""Simulated rows, in the user's own columns and values."""

from typing import Any

import numpy as np
from scipy import sparse

from genclf.data.matrices import dense
from genclf.data.rebuild import as_sparse_table, as_training_table, decode_categories, decode_words
from genclf.data.schema import Schema
from genclf.inference.block_fit import BlockFit
from genclf.inference.simulation import simulate
from genclf.likelihoods.base import Block


def simulated_table(
    fit: BlockFit, schema: Schema, n_rows: int, label: int | None, seed: int
) -> tuple[Any, np.ndarray]:
    codes, cells = simulate(fit, n_rows, label, seed)
    blocks = (*fit.model.blocks[1:], *fit.model.idle_blocks)
    cells += [np.empty((n_rows, 0))] * len(fit.model.idle_blocks)
    parts = [
        (block, _with_constants(block, values)) for block, values in zip(blocks, cells, strict=True)
    ]
    if schema.container == "sparse" and all(block.levels is None for block in blocks):
        by_columns = [(block.declaration.columns, values) for block, values in parts]
        return as_sparse_table(schema, by_columns), codes
    columns: dict[int, np.ndarray] = {}
    for block, values in parts:
        columns |= zip(block.declaration.columns.tolist(), _decoded(block, values), strict=False)
    return as_training_table(schema, columns, n_rows), codes


def _with_constants(block: Block, values: Any) -> Any:
    if block.used is None:
        return values
    if block.declaration.schema.container == "sparse":  # most hashed columns are always 0
        others = np.array(block.constants)
        others[block.used] = 0
        cells, shape = sparse.coo_array(values), (values.shape[0], len(others))
        varying = sparse.csr_array((cells.data, (cells.row, block.used[cells.col])), shape)
        return varying + sparse.csr_array(np.ones((shape[0], 1))) @ sparse.csr_array(others[None])
    whole = np.tile(block.constants, (values.shape[0], 1))
    whole[:, block.used] = dense(values)
    return whole


def _decoded(block: Block, values: Any) -> list[np.ndarray]:
    kind, levels = block.likelihood.kind, block.levels or ()
    if kind == "text":
        return [decode_words(values, levels[0])] if block.program else []
    if kind == "category":
        return list(map(decode_categories, dense(values).T, levels))
    return list(dense(values).T.astype(bool) if kind == "boolean" else dense(values).T)
