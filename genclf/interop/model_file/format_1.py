"""Format 1 dropped its summary after unlabeled rows or many missing cells. This recovers one.

The statistics that a conjugate posterior was given are its difference from its prior.
"""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from genclf.data.labels import Labels
from genclf.inference.block_fit import BlockFit
from genclf.likelihoods.base import Declaration
from genclf.likelihoods.bernoulli import BetaFlags
from genclf.likelihoods.categorical import DirichletTables
from genclf.likelihoods.joint_categorical import DirichletJoint
from genclf.likelihoods.label import DirichletLabel
from genclf.likelihoods.multinomial import DirichletShares
from genclf.likelihoods.normal import NormalInverseGamma
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.likelihoods.poisson import GammaRates
from genclf.statistics.base import Statistics, ratio
from genclf.statistics.gap_rows import outer_products
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter
from genclf.statistics.summary import Summary
from genclf.statistics.sums import Sums
from genclf.statistics.tallies import Combinations, Tally


def recovered_summary(fit: BlockFit, declarations: tuple[Declaration, ...]) -> Summary | None:
    """None unless every declared column is in a block with a closed form."""
    label, *estimates = fit.estimates
    if len(estimates) < len(declarations) or any(
        each.posterior is None or each.block.used is not None for each in estimates
    ):
        return None

    def prior_of(program: Any) -> Any:
        return program.without_prior() if fit.plan.name == "mle" else program

    statistics = []
    for estimate in estimates:
        block, found = estimate.block, estimate.block.statistics
        if fit.used_unlabeled or isinstance(found, Scatter):
            found = _between(prior_of(block.program), estimate.posterior, found)
        statistics.append(block.likelihood.as_summarised(block, found))
    weights = fit.class_weights
    if isinstance(label.posterior, DirichletLabel):
        weights = label.posterior.concentration - prior_of(label.block.program).concentration
    rows, has_unlabeled = fit.class_weights, fit.used_unlabeled
    return Summary(fit.classes, rows, weights, tuple(statistics), None, True, has_unlabeled)


@singledispatch
def _between(prior: Any, posterior: Any, labelled: Any) -> Statistics:
    raise NotImplementedError


@_between.register
def _(prior: NormalInverseWishart, posterior: Any, labelled: Scatter) -> Scatter:
    count = posterior.kappa - prior.kappa
    step = (posterior.mean - prior.mean) * ratio(posterior.kappa, count)[:, None]
    pull = outer_products(step, prior.kappa * count / posterior.kappa, prior.shared)
    scatter = posterior.scale - prior.scale - pull
    return Scatter(count, prior.mean + step, scatter, prior.shared, observed=labelled.observed)


@_between.register
def _(prior: NormalInverseGamma, posterior: Any, labelled: Moments) -> Moments:
    count = posterior.kappa - prior.kappa
    step = (posterior.mean - prior.mean) * ratio(posterior.kappa, count)
    pull = step**2 * prior.kappa * count / posterior.kappa
    scatter = posterior.scale - prior.scale - (pull.sum(axis=0) if prior.shared else pull)
    scatter = scatter * ratio(count, count.sum(axis=0)) if prior.shared else scatter
    return Moments(count, prior.mean + step, scatter.clip(min=0))


@_between.register
def _(prior: BetaFlags, posterior: Any, labelled: Sums) -> Sums:
    yeses = posterior.yes - prior.yes
    return Sums(yeses + posterior.no - prior.no, yeses)


@_between.register
def _(prior: GammaRates, posterior: Any, labelled: Sums) -> Sums:
    return Sums(posterior.rate - prior.rate, posterior.shape - prior.shape)


@_between.register
def _(prior: DirichletShares, posterior: Any, labelled: Sums) -> Sums:
    total = posterior.concentration - prior.concentration
    growth = ratio(total.sum(axis=1), labelled.total.sum(axis=1))  # keeps a row's mean total
    return Sums(labelled.count * growth[:, None], total)


@_between.register
def _(prior: DirichletTables, posterior: Any, labelled: Tally) -> Tally:
    counts = map(np.subtract, posterior.concentrations, prior.concentrations)
    return replace(labelled, counts=tuple(counts))


@_between.register
def _(prior: DirichletJoint, posterior: Any, labelled: Combinations) -> Combinations:
    counts = (posterior.concentration - prior.concentration).reshape(-1, *prior.sizes)
    label, *codes = (counts > 0).nonzero()
    totals = Labels(label, counts[counts > 0], len(counts))
    return replace(labelled, cells=Rows(np.column_stack(codes), totals))
