"""Sample each row under its own class, from a distribution batched over classes."""

from typing import Any

import pyro.distributions
import torch
from torch import Tensor

from genclf.runtime.threads import spans

_CELLS = 2**20
_PARAMETERS = {
    "Normal": ("loc", "scale"),
    "LogNormal": ("loc", "scale"),
    "StudentT": ("df", "loc", "scale"),
    "Bernoulli": ("probs",),
    "Poisson": ("rate",),
}
# A subclass may sample in its own way, so only these very types are rebuilt row by row.
_REBUILT = {
    getattr(module, name): parameters
    for name, parameters in _PARAMETERS.items()
    for module in (pyro.distributions, torch.distributions)
}
_NORMALS = (pyro.distributions.MultivariateNormal, torch.distributions.MultivariateNormal)


def sample_own_class(per_class: Any, y: Tensor) -> Tensor:
    """(rows, features), for `y` (rows,)."""
    kind = type(per_class)
    if kind in _REBUILT:
        chosen = {name: getattr(per_class, name)[y] for name in _REBUILT[kind]}
        return kind(**chosen, validate_args=False).sample().double()
    if kind in _NORMALS and (root := shared_root(per_class)).ndim == 2:
        loc = per_class.loc.detach()[y]
        return (loc + torch.randn_like(loc) @ root.detach().mT).double()
    return _dealt(per_class, y)


def shared_root(normal: Any) -> Tensor:
    """A multivariate normal's `scale_tril`: as one matrix, if all classes were given the same."""
    root = normal.scale_tril
    return root[0] if root.ndim == 3 and root.stride(0) == 0 else root


def _dealt(per_class: Any, y: Tensor) -> Tensor:
    """Each round samples every class once, and serves the next row of each."""
    n_classes, width = (*per_class.batch_shape, *per_class.event_shape)[:2]
    counts, order = torch.bincount(y, minlength=n_classes), y.argsort(stable=True)
    turn = torch.empty_like(y)
    turn[order] = torch.arange(len(y)) - (counts.cumsum(0) - counts)[y[order]]
    cells = torch.empty(len(y), width, dtype=torch.float64)
    for rounds in spans(int(counts.max()), _CELLS // (n_classes * width)):
        every_class = per_class.sample((rounds.stop - rounds.start,))
        served = (rounds.start <= turn) & (turn < rounds.stop)
        cells[served] = every_class[turn[served] - rounds.start, y[served]].double()
    return cells
