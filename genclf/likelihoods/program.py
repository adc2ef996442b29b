"""A program samples a block's parameters and returns one distribution per class."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import pyro
import torch
from pyro import poutine

from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.likelihoods.tracing import Points, latent_sites, probe
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import spans

_EM_TOLERANCE = 1e-9
_EM_GOOD_ENOUGH = 1e-5
_EM_MAX_STEPS = 2000
_GROUP_CELLS = 2**21  # drawn at once, since a program makes several copies of its draws


class Degenerate(Exception):
    """An estimate does not exist. The block turns the indices into names for the user."""

    def __init__(self, problem: str, remedy: str, label: int | None, feature: int | None) -> None:
        self.problem, self.remedy, self.label, self.feature = problem, remedy, label, feature


def require(holds: np.ndarray, problem: str, remedy: str, shared: bool = False) -> None:
    """`holds` is (classes, features) or (classes,)."""
    if not holds.all():
        label, *feature = np.argwhere(~holds)[0].tolist()
        raise Degenerate(problem, remedy, None if shared else label, next(iter(feature), None))


USE_A_PRIOR = "Use the default prior with inference='auto' or inference='map', or add rows."


class Program(ABC):
    """Parameters never depend on rows, which is what lets the data collapse to statistics."""

    @abstractmethod
    def __call__(self) -> Any:
        """The Pyro program. Its result has batch shape (classes,) or (classes, features)."""

    @abstractmethod
    def density(self, points: Points) -> Density:
        """log p(x | class, point), where each (point, class) counts as a class."""

    def starts(self, statistics: Any, seed: int) -> Points | None:
        """Plausible points from which to optimise."""
        return None

    def relabel(self, points: Points) -> Points:
        """Undo label switching among draws, in programs that have it."""
        return points


class Conjugate(Program):
    """A prior whose posterior has the same form, and so is a program too."""

    @abstractmethod
    def update(self, statistics: Any) -> Self:
        """The posterior, given complete statistics."""

    @abstractmethod
    def without_prior(self) -> Self:
        """The improper prior of constant density, whose posterior mode is the MLE."""

    @abstractmethod
    def mode(self) -> Points: ...

    def plug_in(self) -> Density:
        """The density at the mode."""
        return self.density(self.mode())

    def check_interior(self) -> None:
        """Raise Degenerate if the mode is on the boundary, where a MAP makes no sense."""

    @abstractmethod
    def predictive(self) -> Density: ...

    @abstractmethod
    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        """Each training row's evidence (rows, classes), with that row taken out."""

    def em_step(self, statistics: Any, posterior: Self | None, at_mode: bool) -> tuple[Self, float]:
        """The posterior given the statistics that the last one expects, and how far it moved.

        A point fit takes that expectation `at_mode`, and a posterior at its centre.
        """
        raise NotImplementedError

    def solve(
        self,
        statistics: Any,
        at_mode: bool = True,
        start: Self | None = None,
        tolerance: float | None = None,
    ) -> "Solution":
        """The posterior. With gaps it is that of EM's expected statistics, which is too narrow."""
        if not statistics.has_gaps:
            return Solution(self.update(statistics))
        tolerance = tolerance or (_EM_TOLERANCE if at_mode else _EM_GOOD_ENOUGH)
        changes = [math.inf]
        posterior = start or self.em_step(statistics, None, at_mode)[0]
        while len(changes) <= _EM_MAX_STEPS:
            posterior, change = self.em_step(statistics, posterior, at_mode)
            at_rounding_error = changes[-1] <= change < _EM_GOOD_ENOUGH / 10
            changes.append(change)
            if change < tolerance or at_rounding_error:
                break
        return Solution(posterior, change < max(tolerance, _EM_GOOD_ENOUGH), em_memory(changes[1:]))

    def imputed(self, statistics: Any, points: Points, rng: np.random.Generator) -> Any:
        """The statistics with their gaps drawn at the points of `draw_stacked`."""
        return statistics

    def draw_stacked(self, n_chains: int, rng: np.random.Generator) -> Points:
        """One draw for each chain, from a program that has every chain's classes in turn."""
        with isolated(int(rng.integers(2**31))):
            values = {name: site["value"].numpy() for name, site in self._sample().items()}
        return {name: each.reshape(n_chains, -1, *each.shape[1:]) for name, each in values.items()}

    def _site_shapes(self) -> dict[str, torch.Size]:
        return {name: site["value"].shape for name, site in latent_sites(probe(self)[0]).items()}

    @property
    def n_parameters(self) -> int:
        return sum(shape.numel() for shape in self._site_shapes().values())

    def draw(self, n_draws: int, seed: int) -> Points:
        shapes = self._site_shapes()
        points = {name: np.empty((n_draws, *shape)) for name, shape in shapes.items()}
        per_draw = sum(shape.numel() for shape in shapes.values())
        with isolated(seed):
            for group in spans(n_draws, _GROUP_CELLS // max(per_draw, 1)):
                with pyro.plate("draw", group.stop - group.start, dim=-3):
                    sites = self._sample()
                for name, values in points.items():
                    values[group] = sites[name]["value"].reshape(values[group].shape).numpy()
        return points

    def _sample(self) -> dict[str, Any]:
        return latent_sites(poutine.trace(self).get_trace())

    def starts(self, statistics: Any, seed: int) -> Points:
        return self.solve(statistics).posterior.draw(1, seed)


class Solution(NamedTuple):
    posterior: Any
    converged: bool = True
    memory: float = 0.0  # the steps that EM took to shrink its error by a factor of e


def em_memory(changes: list[float]) -> float:
    """From how far each step moved."""
    shrinkage = math.log(max(changes) / changes[-1]) if changes[-1] else math.inf
    return (len(changes) - 1) / max(shrinkage, 1.0)


def tensors(*arrays: Any) -> list[torch.Tensor]:
    return [torch.tensor(array, dtype=torch.float64) for array in arrays]


def as_classes(array: np.ndarray) -> np.ndarray:
    """Merge the leading (points, classes) axes."""
    return array.reshape(-1, *array.shape[2:])


def with_own_class(evidence: np.ndarray, codes: np.ndarray, own: np.ndarray) -> np.ndarray:
    evidence[np.arange(len(codes)), codes] = own
    return evidence
