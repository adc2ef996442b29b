"""A user's function as a program, with the shape of its distribution checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch.distributions.transforms import ReshapeTransform

from genclf.data.matrices import dense
from genclf.data.table import Matrix
from genclf.densities.base import Density
from genclf.distributions.observed import log_terms
from genclf.likelihoods.families import FAMILIES, family_of
from genclf.likelihoods.program import Program, as_classes
from genclf.likelihoods.tracing import Points, at_points, n_points, probe
from genclf.runtime.pyro_state import float64, isolated
from genclf.runtime.threads import spans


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
