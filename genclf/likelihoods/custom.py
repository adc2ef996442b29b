"""A likelihood that a user writes in Pyro."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch.distributions import constraints
from torch.distributions.transforms import ReshapeTransform

from genclf.data.cells import refuse
from genclf.data.labels import Labels
from genclf.data.matrices import dense
from genclf.data.table import Matrix, Table
from genclf.densities.base import Density
from genclf.distributions.observed import fixed_support, has_moving_support, log_terms
from genclf.likelihoods.base import Axes, Block, Declaration, Likelihood
from genclf.likelihoods.families import FAMILIES, family_of
from genclf.likelihoods.program import Program, as_classes
from genclf.likelihoods.site_axes import guess_axes
from genclf.likelihoods.tracing import Points, at_points, check_parameter_sites, n_points, probe
from genclf.runtime.pyro_state import float64, isolated
from genclf.runtime.threads import spans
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

    def __init__(self, fn: Callable[[int, int], Any]) -> None:
        self.fn = fn

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if not callable(self.fn):
            raise ValueError(f"PyroLikelihood needs a function, not {self.fn!r}.")
        trace, distribution = probe(UserProgram(self.fn, n_classes(), n_features))
        check_parameter_sites(trace.nodes.values())
        support = None if has_moving_support(distribution) else fixed_support(distribution)
        return ProbedLikelihood(
            self.fn, family_of(distribution), support, not distribution.event_shape
        )

    def reduce(self, cells: Any, labels: Labels) -> Statistics:
        raise NotImplementedError  # `prepared` gives the likelihood that does the work

    def bind(self, declaration: Declaration, statistics: Any) -> Block:
        raise NotImplementedError

    def axes(self, block: Block) -> Axes:
        raise NotImplementedError


@dataclass(frozen=True)
class UserProgram(Program):
    fn: Callable[[int, int], Any]
    n_classes: int
    n_features: int

    def __call__(self) -> Any:
        with float64():
            return self._in_standard_shape(self.fn(self.n_classes, self.n_features))

    def _in_standard_shape(self, returned: Any) -> Any:
        if not isinstance(returned, torch.distributions.Distribution):
            raise ValueError(
                f"The function must return a distribution, not {type(returned).__name__}."
            )
        found, size = returned, (self.n_classes, self.n_features)
        if isinstance(found, torch.distributions.Independent) and len(found.batch_shape) == 1:
            found = found.base_dist
        if (found.batch_shape, found.event_shape) in ((size, ()), (size[:1], size[1:])):
            return found
        if (*found.batch_shape, 1) == size and not found.event_shape:  # a lone feature
            if names := FAMILIES[family_of(found)].parameters:
                return type(found)(**{name: getattr(found, name).unsqueeze(1) for name in names})
            return dist.TransformedDistribution(
                found, [ReshapeTransform(torch.Size(), torch.Size([1]))]
            )
        raise ValueError(
            f"The function returned batch shape {tuple(returned.batch_shape)} and event shape "
            f"{tuple(returned.event_shape)}. For {size[0]} classes and {size[1]} features it needs "
            f"batch shape {size}, or batch shape {size[:1]} with event shape {size[1:]}. "
            "Only classes that have rows count."
        )

    def density(self, points: Points) -> Density:
        family = FAMILIES[family_of(probe(self)[1])]
        if family.kernel is None:
            return TorchDensity(self, points)
        with isolated():
            stacks = at_points(
                self, points, lambda d: [getattr(d, name) for name in family.parameters]
            )
        return family.kernel(*(as_classes(stack.double().numpy()).copy() for stack in stacks))


class TorchDensity(Density):
    """Any distribution's own `log_prob`, by running the program at every point."""

    thread_safe = False

    def __init__(self, program: UserProgram, points: Points) -> None:
        self.program, self.points = program, points

    def terms(self, values: Matrix) -> np.ndarray:
        with isolated():
            x = torch.tensor(dense(values))
            terms = at_points(self.program, self.points, lambda per_class: log_terms(per_class, x))
        return terms.transpose(0, 1).flatten(1, 2).numpy()  # (rows, points * classes, terms)

    def log_prob(self, values: Matrix) -> np.ndarray:
        width = n_points(self.points) * self.program.n_classes
        total = np.empty((values.shape[0], width))
        for rows in spans(len(total), 2**22 // (width * self.program.n_features)):
            total[rows] = self.terms(values[rows]).sum(axis=2)
        return total


class ProbedLikelihood(PyroLikelihood):
    """A PyroLikelihood, once a first run has shown what it returns."""

    def __init__(self, fn: Any, family: str, support: Any, has_term_per_feature: bool) -> None:
        self.fn, self.family, self.support = fn, family, support
        self.has_term_per_feature = has_term_per_feature
        like = FAMILIES[family].like
        self.needs_rows = like is None and FAMILIES[family].reduce == Rows.of
        self.kind = like.kind if like else "number"

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"PyroLikelihood({getattr(self.fn, '__name__', self.fn)})"

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        if like := FAMILIES[self.family].like:
            return like.numbers(table, columns)
        values = super().numbers(table, columns)
        support = constraints.positive if self.family == "Gamma" else self.support
        while isinstance(support, constraints.independent):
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
