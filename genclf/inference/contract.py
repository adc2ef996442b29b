"""What a hand-written model must do, checked on one trace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pyro.distributions import MaskedDistribution
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from genclf.data.columns import Levels
from genclf.distributions.supports import (
    fixed_support,
    has_moving_support,
)
from genclf.likelihoods.base import Axes
from genclf.likelihoods.site_axes import guess_axes
from genclf.likelihoods.tracing import check_parameter_sites, is_latent, probe, site_log_prob
from genclf.runtime.internals import is_deterministic


@dataclass(frozen=True)
class Layout:
    row_sites: tuple[str, ...]
    row_dim: int
    depth: int  # the most nested plates
    has_mixture: bool


def check_contract(
    function: Callable[..., Any], x: Tensor, y: Tensor, classes: Levels, features: list[str]
) -> tuple[Layout, Axes]:
    if not callable(function):
        raise ValueError(f"PyroClassifier needs a function model(x, y=None), not {function!r}.")
    trace = probe(function, x, y)[0]
    sites = {
        name: site
        for name, site in trace.nodes.items()
        if site["type"] in ("sample", "param") and not site_is_subsample(site)
    }
    plate = _check_label_site(sites, len(x), len(classes))
    in_rows = {name: site for name, site in sites.items() if plate in _plates(site)}
    parameters = {name: site for name, site in sites.items() if name not in in_rows}
    check_parameter_sites(parameters.values())
    for name, site in in_rows.items():
        _check_shape(name, site)
        _check_row_site(name, site, range(len(x)))
    _check_blind_to_rows(function, parameters, x, y)
    mixes = any(
        is_latent(site) or isinstance(site["fn"], torch.distributions.MixtureSameFamily)
        for site in in_rows.values()
    )
    depth = max(-frame.dim for site in sites.values() for frame in _plates(site))
    axes = {
        name: tuple((axis, list(classes) if labels is None else labels) for axis, labels in found)
        for name, found in guess_axes(trace, len(classes), features).items()
        if name in parameters
    }
    return Layout(tuple(in_rows), plate.dim, depth, mixes), axes


def check_new_rows(
    function: Callable[..., Any], x: Tensor, layout: Layout, row_numbers: Any
) -> None:
    trace = probe(function, x, torch.zeros(len(x), dtype=torch.long))[0]
    for name in layout.row_sites:
        _check_row_site(name, trace.nodes[name], row_numbers)


def _check_blind_to_rows(
    function: Callable[..., Any], outside: dict[str, Any], x: Tensor, y: Tensor
) -> None:
    """Evidence outside the row plate would be ignored at prediction."""
    observed = {name: site for name, site in outside.items() if site["is_observed"]}
    fewer = probe(function, x[: len(x) // 2 + 1], y[: len(x) // 2 + 1])[0].nodes if observed else {}
    for name, site in observed.items():
        if not site_log_prob(site).sum().isclose(site_log_prob(fewer[name]).sum()):
            raise ValueError(
                f"Site {name!r} observes the rows outside the label's plate. Move it inside."
            )


def _plates(site: dict[str, Any]) -> list[Any]:
    return [frame for frame in site["cond_indep_stack"] if frame.vectorized]


def _check_label_site(sites: dict[str, Any], n_rows: int, n_classes: int) -> Any:
    """Returns the plate over rows."""
    example = "with pyro.plate('row', len(x)): y = pyro.sample('y', dist.Categorical(probs), obs=y)"
    if "y" not in sites or not sites["y"]["is_observed"]:
        raise ValueError(f"The model has no label site 'y' that observes y. Write: {example}")
    plates, prior = _plates(sites["y"]), sites["y"]["fn"]
    if len(plates) != 1 or plates[0].size != n_rows:
        raise ValueError(
            f"The label site 'y' must be inside one plate over all rows. Write: {example}"
        )
    n_labels = len(prior.enumerate_support(expand=False)) if prior.has_enumerate_support else None
    if n_labels != n_classes:
        raise ValueError(
            f"The label site 'y' must be a Categorical over the {n_classes} classes, "
            f"not over {n_labels}."
        )
    if (
        isinstance(prior, torch.distributions.Bernoulli)
        and not sites["y"]["value"].is_floating_point()
    ):
        raise ValueError(
            "The label site 'y' gets class indices. Use a Categorical, or observe y.double()."
        )
    return plates[0]


def _check_shape(name: str, site: dict[str, Any]) -> None:
    prior, value = site["fn"], site["value"]
    if is_deterministic(site):
        return
    value_batch = value.shape[: value.ndim - len(prior.event_shape)]
    sizes = {frame.dim: frame.size for frame in _plates(site)}
    for shape in (prior.batch_shape, value_batch):
        if any(shape[dim] not in (1, sizes.get(dim)) for dim in range(-len(shape), 0)):
            raise ValueError(
                f"Site {name!r} has batch shape {tuple(shape)}, which its plates do not declare. "
                "Use .to_event(1) for the features, or put them in a plate of their own."
            )


def _check_row_site(name: str, site: dict[str, Any], row_numbers: Any) -> None:
    prior, value = site["fn"], site["value"]
    if is_latent(site):
        if not prior.has_enumerate_support or len(_plates(site)) > 1:
            raise ValueError(
                f"Site {name!r} is a latent variable of each row that cannot be enumerated. A "
                "continuous per-row latent has no value for a new row: integrate it out, or make "
                "it one discrete choice a row."
            )
        return
    base = prior
    while isinstance(base, torch.distributions.Independent):
        base = base.base_dist
    if site["mask"] is not None or isinstance(base, MaskedDistribution) or not value.numel():
        return

    def refuse(bad: Tensor, problem: str) -> None:
        if bad.any():
            axis = [*bad.shape, len(row_numbers)].index(len(row_numbers))
            row = f" in row {row_numbers[int(bad.nonzero()[0, axis])]}" if axis < bad.ndim else ""
            raise ValueError(f"Site {name!r} observes a value{row} that is {problem}.")

    refuse(value.isnan(), "missing. Fill such cells, and mask them with .mask()")
    if not has_moving_support(base):
        support = fixed_support(base)
        refuse(~support.check(value), f"outside its support, {support}")
