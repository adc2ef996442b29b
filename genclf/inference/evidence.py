"""Split each row's log joint into the label prior and each feature's or block's evidence."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genclf.data.chunks import Unseen
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate

MAX_EXPLAINED_CELLS = 2**28


@dataclass(frozen=True)
class _Terms:
    estimate: Estimate
    names: list[str]
    kept: np.ndarray | None = None  # features with a term of their own; the others share one

    def __call__(self, table: Table, unseen: Unseen) -> np.ndarray:
        terms = self.estimate.block.score(self.estimate.density.terms, table, unseen)
        if self.kept is None:
            return terms.sum(axis=2, keepdims=True) if len(self.names) == 1 else terms
        others = terms[:, :, ~self.kept].sum(axis=2, keepdims=True)
        return np.concatenate([terms[:, :, self.kept], others], axis=2)


def _terms_of(estimate: Estimate, table: Table) -> _Terms:
    block, first = estimate.block, table[0:1]
    n_terms = block.score(estimate.density.terms, first, {}).shape[2]
    if not block.likelihood.has_term_per_feature or n_terms != len(block.features):
        return _Terms(estimate, [block.name])
    if sparse.issparse(block.read(first, {})):  # most of a vocabulary is in none of these rows
        kept = np.bincount(block.read(table, {}).indices, minlength=n_terms) > 0
        if not kept.all():
            names = [block.features[index] for index in np.flatnonzero(kept)]
            return _Terms(estimate, [*names, f"{block.name} (absent)"], kept)
    return _Terms(estimate, block.features)


def evidence(fit: BlockFit, table: Table) -> tuple[np.ndarray, list[str]]:
    """(rows, terms, classes), and the terms' names."""
    parts = [_Terms(fit.estimates[0], ["label prior"])]
    parts += [_terms_of(estimate, table) for estimate in fit.estimates[1:]]
    uses = Counter(name for part in parts for name in part.names)
    names = [
        name if uses[name] == 1 else f"{part.estimate.block.name}: {name}"
        for part in parts
        for name in part.names
    ]
    names += ["dependence between blocks"] * fit.coupled
    shape = (len(names), len(fit.classes))
    if len(table) * shape[0] * shape[1] > MAX_EXPLAINED_CELLS:
        raise ValueError(
            f"Explaining {len(table):,} rows by {shape[0]:,} terms and {shape[1]} classes is "
            f"past the limit of {MAX_EXPLAINED_CELLS:,} numbers. Explain fewer rows at a time."
        )

    def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
        terms = [part(chunk, unseen) for part in parts]
        if fit.coupled:
            rest = fit.log_joint(chunk, unseen) - sum(part.sum(axis=2) for part in terms)
            terms.append(rest[:, :, None])
        return np.concatenate(terms, axis=2).transpose(0, 2, 1)

    width = sum(len(block.features) for block in fit.model.blocks) + 1
    return fit.map_rows(of_chunk, table, shape, cells=16 * width * shape[1]), names
