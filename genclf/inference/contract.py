"""What a hand-written model must do, checked on one trace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from genclf.data.columns import Levels
from genclf.distributions.observed import has_moving_support
from genclf.likelihoods.base import Axes
from genclf.likelihoods.site_axes import guess_axes
from genclf.likelihoods.tracing import check_parameter_sites, is_latent, probe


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
    for name, site in sites.items():
        if site["type"] == "sample":
            _check_shape(name, site, inside_rows=name in in_rows, n_rows=len(x))
    for name, site in in_rows.items():
        _check_row_site(name, site)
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
    return plates[0]


def _check_shape(name: str, site: dict[str, Any], inside_rows: bool, n_rows: int) -> None:
    prior, value = site["fn"], site["value"]
    if site["infer"].get("_deterministic"):
        return
    value_batch = value.shape[: value.ndim - len(prior.event_shape)]
    if not inside_rows:
        if site["is_observed"] and n_rows in value_batch:
            raise ValueError(
                f"Site {name!r} observes the rows outside the label's plate. Move it inside."
            )
        return
    sizes = {frame.dim: frame.size for frame in _plates(site)}
    for shape in (prior.batch_shape, value_batch):
        if any(shape[dim] not in (1, sizes.get(dim)) for dim in range(-len(shape), 0)):
            raise ValueError(
                f"Site {name!r} has batch shape {tuple(shape)}, which its plates do not declare. "
                "Use .to_event(1) for the features, or put them in a plate of their own."
            )


def _check_row_site(name: str, site: dict[str, Any]) -> None:
    prior = site["fn"]
    if is_latent(site):
        if not prior.has_enumerate_support or len(_plates(site)) > 1:
            raise ValueError(
                f"Site {name!r} is a latent variable of each row that cannot be enumerated. A "
                "continuous per-row latent has no value for a new row: integrate it out, or make "
                "it one discrete choice a row."
            )
    elif (
        site["mask"] is None
        and not site["infer"].get("_deterministic")
        and type(prior).__name__ != "MaskedDistribution"
    ):
        if site["value"].isnan().any():
            raise ValueError(
                f"Site {name!r} observes missing cells. Fill them, and mask them with .mask()."
            )
        if (
            not has_moving_support(prior)
            and "Multinomial" not in type(prior).__name__
            and not prior.support.check(site["value"]).all()
        ):
            raise ValueError(f"Site {name!r} observes data outside its support, {prior.support}.")
