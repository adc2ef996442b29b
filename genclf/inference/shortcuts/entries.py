"""Draws of the first few entries of each site, from their own marginal distributions."""

import math
from functools import singledispatch
from typing import Any

import numpy as np
import torch

from genclf.likelihoods.normal import NormalInverseGamma
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import Points, latent_sites, probe


def first_entries(points: Points, n_entries: int) -> Points:
    return {site: draws.reshape(len(draws), -1)[:, :n_entries] for site, draws in points.items()}


@singledispatch
def entry_draws(program: Conjugate, n_entries: int, n_draws: int, seed: int) -> Points:
    """(draws, entries) for each flattened site. Only each entry's own distribution is right.

    This serves programs whose sites do not depend on each other.
    """
    rng = np.random.default_rng(seed)
    return {
        name: _of_site(site["fn"], n_entries, n_draws, rng)
        for name, site in latent_sites(probe(program)[0]).items()
    }


def _of_site(prior: Any, n_entries: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    def first(parameter: torch.Tensor) -> np.ndarray:
        return parameter.numpy().flat[:n_entries]

    if isinstance(prior, torch.distributions.Gamma):
        shape = first(prior.concentration)
        return rng.gamma(shape, 1 / first(prior.rate), (n_draws, len(shape)))
    if isinstance(prior, torch.distributions.Beta):
        own, rest = first(prior.concentration1), first(prior.concentration0)
    elif isinstance(prior, torch.distributions.Dirichlet):
        concentration = prior.concentration
        own = first(concentration)
        rest = first(concentration.sum(-1, keepdim=True).expand_as(concentration)) - own
    else:
        raise NotImplementedError(f"Register entry_draws for a program with a {type(prior)} site.")
    return rng.beta(own, rest.clip(min=1e-300), (n_draws, len(own)))


def _indices(shape: tuple[int, ...], n_entries: int) -> tuple[np.ndarray, ...]:
    return np.unravel_index(np.arange(min(n_entries, math.prod(shape))), shape)


def _variances(df: Any, scale: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    return scale / rng.chisquare(df, (n_draws, len(scale)))


@entry_draws.register
def _(program: NormalInverseGamma, n_entries: int, n_draws: int, seed: int) -> Points:
    rng = np.random.default_rng(seed)
    df, scale = program.df.flat[:n_entries], program.scale.flat[:n_entries]
    variance = _variances(df, scale, n_draws, rng)
    at = _indices(program.mean.shape, n_entries)
    own = variance[:, at[1]] if program.shared else variance
    loc = rng.normal(program.mean[at], np.sqrt(own / program.kappa[at]))
    return {"variance": variance, "loc": loc}


@entry_draws.register
def _(program: NormalInverseWishart, n_entries: int, n_draws: int, seed: int) -> Points:
    rng, scale = np.random.default_rng(seed), program.scale
    df = program.df - scale.shape[1] + 1  # of one variance

    # A pair of features is inverse-Wishart too: one's variance, and the other's regression on it.
    matrix, *pair = _indices(scale.shape, n_entries)
    distinct, mirrored = np.unique([matrix, *np.sort(pair, axis=0)], axis=1, return_inverse=True)
    matrix, first, second = distinct
    own, cross = scale[matrix, first, first], scale[matrix, first, second]
    slope = cross / own
    left = (scale[matrix, second, second] - slope * cross).clip(min=0)
    slopes = rng.normal(slope, np.sqrt(_variances(df[matrix] + 1, left / own, n_draws, rng)))
    covariance = _variances(df[matrix], own, n_draws, rng) * slopes

    label, feature = _indices(program.mean.shape, n_entries)
    matrix = 0 * label if program.shared else label
    variance = _variances(df[matrix], scale[matrix, feature, feature], n_draws, rng)
    loc = rng.normal(program.mean[label, feature], np.sqrt(variance / program.kappa[label]))
    return {"covariance": covariance[:, mirrored.ravel()], "loc": loc}
