"""One probability for each combination of several categorical features."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from genclf.data.columns import distinct_rows


class JointTable(TorchDistribution):
    """Vectors of category codes. `probs` lists the combinations with the last feature fastest.

    A NaN code is summed over.
    """

    arg_constraints: ClassVar = {"probs": constraints.simplex}
    support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(self, probs: Tensor, sizes: tuple[int, ...]) -> None:
        self.probs, self.sizes = probs, sizes
        super().__init__(probs.shape[:-1], torch.Size([len(sizes)]), validate_args=False)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        cells = torch.distributions.Categorical(self.probs).sample(sample_shape)
        return torch.stack(torch.unravel_index(cells, self.sizes), -1).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        codes = value.reshape(-1, len(self.sizes)).nan_to_num(-1).long().numpy()
        rows = torch.arange(len(codes)).reshape(value.shape[:-1])
        tables = torch.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        probs = self.probs.reshape(-1, self.probs.shape[-1])
        return marginals(probs, self.sizes, codes)[tables, rows].log()


def patterns(sizes: tuple[int, ...], codes: np.ndarray) -> Iterator[tuple[np.ndarray, list, Any]]:
    """For each missingness pattern: its rows, the table axes it lacks, and its rows' cells."""
    group, example = distinct_rows(np.packbits(codes < 0, axis=1))
    by_pattern = np.split(group.argsort(kind="stable"), np.bincount(group).cumsum()[:-1])
    for rows, missing in zip(by_pattern, codes[example] < 0, strict=False):
        kept = np.where(missing, 1, sizes)
        strides = kept[::-1].cumprod()[::-1] // kept
        yield rows, (np.flatnonzero(missing) + 1).tolist(), codes[rows].clip(min=0) @ strides


def marginals(tables: Tensor, sizes: tuple[int, ...], codes: np.ndarray) -> Tensor:
    """Each table's sum over the cells that agree with each row: (tables, rows)."""
    shaped, order, sums = tables.reshape(len(tables), *sizes), [], []
    for rows, axes, cells in patterns(sizes, codes):
        marginal = shaped.sum(axes) if axes else shaped
        sums.append(marginal.reshape(len(tables), -1)[:, torch.from_numpy(cells)])
        order.append(rows)
    if not sums:
        return tables[:, :0]
    return torch.cat(sums, 1)[:, torch.from_numpy(np.concatenate(order).argsort())]
