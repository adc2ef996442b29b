"""Marginalise missing cells of a Gaussian, for any number of missingness patterns at once.

With precision P and missing set m, the marginal needs only the small block P[m, m]. So rows are
batched by how many cells they lack, and each pattern's block is factorised once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from genclf.data.columns import distinct_rows
from genclf.runtime.threads import spans

_BATCH_CELLS = 2**17


class Batch(NamedTuple):
    rows: Tensor  # (rows,)
    pattern: Tensor  # (rows,): an index into the next two
    covariance: Tensor  # (patterns,): which precision matrix applies
    features: Tensor  # (patterns, missing)
    cells: Tensor  # (rows, missing): places in the flattened rows

    def matrix_cells(self, width: int) -> Tensor:
        """Each pattern's block, as places in the flattened matrices."""
        starts = (self.covariance[:, None] * width + self.features) * width
        return (starts[:, :, None] + self.features[:, None, :]).ravel()

    def times(self, vectors: Tensor, matrices: Tensor) -> Tensor:
        """Each row's vector (..., rows, missing) times its pattern's matrix."""
        if self.features.shape[0] == 1:
            return vectors @ matrices[..., 0, :, :]
        if self.features.shape[0] < self.pattern.shape[0]:  # else each row has its own, in order
            matrices = matrices.index_select(-3, self.pattern)
        return (matrices * vectors[..., None]).sum(-2)

    def add_by_pattern(self, totals: Tensor, matrices: Tensor, weights: Tensor) -> None:
        """Add each pattern's matrix to its cells of `totals`, once for each of its rows' weights.

        `totals` is (sets, covariances, features, features), and `weights` (sets, all rows).
        """
        pattern_weights = weights.new_zeros(len(weights), self.features.shape[0])
        pattern_weights.index_add_(1, self.pattern, weights[:, self.rows])
        cells = self.matrix_cells(totals.shape[-1])
        weighted = matrices * pattern_weights[:, :, None, None]
        places = torch.arange(len(totals))[:, None] * totals[0].numel() + cells
        totals.view(-1).index_add_(0, places.ravel(), weighted.ravel())


@dataclass(frozen=True)
class Gaps:
    batches: tuple[Batch, ...]

    @classmethod
    def of(cls, missing: np.ndarray, covariances: np.ndarray | None = None) -> Self:
        which = np.zeros(len(missing), dtype=np.intp) if covariances is None else covariances
        group, example = distinct_rows(np.column_stack([which, np.packbits(missing, axis=1)]))
        n_missing = missing.sum(axis=1)
        batches = []
        for size in np.unique(n_missing[n_missing > 0]):
            rows = np.flatnonzero(n_missing == size)
            rows = rows[group[rows].argsort(kind="stable")]
            groups, counts = np.unique(group[rows], return_counts=True)
            # A pattern that is common and wide gets its own batch, which needs no copy per row.
            common = np.repeat(counts * size**2 > _BATCH_CELLS // 4, counts)
            pieces = [rows[group[rows] == index] for index in np.unique(group[rows[common]])]
            rest = rows[~common]
            pieces += [rest[span] for span in spans(len(rest), _BATCH_CELLS // size**2)]
            for piece in pieces:
                groups, pattern = np.unique(group[piece], return_inverse=True)
                features = missing[example[groups]].nonzero()[1].reshape(-1, size)
                parts = piece, pattern, which[example[groups]], features
                cells = piece[:, None] * missing.shape[1] + features[pattern]
                batches.append(Batch(*map(torch.from_numpy, (*parts, cells))))
        return cls(tuple(batches))

    def condition(
        self, precision: Tensor, pull: Tensor
    ) -> Iterator[tuple[Batch, Tensor, Tensor, Tensor]]:
        """Condition each batch's missing cells on its observed ones.

        `precision` is (..., covariances, features, features). `pull` is (..., rows, features):
        the precision times each residual, with zeros for its missing cells. Yields the batch,
        the missing cells' expected residuals (..., rows, missing), an R whose R'R is their
        covariance (..., patterns, missing, missing), and its log determinant (..., patterns).
        """
        matrices, pulls = precision.flatten(-3), pull.flatten(-2)
        for batch in self.batches:
            shape = (*batch.features.shape, batch.features.shape[1])
            block = _picked(matrices, batch.matrix_cells(precision.shape[-1]), shape)
            root, log_det = _inverse_root(block)
            local = _picked(pulls, batch.cells.ravel(), batch.cells.shape)
            yield batch, -batch.times(local, root.mT @ root), root, -log_det

    def corrections(self, precision: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to a zero-filled row's squared distance and log determinant."""
        zeros = torch.zeros_like(pull[..., 0])
        rows, distances, log_dets = [], [], []
        for batch, expected, _, log_det in self.condition(precision, pull):
            local = _picked(pull.flatten(-2), batch.cells.ravel(), batch.cells.shape)
            rows.append(batch.rows)
            distances.append((expected * local).sum(-1))
            log_dets.append(-log_det[..., batch.pattern].expand_as(distances[-1]))
        if not rows:
            return zeros, zeros
        index = torch.cat(rows)
        return (
            zeros.index_add(-1, index, torch.cat(distances, -1)),
            zeros.index_add(-1, index, torch.cat(log_dets, -1)),
        )


def _picked(flat: Tensor, places: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Gathering along one axis is several times quicker than indexing three."""
    lead = flat.shape[:-1]
    return flat.gather(-1, places.expand(*lead, -1)).view(*lead, *shape)


def _inverse_root(block: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse Cholesky factor and log determinant of positive definite matrices."""
    if block.shape[-1] == 1:
        return block.rsqrt(), block[..., 0, 0].log()
    root = torch.linalg.cholesky_ex(block).L
    identity = torch.eye(block.shape[-1], dtype=block.dtype)
    inverse_root = torch.linalg.solve_triangular(root, identity, upper=False)
    return inverse_root, 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
