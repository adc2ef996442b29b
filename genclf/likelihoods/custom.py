"""A likelihood that a user writes in Pyro."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.distributions import constraints

from genclf.data.cells import refuse
from genclf.data.labels import Labels
from genclf.data.table import Matrix, Table
from genclf.distributions.supports import (
    fixed_support,
    has_moving_support,
)
from genclf.likelihoods.base import Axes, Block, Declaration, Likelihood
from genclf.likelihoods.determinism import check_keeps_no_buffer, check_not_random
from genclf.likelihoods.families import FAMILIES, family_of
from genclf.likelihoods.site_axes import guess_axes
from genclf.likelihoods.tracing import check_parameter_sites, probe
from genclf.likelihoods.user_program import UserProgram
from genclf.statistics.base import Statistics
from genclf.statistics.rows import Rows
from genclf.statistics.tallies import Tally


class PyroLikelihood(Likelihood):
    """A user's own priors, hierarchy and distribution.

    Args:
        fn: `fn(n_classes, n_features)` samples parameters with Pyro and returns a distribution
            with batch shape (n_classes,), or (n_classes, n_features) for independent features.
            It works in the data's own units, in float64. A Normal, MultivariateNormal,
            LogNormal, Bernoulli, Categorical, Multinomial, Poisson, Gamma or Exponential is
            fitted from statistics, and any other distribution from the rows.
    """

    # What `fn` returns, which `prepared` finds by running it.
    family = "other"
    support: Any = None

    def __init__(self, fn: Callable[[int, int], Any]) -> None:
        self.fn = fn

    def __str__(self) -> str:
        return f"PyroLikelihood({getattr(self.fn, '__name__', self.fn)})"

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if not callable(self.fn):
            raise ValueError(f"PyroLikelihood needs a function, not {self.fn!r}.")
        program = UserProgram(self.fn, n_classes(), n_features)
        trace, distribution = probe(program)
        check_parameter_sites(trace.nodes.values())
        check_not_random(program)
        check_keeps_no_buffer(program)
        probed = PyroLikelihood(self.fn)
        probed.family = family_of(distribution)
        probed.support = None if has_moving_support(distribution) else fixed_support(distribution)
        probed.has_term_per_feature = not distribution.event_shape
        family = FAMILIES[probed.family]
        probed.needs_rows = family.like is None and family.reduce == Rows.of
        probed.kind = family.like.kind if family.like else "number"
        return probed

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        if like := FAMILIES[self.family].like:
            return like.numbers(table, columns)
        values = super().numbers(table, columns)
        support = constraints.positive if self.family == "Gamma" else self.support
        while hasattr(support, "base_constraint"):
            support = support.base_constraint

        def outside(cells: np.ndarray) -> np.ndarray:
            inside = support.check(torch.tensor(cells)).numpy().reshape(len(cells), -1)
            return ~inside & ~np.isnan(cells)

        if support is not None and not constraints.is_dependent(support) and len(values):
            problem = f"That is outside the support, {support}. Correct it, or the distribution."
            refuse(outside, values, table, columns, problem)
        return values

    def reduce(self, cells: Any, labels: Labels) -> Statistics:
        family = FAMILIES[self.family]
        return (family.like or family).reduce(cells, labels)

    def bind(self, declaration: Declaration, statistics: Any) -> Block:
        program = UserProgram(self.fn, statistics.n_classes, len(declaration.columns))
        if not isinstance(statistics, Tally):
            return Block(declaration, program, statistics)
        n_levels = probe(program)[1].logits.shape[-1]
        levels = []
        for column, found in zip(declaration.columns, statistics.levels, strict=True):
            numbered = not any(isinstance(level, str) for level in found)
            levels.append(tuple(range(n_levels)) if numbered else found)
            if len(found) > n_levels or not set(found) <= set(levels[-1]):
                raise ValueError(
                    f"Column {declaration.schema.name(column)!r} has the categories "
                    f"{list(found)[:20]}, outside the support of a Categorical over 0 to "
                    f"{n_levels - 1}."
                )
        tally = Tally(tuple(levels), tuple(statistics.over(tuple(levels))))
        return Block(declaration, program, tally, levels=tally.levels)

    def axes(self, block: Block) -> Axes:
        return guess_axes(probe(block.program)[0], block.program.n_classes, block.features)
