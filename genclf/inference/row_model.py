"""A whole hand-written model, with its labels and other discrete sites enumerated by Pyro."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.infer import config_enumerate
from torch import Tensor

from genclf.inference.contract import Layout
from genclf.likelihoods.tracing import (
    Fixed,
    Points,
    as_tensors,
    is_latent,
    map_over,
    n_points,
    site_log_prob,
    site_terms,
)
from genclf.runtime.frozen import Frozen
from genclf.runtime.internals import Enumerate, enumeration_axis, is_deterministic
from genclf.runtime.pyro_state import float64, isolated


@dataclass(frozen=True)
class RowModel:
    function: Callable[..., Any]
    layout: Layout
    frozen: Frozen = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "frozen", Frozen(self.function))

    def __call__(self, x: Tensor, y: Tensor | None = None) -> Any:
        with float64():
            return self.frozen.copy(x, y)

    def _row_sites(self, x: Tensor, y: Tensor | None) -> dict[str, Any]:
        """Only the parameter sites are shown to outer handlers."""
        layout = self.layout
        enumerated = Enumerate(first_available_dim=-1 - layout.depth)(config_enumerate(self))
        with poutine.block(hide=list(layout.row_sites)), Fixed({}) as seen:
            enumerated(x, y)
        return {name: seen.sites[name] for name in layout.row_sites}

    def row_terms(self, x: Tensor, y: Tensor | None) -> dict[str, tuple[Tensor, Any]]:
        """Each row site's log density (*enumerated, rows) and enumeration axis."""
        return self._by_row(self._row_sites(x, y))

    def _by_row(self, sites: dict[str, Any]) -> dict[str, tuple[Tensor, Any]]:
        layout, terms = self.layout, {}
        for name, site in sites.items():
            log_prob = site_log_prob(site)
            log_prob = log_prob.reshape((1,) * (layout.depth - log_prob.ndim) + log_prob.shape)
            others = [dim for dim in range(-layout.depth, 0) if dim != layout.row_dim]
            axis = enumeration_axis(site)
            terms[name] = log_prob.sum(others) if others else log_prob, axis and axis + len(others)
        return terms

    def log_joint(self, x: Tensor, y: Tensor | None) -> Tensor:
        """(rows,) given the labels, else (rows, classes). Other discrete latents are summed out."""
        return self._summed_out(self._row_sites(x, y), len(x), y is None)

    def _summed_out(self, sites: dict[str, Any], n_rows: int, by_class: bool) -> Tensor:
        terms = self._by_row(sites)
        total, taken = torch.zeros(()), set()
        for name, (log_prob, axis) in terms.items():
            if axis in taken:  # pyro.markov hands on the axis of a latent that nothing needs again
                if axis == terms["y"][1]:
                    raise ValueError(
                        f"Site {name!r} reuses the axis of 'y'. Sample 'y' outside pyro.markov."
                    )
                total = total.logsumexp(axis, keepdim=True)
            taken |= {axis} - {None}
            total = total + log_prob
        if not by_class:
            return total.reshape(-1, n_rows).logsumexp(0)
        total = total.movedim(terms["y"][1], -1)
        total = total.reshape(-1, n_rows, total.shape[-1])
        return total.logsumexp(0) if len(total) > 1 else total[0]

    def log_terms(self, x: Tensor, y: Tensor | None) -> Tensor:
        """`log_joint` with a last axis of terms that add up to it: one for each observed cell.

        It is one term where latents are summed out, since the sum ties the cells together.
        """
        sites = self._row_sites(x, y)
        if any(is_latent(site) for name, site in sites.items() if name != "y"):
            return self._summed_out(sites, len(x), y is None)[..., None]
        n_classes = len(sites["y"]["value"]) if y is None else 1
        terms = []
        for site in sites.values():
            if not is_deterministic(site):
                log_prob, n_event_dims = site_terms(site)
                rank = self.layout.depth + n_event_dims + 1  # the first axis is the label's
                log_prob = log_prob.reshape((1,) * (rank - log_prob.ndim) + log_prob.shape)
                log_prob = log_prob.movedim(self.layout.row_dim - n_event_dims, 0)
                log_prob = log_prob.expand(len(x), n_classes, *log_prob.shape[2:])
                terms.append(log_prob.reshape(len(x), n_classes, -1))
        return torch.cat(terms, -1) if y is None else torch.cat(terms, -1)[:, 0]

    def by_draw(self, points: Points, x: Tensor) -> np.ndarray:
        """(rows, points, classes)."""
        return self.terms_by_draw(points, x, False)[..., 0]

    def terms_by_draw(self, points: Points, x: Tensor, by_term: bool) -> np.ndarray:
        """(rows, points, classes, terms): those of `log_terms`, or else their sum as one."""

        def at(point: dict[str, Tensor]) -> Tensor:
            with Fixed(point):
                return self.log_terms(x, None) if by_term else self.log_joint(x, None)[..., None]

        with isolated():
            return map_over(at, as_tensors(points), n_points(points)).transpose(0, 1).numpy()
