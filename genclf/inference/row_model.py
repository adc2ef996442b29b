"""A whole hand-written model, with its labels and other discrete sites enumerated by Pyro."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.infer import config_enumerate
from pyro.poutine.enum_messenger import EnumMessenger
from torch import Tensor

from genclf.inference.contract import Layout
from genclf.likelihoods.tracing import Fixed, Points, as_tensors, map_over, n_points, site_log_prob
from genclf.runtime.pyro_state import float64, isolated


class _Enumerate(EnumMessenger):
    """Pyro's enumeration, kept from reading the `.data` of other sites, which vmap forbids."""

    def _pyro_post_sample(self, site: dict[str, Any]) -> None:
        self._value_dims[site["name"]] = {}
        if "_enumerate_dim" in site["infer"]:
            super()._pyro_post_sample(site)


@dataclass(frozen=True)
class RowModel:
    function: Callable[..., Any]
    layout: Layout

    def __call__(self, x: Tensor, y: Tensor | None = None) -> Any:
        with float64():
            return self.function(x, y)

    def row_terms(self, x: Tensor, y: Tensor | None) -> dict[str, tuple[Tensor, Any]]:
        """Each row site's log density (*enumerated, rows) and enumeration axis.

        Only the parameter sites are shown to outer handlers.
        """
        layout = self.layout
        enumerated = _Enumerate(first_available_dim=-1 - layout.depth)(config_enumerate(self))
        with poutine.block(hide=list(layout.row_sites)), Fixed({}) as seen:
            enumerated(x, y)
        terms = {}
        for name in layout.row_sites:
            site = seen.sites[name]
            log_prob = site_log_prob(site)
            log_prob = log_prob.reshape((1,) * (layout.depth - log_prob.ndim) + log_prob.shape)
            others = [dim for dim in range(-layout.depth, 0) if dim != layout.row_dim]
            axis = site["infer"].get("_enumerate_dim")
            terms[name] = log_prob.sum(others) if others else log_prob, axis and axis + len(others)
        return terms

    def log_joint(self, x: Tensor, y: Tensor | None) -> Tensor:
        """(rows,) given the labels, else (rows, classes). Other discrete latents are summed out."""
        terms = self.row_terms(x, y)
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
        if y is not None:
            return total.reshape(-1, len(x)).logsumexp(0)
        total = total.movedim(terms["y"][1], -1)
        return total.reshape(-1, len(x), total.shape[-1]).logsumexp(0)

    def by_draw(self, points: Points, x: Tensor) -> np.ndarray:
        def at(point: dict[str, Tensor]) -> Tensor:
            with Fixed(point):
                return self.log_joint(x, None)

        with isolated():
            return map_over(at, as_tensors(points), n_points(points)).transpose(0, 1).numpy()
