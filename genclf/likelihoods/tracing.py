"""Run Pyro programs at given parameter values."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.distributions import MaskedDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Independent
from torch.overrides import TorchFunctionMode

from genclf.distributions.supports import log_prob_in_support, onto_support, where_valid
from genclf.runtime.internals import mask_of, tree_leaves, tree_map
from genclf.runtime.pyro_state import isolated

Points = dict[str, np.ndarray]  # site name -> (points, *site shape)
_FACTORIES = (torch.zeros, torch.ones, torch.empty, torch.full, torch.eye)


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and not site_is_subsample(site)


def latent_sites(trace: Any) -> dict[str, Any]:
    return {name: site for name, site in trace.nodes.items() if is_latent(site)}


def site_log_prob(site: dict[str, Any]) -> Tensor:
    """Scaled and masked, but not summed. Pyro's own sum cannot be vectorised by vmap."""
    return _weighted(site, _log_prob(site["fn"], site["value"]), 0)


def site_terms(site: dict[str, Any]) -> tuple[Tensor, int]:
    """`site_log_prob` before the sum that `to_event` makes, and how many axes that sum has."""
    prior, n_axes, masks = site["fn"], 0, []
    while isinstance(prior, Independent | MaskedDistribution):
        if isinstance(prior, Independent):
            n_axes += prior.reinterpreted_batch_ndims
        else:
            masks.append((mask_of(prior), n_axes))
        prior = prior.base_dist
    log_prob = _log_prob(prior, site["value"])
    for mask, n_outer_axes in masks:
        log_prob = log_prob.where(_before_axes(mask, n_axes - n_outer_axes), 0.0)
    return _weighted(site, log_prob, n_axes), n_axes


def _log_prob(distribution: Any, value: Tensor) -> Tensor:
    if isinstance(distribution, MaskedDistribution):
        return _log_prob(distribution.base_dist, value).where(
            torch.as_tensor(mask_of(distribution)), 0.0
        )
    if isinstance(distribution, Independent) and distribution.reinterpreted_batch_ndims:
        axes = tuple(range(-distribution.reinterpreted_batch_ndims, 0))
        return _log_prob(distribution.base_dist, value).sum(axes)
    return where_valid(distribution, log_prob_in_support(distribution, value))


def _weighted(site: dict[str, Any], log_prob: Tensor, n_axes: int) -> Tensor:
    if site["mask"] is not None:
        log_prob = log_prob.where(_before_axes(site["mask"], n_axes), 0.0)
    is_unscaled = isinstance(site["scale"], float) and site["scale"] == 1
    return log_prob if is_unscaled else log_prob * _before_axes(site["scale"], n_axes)


def _before_axes(values: Any, n_axes: int) -> Tensor:
    return torch.as_tensor(values)[(..., *[None] * n_axes)]


class Prefixed(Messenger):
    """Put a block's name before its sites and plates."""

    def __init__(self, name: str) -> None:
        self.prefix = f"{name}_"

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        site["name"] = self.prefix + site["name"]
        frames = site["cond_indep_stack"]
        site["cond_indep_stack"] = tuple(f._replace(name=self.prefix + f.name) for f in frames)


class Fixed(Messenger):
    """Give sites these values, and keep every site that has a density."""

    def __init__(self, point: dict[str, Tensor]) -> None:
        self.point = point
        self.sites: dict[str, dict[str, Any]] = {}

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if is_latent(site) and site["name"] in self.point:
            site["value"] = self.point[site["name"]]

    def _pyro_post_sample(self, site: dict[str, Any]) -> None:
        if not site_is_subsample(site):
            self.sites[site["name"]] = site

    def log_prob(self) -> Any:
        return sum(site_log_prob(site).sum() for site in self.sites.values())


class UntilDrawn(Fixed):
    """Stop at the last parameter: what follows is costly, and a wild prior draw can break it."""

    class Done(Exception):
        pass

    def __init__(self, wanted: Collection[str]) -> None:
        super().__init__({})
        self.left = set(wanted)

    def _pyro_post_sample(self, site: dict[str, Any]) -> None:
        super()._pyro_post_sample(site)
        self.left.discard(site["name"])
        if not self.left:
            raise self.Done

    def __exit__(self, kind: Any, *details: Any) -> bool:
        super().__exit__(kind, *details)
        return kind is self.Done


def n_points(points: Points) -> int:
    return len(next(iter(points.values()))) if points else 1


def take(points: Points, which: Any) -> Points:
    return {name: values[which] for name, values in points.items()}


def as_tensors(points: Points) -> dict[str, Tensor]:
    return {name: torch.tensor(values) for name, values in points.items()}


class _BatchedFactories(TorchFunctionMode):
    """Under vmap, let a program write parameters into a tensor that it made, such as `zeros`."""

    def __init__(self, batched: Tensor) -> None:
        self.batched = batched

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **kwargs or {})
        if func in _FACTORIES and made.is_floating_point():
            return self.batched.new_zeros(made.shape, dtype=made.dtype).copy_(made)
        return made


def vectorised(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function` over stacked inputs. It raises a RuntimeError if it branches on their values."""

    def with_batched_factories(inputs: Any) -> Any:
        with _BatchedFactories(tree_leaves(inputs)[0]):
            return function(inputs)

    def over(inputs: Any) -> Any:
        try:
            return torch.func.vmap(function)(inputs)
        except RuntimeError:
            return torch.func.vmap(with_batched_factories)(inputs)

    return over


def map_over(function: Callable[[Any], Any], inputs: Any, size: int) -> Any:
    """`function` of each of `size` stacked inputs: at once, or in turn if it branches on values."""
    if size > 1:
        try:
            return vectorised(function)(inputs)
        except RuntimeError:
            pass
    results = [function(tree_map(lambda stack, i=i: stack[i], inputs)) for i in range(size)]
    return tree_map(lambda *parts: torch.stack(parts), *results)


def at_points(program: Callable[[], Any], points: Points, use: Callable[[Any], Any]) -> Any:
    """`use` of the program's result at each point, stacked."""

    def at(point: dict[str, Tensor]) -> Any:
        with Fixed(point):
            return use(program())

    return map_over(at, as_tensors(points), n_points(points))


class _Plausible(Messenger):
    """Run a program without drawing from its priors, which may be improper or very wide."""

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if is_latent(site) and site["value"] is None and not site["fn"].support.is_discrete:
            transform = onto_support(site["fn"])
            site["value"] = transform(torch.zeros(transform.inverse_shape(site["fn"].shape())))


def probe(program: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
    """One trace of a program, and its result."""
    with isolated(), poutine.trace() as tracer, _Plausible():
        result = program(*args)
    return tracer.trace, result


def check_parameter_sites(sites: Iterable[dict[str, Any]]) -> None:
    """Refuse sites that MAP, SVI and NUTS cannot all fit."""
    for site in sites:
        name = site["name"]
        if site["type"] == "param":
            raise ValueError(f"Site {name!r} is a pyro.param. Give it a prior with pyro.sample.")
        if is_latent(site) and site["fn"].support.is_discrete:
            raise ValueError(
                f"Site {name!r} is a discrete parameter, which has no gradient. Sum it out, for "
                "example with MixtureSameFamily."
            )
