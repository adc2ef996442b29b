"""A target's negative log density over one unconstrained vector, for many vectors at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch import distributions as dist

from genclf.engines import log_basis
from genclf.engines.target import Target
from genclf.likelihoods.dirichlet import LOG_BASIS
from genclf.likelihoods.tracing import (
    Fixed,
    Points,
    is_latent,
    latent_sites,
    map_over,
    probe,
    site_log_prob,
    unconstraining,
)
from genclf.runtime.threads import spans

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Anchor:
    """A Gaussian guess at what the data alone say of a hierarchical normal site.

    The site is standardised by its posterior under this guess. With no data that is the
    non-centred form, and with much data the centred one, so neither makes a funnel.
    """

    mean: Tensor
    precision: Tensor

    def transform(self, prior: Any) -> dist.Transform:
        normal = base_of(prior)
        variance = 1 / (normal.scale**-2 + self.precision)
        centre = normal.loc + variance * self.precision * (self.mean - normal.loc)
        affine = dist.AffineTransform(centre, variance.sqrt())
        is_log = isinstance(normal, dist.LogNormal)
        return dist.ComposeTransform([affine, dist.ExpTransform()]) if is_log else affine


def base_of(prior: Any) -> Any:
    return base_of(prior.base_dist) if isinstance(prior, dist.Independent) else prior


class FromVector(Fixed):
    """Set each site from its part of a vector, unless `point` gives its value."""

    def __init__(self, potential: "Potential", vector: Tensor, point: dict[str, Tensor]) -> None:
        super().__init__(point)
        self.potential, self.parts = potential, potential.split(vector)
        self.log_jacobian: Any = 0.0
        self.log_densities: dict[str, Tensor] = {}  # of sites in the log basis, Jacobian and all

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if not is_latent(site) or site["value"] is not None:
            return
        name, prior = site["name"], site["fn"]
        if site["infer"].get(LOG_BASIS) and self.potential.priors:
            stretched = self.potential.jacobian
            if name in self.point:
                value = self.point[name].expand(prior.shape())
                self.parts[name] = log_basis.coordinates(prior, value, stretched)
            found = log_basis.value_and_log_density(prior, self.parts[name], stretched)
            site["value"], self.log_densities[name] = found
            return
        anchor = self.potential.anchors.get(name)
        transform = anchor.transform(prior) if anchor else unconstraining(prior.support)
        if name in self.point:
            self.parts[name] = transform.inv(self.point[name].expand(prior.shape()))
        site["value"] = transform(self.parts[name])
        if self.potential.jacobian:
            log_det = transform.log_abs_det_jacobian(self.parts[name], site["value"])
            self.log_jacobian += log_det.sum()


@dataclass(frozen=True)
class Potential:
    """Use within `isolated`."""

    target: Target
    shapes: dict[str, torch.Size]  # of each site, unconstrained
    anchors: dict[str, Anchor]
    jacobian: bool  # a mode is sought without it, so that it does not depend on the transforms
    priors: bool

    @classmethod
    def of(cls, target: Target, jacobian: bool, priors: bool = True) -> "Potential":
        shapes = {
            name: torch.Size(unconstraining(site["fn"].support).inverse_shape(site["value"].shape))
            for name, site in latent_sites(probe(target)[0]).items()
        }
        return cls(target, shapes, {}, jacobian, priors)

    def anchored(self, anchors: dict[str, Anchor]) -> "Potential":
        return replace(self, anchors=anchors)

    @property
    def size(self) -> int:
        return sum(shape.numel() for shape in self.shapes.values())

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        parts = vector.split([shape.numel() for shape in self.shapes.values()])
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.reshape(shape) for (name, shape), part in pairs}

    def site_of(self, coordinate: int) -> str:
        parts = self.split(torch.arange(self.size))
        return next(name for name, part in parts.items() if coordinate in part)

    def run(
        self, vector: Tensor, point: dict[str, Tensor] | None = None
    ) -> tuple[FromVector, Tensor]:
        with FromVector(self, vector, point or {}) as state:
            log_likelihood = self.target()
        return state, log_likelihood

    def __call__(self, vector: Tensor) -> Tensor:
        state, total = self.run(vector)
        for name, site in state.sites.items():
            if name in state.log_densities:
                total = total + state.log_densities[name]
            elif self.priors or name not in self.shapes:
                total = total + site_log_prob(site).sum()
        return -(total + state.log_jacobian)

    def values_at(self, vector: Tensor) -> dict[str, Tensor]:
        state = self.run(vector)[0]
        return {name: state.sites[name]["value"] for name in self.shapes}

    def vector_of(self, point: dict[str, Tensor], others: Tensor | None = None) -> Tensor:
        """Sites that `point` lacks keep their coordinates in `others`."""
        state = self.run(torch.zeros(self.size) if others is None else others, point)[0]
        return torch.cat([part.reshape(-1) for part in state.parts.values()])

    def batches(self, n_vectors: int) -> list[slice]:
        return spans(n_vectors, _BATCH_CELLS // (self.target.n_cells + 8 * self.size))

    def points(self, vectors: Tensor) -> Points:
        def values(vector: Tensor) -> dict[str, Tensor]:
            with FromVector(self, vector, {}) as state:
                self.target.sample_parameters()
            return {name: state.sites[name]["value"] for name in self.shapes}

        parts = [
            map_over(values, vectors[span], span.stop - span.start)
            for span in self.batches(len(vectors))
        ]
        return {name: torch.cat([part[name] for part in parts]).numpy() for name in self.shapes}

    @cached_property
    def vectorises(self) -> bool:
        """False for a program that branches on a parameter, or changes one in place."""
        try:
            torch.func.vmap(self)(torch.zeros(2, self.size))
        except RuntimeError:
            return False
        return True

    def batch(self, vectors: Tensor) -> Tensor:
        if len(vectors) > 1 and self.vectorises:
            return torch.func.vmap(self)(vectors)
        return torch.stack([self(vector) for vector in vectors])

    def values_and_gradients(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        vectors = vectors.detach().requires_grad_()
        values = self.batch(vectors)
        return values.detach(), torch.autograd.grad(values.sum(), vectors)[0]

    def hessian_times(self, vector: Tensor, directions: Tensor) -> Tensor:
        products = []
        for span in self.batches(len(directions)):
            copies = vector.detach().expand_as(directions[span]).clone().requires_grad_()
            (gradients,) = torch.autograd.grad(self.batch(copies).sum(), copies, create_graph=True)
            products.append(torch.autograd.grad(gradients, copies, directions[span])[0])
        return torch.cat(products)


Gradients = Callable[[Tensor], tuple[Tensor, Tensor]]


def infinite_where_undefined(gradients: Gradients) -> Gradients:
    """A wild proposal is rejected, not raised."""

    def guarded(vectors: Tensor) -> tuple[Tensor, Tensor]:
        try:
            values, slopes = gradients(vectors)
        except RuntimeError as error:
            if "linalg" not in str(error):
                raise
            return torch.full((len(vectors),), math.inf), torch.zeros_like(vectors)
        if math.isfinite(values.sum() + slopes.sum()):
            return values, slopes
        defined = (values + slopes.sum(-1)).isfinite()
        return values.where(defined, math.inf), slopes.where(defined[:, None], 0.0)

    return guarded
