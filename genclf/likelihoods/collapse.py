"""The log likelihood of all training rows from their statistics, at a cost that ignores how many.

Built-in families and a user's own come through here alike, by the distribution they return.
"""

import math
from collections.abc import Callable
from functools import cache, singledispatch
from typing import Any

import numpy as np
import torch
from pyro.distributions import LowRankMultivariateNormal
from torch import Tensor
from torch import distributions as dist

from genclf.distributions.inverse_wishart import invert_root, log_det_of_root
from genclf.distributions.joint_table import JointTable, marginals
from genclf.distributions.observed import log_cells, log_terms, log_whole_rows
from genclf.likelihoods.lanes import cell_lanes, row_lanes
from genclf.likelihoods.program import tensors
from genclf.statistics.base import Statistics
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter
from genclf.statistics.sums import Sums
from genclf.statistics.tallies import Combinations, Tally

LogLikelihood = Callable[[Any], Tensor]  # terms by class, and by feature if they can be
_LOG_2PI = math.log(2 * math.pi)


@singledispatch
def log_likelihood(statistics: Statistics) -> LogLikelihood:
    raise NotImplementedError


@log_likelihood.register
def _(statistics: Moments) -> LogLikelihood:
    count, mean, scatter = tensors(statistics.count, statistics.mean, statistics.scatter)

    def of(normal: dist.Normal | dist.LogNormal) -> Tensor:
        squares = (scatter + count * (mean - normal.loc).square()) / normal.scale.square()
        terms = squares * -0.5 - count * (normal.scale.log() + _LOG_2PI / 2)
        return terms - count * mean if isinstance(normal, dist.LogNormal) else terms

    return of


@log_likelihood.register
def _(statistics: Scatter) -> LogLikelihood:
    count, mean, scatter = tensors(statistics.count, statistics.mean, statistics.scatter)
    width = mean.shape[1]

    def of(normal: dist.MultivariateNormal) -> Tensor:
        root = normal.scale_tril[: len(scatter)].double()  # one matrix if pooled
        whitener, log_det = invert_root(root), log_det_of_root(root).expand(len(mean))
        distance = (whitener * (mean - normal.loc)[:, None]).sum(-1).square().sum(-1)
        total = (whitener @ scatter * whitener).sum((1, 2)) * len(scatter) / len(mean)
        total = total + count * (distance + log_det + width * _LOG_2PI)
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
    by_row = weights * ((residual * pull).sum(-1) + distance + constant)
    return _by_class(by_row, codes, len(loc))


def _by_class(by_row: Tensor, codes: Tensor, n_classes: int) -> Tensor:
    return torch.zeros(n_classes, dtype=by_row.dtype).index_put((codes,), by_row, accumulate=True)


@log_likelihood.register
def _(statistics: Sums) -> LogLikelihood:
    count, total = tensors(statistics.count, statistics.total)

    def of(family: Any) -> Tensor:
        if isinstance(family, dist.Bernoulli):
            log_odds = family.logits
            terms = total * log_odds - count * torch.nn.functional.softplus(log_odds, threshold=40)
        elif isinstance(family, dist.Multinomial):
            terms = (total * family.logits).sum(-1)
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
        return terms + statistics.log_base / terms.numel()

    return of


@log_likelihood.register
def _(statistics: Tally) -> LogLikelihood:
    counts = torch.nn.utils.rnn.pad_sequence([part.T for part in tensors(*statistics.counts)])
    counts = counts.permute(2, 1, 0)  # (classes, features, levels)
    return lambda categorical: (counts * categorical.logits[..., : counts.shape[2]]).sum(-1)


@log_likelihood.register
def _(statistics: Combinations) -> LogLikelihood:
    cells = statistics.cells
    (weights,), codes = tensors(cells.labels.row_weights), torch.tensor(cells.labels.codes)

    def of(table: JointTable) -> Tensor:
        by_class = marginals(table.probs, table.sizes, cells.values)
        probability = by_class[codes, torch.arange(len(codes))]
        return _by_class(weights * probability.log(), codes, len(by_class))

    return of


@log_likelihood.register
def _(statistics: Rows) -> LogLikelihood:
    missing = np.isnan(statistics.values)
    partial = missing.any(axis=1) & ~missing.all(axis=1)
    rows, weights = tensors(statistics.values[partial], statistics.labels.row_weights[partial])
    codes = torch.tensor(statistics.labels.codes[partial])
    cells, whole_rows = cache(lambda: cell_lanes(statistics)), cache(lambda: row_lanes(statistics))

    of_scatter = cache(lambda: log_likelihood(Scatter.of(statistics.values, statistics.labels)))
    has_many_rows = len(statistics.values) > statistics.n_classes * statistics.values.shape[1]

    def of(per_class: Any) -> Tensor:
        if type(per_class) is LowRankMultivariateNormal and has_many_rows:
            return of_scatter()(per_class)
        if not per_class.event_shape:
            lanes, lane_weights = cells()
            return (log_cells(per_class, lanes) * lane_weights).sum(0)
        lanes, lane_weights = whole_rows()
        total: Any = (log_whole_rows(per_class, lanes) * lane_weights).sum(0) if len(lanes) else 0.0
        if len(rows):
            by_row = weights * log_terms(per_class, rows)[torch.arange(len(rows)), codes, 0]
            total = total + _by_class(by_row, codes, statistics.n_classes)
        return total

    return of
