"""A target's negative log density, term by term, over one unconstrained vector."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions.transforms import identity_transform

from genclf.distributions.supports import (
    onto_support,
)
from genclf.engines import log_basis
from genclf.engines.anchors import Anchor, Link, Standardised, informed
from genclf.engines.covariance_sites import CovarianceSites, covariance_sites
from genclf.engines.target import Target
from genclf.likelihoods.dirichlet import LOG_BASIS
from genclf.likelihoods.tracing import (
    Fixed,
    Points,
    as_tensors,
    is_latent,
    latent_sites,
    map_over,
    n_points,
    probe,
    site_terms,
)
from genclf.runtime.threads import spans

# What a program may raise at a wild value of its parameters.
UNDEFINED = (torch.linalg.LinAlgError, ArithmeticError, IndexError, ValueError)
_BATCH_CELLS = 2**22

Values = dict[str, Tensor]


class FromVector(Fixed):
    """Set each site from its coordinates, unless `point` gives its value and so changes them."""

    def __init__(
        self, potential: "Potential", coordinates: Values, point: Values, anchors: dict[str, Anchor]
    ) -> None:
        super().__init__(point)
        self.potential, self.coordinates, self.anchors = potential, coordinates, anchors
        self.log_jacobians: list[Tensor] = []
        self.log_densities: dict[str, list[Tensor]] = {}  # of sites in the log basis
        self.paired: Values = {}
        for pair in potential.pairs:
            values, log_jacobian = pair.values(coordinates)
            if given := {
                name: point[name].expand_as(values[name]) for name in values.keys() & point
            }:
                coordinates |= pair.coordinates(values | given)
                values, log_jacobian = pair.values(coordinates)
            self.paired |= values
            self.log_jacobians += [log_jacobian] * potential.jacobian

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if not is_latent(site) or site["value"] is not None:
            return
        name, prior = site["name"], site["fn"]
        if name in self.paired:
            site["value"] = self.paired[name]
            return
        value = self.point[name].expand(prior.shape()) if name in self.point else None
        standard = self.anchors[name].standardised(prior) if name in self.anchors else None
        if standard:
            self.log_jacobians.append(standard.log_jacobian)
        is_built_in = bool(site["infer"].get(LOG_BASIS)) and self.potential.priors
        if is_built_in or name in self.potential.in_logs:
            site["value"] = self._in_logs(name, log_basis.base_of(prior), value, standard)
            return
        transform = onto_support(prior)
        if value is not None:
            free = transform.inv(value)
            self.coordinates[name] = standard.coordinates(free) if standard else free
        free = standard.free(self.coordinates[name]) if standard else self.coordinates[name]
        site["value"] = transform(free)
        if self.potential.jacobian and transform != identity_transform:
            self.log_jacobians.append(transform.log_abs_det_jacobian(free, site["value"]))

    def _in_logs(
        self, name: str, prior: Any, value: Tensor | None, standard: Standardised | None
    ) -> Tensor:
        is_fixed = name not in self.potential.in_logs
        is_stretched = self.potential.jacobian and (is_fixed or standard is not None)
        if value is not None:
            free = log_basis.free_of(prior, value, is_fixed)
            free = standard.coordinates(free) if standard else free
            self.coordinates[name] = log_basis.unstretch(free) if is_stretched else free
        free = self.coordinates[name]
        if is_stretched:
            free, log_jacobian = log_basis.stretch(free)
            self.log_jacobians.append(log_jacobian)
        free = standard.free(free) if standard else free
        value, terms = log_basis.value_and_log_density(prior, free, is_fixed)
        self.log_densities[name] = [terms] if is_fixed else [terms, log_basis.log_normaliser(prior)]
        return value


@dataclass(frozen=True)
class Potential:
    """Use within `isolated`."""

    target: Target
    shapes: dict[str, torch.Size]  # of each site, unconstrained
    jacobian: bool  # a mode is sought without it, so that it does not depend on the transforms
    priors: bool = True
    pairs: tuple[CovarianceSites, ...] = ()
    in_logs: frozenset[str] = frozenset()  # a user's sites that take the log basis
    flat_sites: frozenset[str] = frozenset()  # whose priors are left out in any case
    anchors: dict[str, Anchor] = field(default_factory=dict)
    links: tuple[Link, ...] = ()

    @classmethod
    def of(cls, target: Target, jacobian: bool, priors: bool = True) -> "Potential":
        shapes = {
            name: torch.Size(onto_support(site["fn"]).inverse_shape(site["value"].shape))
            for name, site in latent_sites(probe(target.sample_parameters)[0]).items()
        }
        plain = cls(target, shapes, jacobian, priors)
        generic = torch.linspace(0.01, 0.02, plain.size)
        with plain.at(generic):
            roots = target.well_observed_roots()
        with plain.at(generic) as state:
            target.sample_parameters()
        sites = {name: state.sites[name] for name in shapes}
        pairs = [pair for root in roots if (pair := covariance_sites(sites, root))]
        own = filter(target.may_recentre, sites) if jacobian else ()
        in_logs = frozenset(name for name in own if log_basis.applies_to(sites[name]))
        in_logs -= {pair.scale for pair in pairs}
        return replace(plain, pairs=tuple(pairs), in_logs=in_logs)

    @property
    def size(self) -> int:
        return sum(shape.numel() for shape in self.shapes.values())

    @cached_property
    def site_of(self) -> np.ndarray:
        """The name of each coordinate's site."""
        return np.repeat(list(self.shapes), [shape.numel() for shape in self.shapes.values()])

    @cached_property
    def is_logarithmic(self) -> np.ndarray:
        """For each coordinate, whether its site has a bounded support."""
        sites = latent_sites(probe(self.target.sample_parameters)[0])
        bounded = [name for name in sites if onto_support(sites[name]["fn"]) != identity_transform]
        return np.isin(self.site_of, list(set(bounded) - {pair.correlation for pair in self.pairs}))

    @cached_property
    def n_likelihood_terms(self) -> int:
        """They come first."""
        return sum(terms.numel() for terms in probe(self.target)[1])

    def split(self, vector: Tensor) -> Values:
        parts = vector.split([shape.numel() for shape in self.shapes.values()])
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.reshape(shape) for (name, shape), part in pairs}

    def at(self, vector: Tensor, point: Values | None = None) -> FromVector:
        """The handler under which the target runs at a vector."""
        anchors = self.anchors
        if self.links:
            # A parent's anchor needs its children's scales, which come later in the program.
            held = {link.parent: anchors[link.parent].reference for link in self.links}
            others = {name: anchor for name, anchor in anchors.items() if name not in held}
            with FromVector(self, self.split(vector) | held, {}, others) as rehearsal:
                self.target.sample_parameters()
            anchors = informed(anchors, self.links, rehearsal.sites)
        return FromVector(self, self.split(vector), point or {}, anchors)

    def __call__(self, vector: Tensor) -> Tensor:
        with self.at(vector) as state:
            terms = [*self.target(), *state.log_jacobians]
        for name, site in state.sites.items():
            if name not in self.shapes or (self.priors and name not in self.flat_sites):
                terms += state.log_densities.get(name) or [site_terms(site)[0]]
        return -torch.cat([term.reshape(-1) for term in terms])

    def vectors_of(self, points: Points, others: np.ndarray | None = None) -> np.ndarray:
        """Sites that `points` lacks keep their coordinates in the vector `others`."""

        def vector_of(point: Values) -> Tensor:
            vector = torch.zeros(self.size) if others is None else torch.tensor(others)
            for _ in range(1 + bool(self.links)):  # a parent's coordinates depend on the rest
                with self.at(vector, point) as state:
                    self.target.sample_parameters()
                vector = torch.cat([part.reshape(-1) for part in state.coordinates.values()])
            return vector

        return map_over(vector_of, as_tensors(points), n_points(points)).numpy()

    def points(self, vectors: np.ndarray) -> Points:
        def values(vector: Tensor) -> Values:
            with self.at(vector) as state:
                self.target.sample_parameters()
            return {name: state.sites[name]["value"] for name in self.shapes}

        return self._over(values, vectors)

    def fitted(self, vectors: np.ndarray) -> Points:
        """`Target.fitted` at each vector, and NaN where it is undefined."""

        def quantities(vector: Tensor) -> Values:
            with self.at(vector):
                return self.target.fitted()

        try:
            return self._over(quantities, vectors)
        except UNDEFINED:
            found = {}
            for index, vector in enumerate(vectors):
                with suppress(*UNDEFINED):
                    found[index] = quantities(torch.tensor(vector))
            blank = {name: each * math.nan for name, each in next(iter(found.values())).items()}
            rows = [found.get(index, blank) for index in range(len(vectors))]
            return {name: np.stack([row[name] for row in rows]) for name in blank}

    def _over(self, function: Callable[[Tensor], Values], vectors: np.ndarray) -> Points:
        batches = [
            map_over(function, torch.tensor(vectors[span]), span.stop - span.start)
            for span in spans(len(vectors), _BATCH_CELLS // (32 * self.size))
        ]
        return {name: torch.cat([each[name] for each in batches]).numpy() for name in batches[0]}
