"""The log likelihood of all training rows from their statistics, at a cost that ignores how many.

Built-in families and a user's own come through here alike, by the distribution they return.
"""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch import distributions as dist

from genclf.distributions.inverse_wishart import invert_root, log_det_of_root
from genclf.distributions.joint_table import JointTable, marginals
from genclf.distributions.observed import log_cells, log_terms, log_whole_rows
from genclf.likelihoods.program import tensors
from genclf.statistics.base import Statistics
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter
from genclf.statistics.sums import Sums
from genclf.statistics.tallies import Combinations, Tally

LogLikelihood = Callable[[Any], Tensor]  # of the distribution that a program returns
_LOG_2PI = math.log(2 * math.pi)


@singledispatch
def log_likelihood(statistics: Statistics) -> LogLikelihood:
    raise NotImplementedError


@log_likelihood.register
def _(statistics: Moments) -> LogLikelihood:
    count, mean, scatter = tensors(statistics.count, statistics.mean, statistics.scatter)

    def of(normal: dist.Normal | dist.LogNormal) -> Tensor:
        squares = (scatter + count * (mean - normal.loc).square()) / normal.scale.square()
        total = -(squares / 2 + count * (normal.scale.log() + _LOG_2PI / 2)).sum()
        return total - (count * mean).sum() if isinstance(normal, dist.LogNormal) else total

    return of


@log_likelihood.register
def _(statistics: Scatter) -> LogLikelihood:
    count, mean, scatter = tensors(statistics.count, statistics.mean, statistics.scatter)
    width = mean.shape[1]

    def of(normal: dist.MultivariateNormal) -> Tensor:
        root = normal.scale_tril[: len(scatter)].double()  # one matrix if pooled
        whitener, log_det = invert_root(root), log_det_of_root(root).expand(len(mean))
        distance = (whitener * (mean - normal.loc)[:, None]).sum(-1).square().sum(-1)
        total = (whitener @ scatter * whitener).sum()
        total = total + (count * (distance + log_det + width * _LOG_2PI)).sum()
        if statistics.incomplete:
            total = total + _incomplete_deviance(statistics, normal.loc, whitener, log_det)
        return -total / 2

    return of


def _incomplete_deviance(
    statistics: Scatter, loc: Tensor, whitener: Tensor, log_det: Tensor
) -> Tensor:
    rows = statistics.gap_rows
    values, observed, weights = tensors(
        np.nan_to_num(rows.values), ~np.isnan(rows.values), rows.labels.row_weights
    )
    codes = torch.tensor(rows.labels.codes)
    precision, residual = whitener.mT @ whitener, (values - loc[codes]) * observed
    pulls = residual @ precision  # (covariances, rows, features)
    pull = pulls[0] if statistics.pooled else pulls[codes, torch.arange(len(codes))]
    distance, extra_log_det = rows.gaps.corrections(precision, pull)
    constant = log_det[codes] + extra_log_det + observed.sum(-1) * _LOG_2PI
    return (weights * ((residual * pull).sum(-1) + distance + constant)).sum()


@log_likelihood.register
def _(statistics: Sums) -> LogLikelihood:
    count, total = tensors(statistics.count, statistics.total)

    def of(family: Any) -> Tensor:
        if isinstance(family, dist.Bernoulli):
            log_odds = family.logits
            terms = total * log_odds - count * torch.nn.functional.softplus(log_odds, threshold=40)
        elif isinstance(family, dist.Multinomial):
            terms = total * family.logits
        elif isinstance(family, dist.Poisson):
            terms = total * family.rate.log() - count * family.rate
        elif isinstance(family, dist.Exponential):
            terms = count * family.rate.log() - total * family.rate
        else:
            assert isinstance(family, dist.Gamma)  # its sums are of x and then of log x
            shape, rate = family.concentration, family.rate
            of_x, of_log_x = total.chunk(2, dim=1)
            n_cells = count[:, : of_x.shape[1]]
            log_normaliser = shape * rate.log() - shape.lgamma()
            terms = n_cells * log_normaliser + (shape - 1) * of_log_x - rate * of_x
        return terms.sum() + statistics.log_base

    return of


@log_likelihood.register
def _(statistics: Tally) -> LogLikelihood:
    counts = torch.nn.utils.rnn.pad_sequence([part.T for part in tensors(*statistics.counts)])
    counts = counts.permute(2, 1, 0)  # (classes, features, levels)
    return lambda categorical: (counts * categorical.logits[..., : counts.shape[2]]).sum()


@log_likelihood.register
def _(statistics: Combinations) -> LogLikelihood:
    cells = statistics.cells
    (weights,), codes = tensors(cells.labels.row_weights), torch.tensor(cells.labels.codes)

    def of(table: JointTable) -> Tensor:
        by_class = marginals(table.probs, table.sizes, cells.values)
        probability = by_class[codes, torch.arange(len(codes))]
        return (weights * probability.log()).sum()

    return of


@log_likelihood.register
def _(statistics: Rows) -> LogLikelihood:
    missing = np.isnan(statistics.values)
    lanes, lane_weights = _lanes(statistics, ~missing.all(axis=1))
    whole_lanes, whole_weights = _lanes(statistics, ~missing.any(axis=1))
    partial = missing.any(axis=1) & ~missing.all(axis=1)
    rows, weights = tensors(statistics.values[partial], statistics.labels.row_weights[partial])
    own_class = np.arange(len(rows)), statistics.labels.codes[partial], 0

    def of(per_class: Any) -> Tensor:
        if not per_class.event_shape:
            return (lane_weights[..., None] * log_cells(per_class, lanes)).sum()
        total: Any = 0.0
        if len(whole_lanes):
            total = (whole_weights * log_whole_rows(per_class, whole_lanes)).sum()
        return total + weights @ log_terms(per_class, rows)[own_class] if len(rows) else total

    return of


def _lanes(rows: Rows, kept: np.ndarray) -> list[Tensor]:
    """Values (depth, classes, features) and weights (depth, classes), padded at weight 0.

    Each class's rows broadcast against its own parameters, so no row is scored under another
    class and no parameter is indexed by row.
    """
    values, labels = rows.values[kept], rows.labels[kept]
    sizes = np.bincount(labels.codes, minlength=rows.n_classes)
    order = labels.codes.argsort(kind="stable")
    depth = np.arange(sizes.max())[:, None]
    lanes = order[(sizes.cumsum() - sizes + depth % np.maximum(sizes, 1)).clip(max=len(order) - 1)]
    return tensors(values[lanes], labels.row_weights[lanes] * (depth < sizes))
