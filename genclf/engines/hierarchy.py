"""Find the sites of a hierarchy, and anchor them to what the data say."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from genclf.engines import curvature
from genclf.engines.anchors import Anchor, Link
from genclf.engines.energy import Energy
from genclf.engines.landscape import Survey, checked_near, explore
from genclf.engines.location_scale import LocationScale, location_and_scale
from genclf.engines.parts import Parts
from genclf.engines.potential import Potential
from genclf.engines.search import Search

_MOST_ROUNDS = 6
_STEPS = 80  # in each round
_LONG_TAIL = 10.0  # the variance of a logarithm
_SURPRISING = 3.0  # standard errors


def anchored(
    plain: Potential, vectors: np.ndarray, width: int, survey: Survey
) -> tuple[Potential, np.ndarray]:
    """The potential with no funnels. In its coordinates, a vector near its mode, then these."""
    sites, links = _hierarchy(plain, vectors[0])
    if not sites:
        return plain, vectors
    rng, vector = survey.rng, vectors[0]
    as_written = Energy(plain, vector, width)
    checked_near(as_written, vector, survey)
    of_data = Energy(replace(plain, flat_sites=sites), vector, width)
    parts = Parts.of(of_data, vector + 1e-3 * rng.normal(size=(2, len(vector))), rng)
    # The first round is wholly non-centred, which has a mode whatever the data.
    slopes = precisions = np.zeros_like(vector)
    search = None
    is_watched = np.isin(plain.site_of, list(sites - plain.in_logs))
    is_child, sets_widths = np.isin(plain.site_of, list(sites)), _sets_widths(plain, vector)
    for index in range(_MOST_ROUNDS):
        potential = _with_anchors(plain, sites, links, vector, slopes, precisions)
        start = potential.vectors_of(plain.points(vector[None]))
        if search is None:
            brief = survey._replace(max_steps=_STEPS, is_wide=False, needs_slopes=False)
            search, ends = explore(potential, start, width, brief)
        else:
            energy = Energy(potential, start[0], width)
            search = Search(energy, search.parts, rng, _STEPS, survey.advance)
            # A scale may have sunk to where its children round to their centre, and stuck there.
            afresh = np.where(is_child, 0.0, np.where(sets_widths, vectors[0], start))
            ends = search.settle(afresh, start[0], 0.0)
        found = search.partition.gather(ends.vectors, ends.best())
        vector = plain.vectors_of(potential.points(found[None]))[0]
        scale = curvature.scales(of_data, vector[None], rng)[0]
        before = precisions
        precisions = curvature.diagonal(of_data, parts, vector, scale).clip(min=0.0)
        slopes = -np.nan_to_num(of_data.gradients(vector[None])[0]) * (precisions > 0)
        # From far away, as in raw units, it takes more rounds to reach the data.
        is_known = is_watched & (np.minimum(precisions, before) * scale**2 > 1e-6)
        if index and (np.abs(np.log(precisions / before)[is_known]) < 1).all():
            break
    checked_near(as_written, vector, survey)
    potential = _with_anchors(plain, sites, links, vector, slopes, precisions)
    return potential, potential.vectors_of(plain.points(np.vstack([vector, vectors])))


def prior_widths(plain: Potential, vector: np.ndarray) -> np.ndarray:
    """For each coordinate, the width of its prior if that is a parameter, and else NaN."""
    widths = torch.full((plain.size,), torch.nan)
    for name, prior in _priors(plain, torch.tensor(vector, requires_grad=True)).items():
        if prior.scale.requires_grad:
            plain.split(widths)[name].copy_(prior.variance.detach().sqrt())
    return widths.numpy()


def _sets_widths(plain: Potential, vector: np.ndarray) -> np.ndarray:
    """For each coordinate, whether the width of some prior follows it."""
    given = torch.tensor(vector, requires_grad=True)
    widths = [each.variance.sum() for each in _priors(plain, given).values()]
    total = torch.stack([0 * given.sum(), *widths]).sum()
    return (torch.autograd.grad(total, given)[0] != 0).numpy()


def _priors(plain: Potential, vector: Tensor) -> dict[str, LocationScale]:
    with plain.at(vector) as state:
        plain.target.sample_parameters()
    names = filter(plain.target.may_recentre, [n for n in plain.shapes if n not in state.paired])
    guesses = {name: location_and_scale(state.sites[name]["fn"]) for name in names}
    return {name: guess for name, guess in guesses.items() if guess}


def _with_anchors(
    plain: Potential, sites: frozenset[str], links: tuple[Link, ...], *arrays: np.ndarray
) -> Potential:
    """The arrays are a vector, and the data's slopes and precisions there."""
    priors, anchors = _priors(plain, torch.tensor(arrays[0])), {}
    references, slopes, precisions = (plain.split(torch.tensor(array)) for array in arrays)
    for name in sorted(sites):
        anchor, prior = Anchor(references[name], slopes[name], precisions[name]), priors[name]
        anchor = replace(anchor, has_cliff=name in plain.in_logs)
        if not prior.is_normal and not prior.is_joint:
            explained = _SURPRISING**2 / anchor.precision
            surprise = ((anchor.reference - prior.loc).square() - explained).clamp(min=0.0)
            anchor = replace(anchor, surprise=surprise)
        anchors[name] = anchor
    return replace(plain, anchors=anchors, links=links)


def _hierarchy(plain: Potential, vector: np.ndarray) -> tuple[frozenset[str], tuple[Link, ...]]:
    """Sites whose scale is a parameter or whose tail is long, and those tied to their locations."""
    generic = torch.tensor(vector + np.random.default_rng(0).uniform(0, 1e-3, len(vector)))
    priors = _priors(plain, generic.requires_grad_())
    sites = {name for name, prior in priors.items() if prior.scale.requires_grad}
    sites |= {name for name in plain.in_logs if (priors[name].variance > _LONG_TAIL).any()}
    links = [
        link
        for child, prior in reversed(priors.items())
        if sites and prior.loc.requires_grad
        for link in _links_of(plain, child, prior.loc, generic)
        if link.parent in priors
    ]
    for _ in links:
        for link in links:
            sites |= {link.parent, link.child} if {link.parent, link.child} & sites else set()
    return frozenset(sites), tuple(link for link in links if link.child in sites)


def _links_of(plain: Potential, child: str, loc: Tensor, vector: Tensor) -> list[Link]:
    loc = loc.expand(plain.shapes[child])
    weights = torch.zeros(loc.shape, requires_grad=True)
    (pulls,) = torch.autograd.grad(loc, vector, weights, create_graph=True)
    if not pulls.requires_grad:
        return []
    links = []
    for parent, own in plain.split(pulls).items():
        # Moving each entry by its own number shows which one each location follows.
        moves = torch.ones(own.numel()), torch.arange(own.numel(), dtype=torch.float64)
        slopes, numbered = (
            torch.autograd.grad(own.reshape(-1), weights, move, retain_graph=True)[0]
            for move in moves
        )
        follows = slopes.abs() > 1e-8
        entries = (numbered / slopes).where(follows, 0.0).reshape(-1)
        nearest = entries.round().clamp(0, own.numel() - 1)
        if follows.any() and entries.allclose(nearest, rtol=0, atol=1e-6):
            links.append(Link(parent, child, nearest.long(), slopes * follows))
    return links
