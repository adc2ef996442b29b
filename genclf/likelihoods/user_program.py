"""A user's function as a program, with the shape of its distribution checked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyro.distributions as dist
import torch
from torch.distributions.transforms import ReshapeTransform

from genclf.densities.base import Density
from genclf.likelihoods.families import FAMILIES, family_of
from genclf.likelihoods.program import Program, as_classes
from genclf.likelihoods.torch_density import TorchDensity
from genclf.likelihoods.tracing import Points, at_points, n_points, probe
from genclf.runtime.frozen import Frozen
from genclf.runtime.pyro_state import float64, isolated

_MOST_MATRIX_ENTRIES = 2**24


@dataclass(frozen=True)
class UserProgram(Program):
    fn: Callable[[int, int], Any]
    n_classes: int
    n_features: int
    frozen: Frozen = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "frozen", Frozen(self.fn))

    def __call__(self) -> Any:
        with float64():
            return self._in_standard_shape(self.frozen.copy(self.n_classes, self.n_features))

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
        returned = probe(self)[1]
        family = FAMILIES[family_of(returned)]
        n_entries = n_points(points) * self.n_classes * self.n_features**2
        if type(returned) is dist.LowRankMultivariateNormal and n_entries <= _MOST_MATRIX_ENTRIES:
            family = FAMILIES["MultivariateNormal"]
        if family.kernel is None:
            return TorchDensity(self, points, returned)
        with isolated():
            stacks = at_points(
                self, points, lambda d: [getattr(d, name) for name in family.parameters]
            )
        return family.kernel(*(as_classes(stack.double().numpy()).copy() for stack in stacks))
