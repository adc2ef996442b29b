"""Score rows with missing cells under one distribution per class."""

import math
from functools import singledispatch
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch import distributions as torch_dist
from torch.distributions import constraints

from genclf.distributions.inverse_wishart import invert_root, log_det_of_root
from genclf.distributions.joint_table import JointTable
from genclf.distributions.own_class import sample_own_class, shared_root
from genclf.distributions.supports import log_prob_in_support, onto_support, overstates_support
from genclf.statistics.gaps import Gaps

Distribution = Any


class ClassConditional(TorchDistribution):
    """p(x | y) from a distribution batched over classes. NaN cells of x are marginalised."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, per_class: Distribution, y: Tensor) -> None:
        self.per_class, self.y = per_class, y
        width = (*per_class.batch_shape, *per_class.event_shape)[1]
        super().__init__(y.shape, torch.Size([width]), validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "ClassConditional":
        return ClassConditional(self.per_class, self.y.expand(batch_shape))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        y = self.y.expand((*sample_shape, *self.y.shape))
        return sample_own_class(self.per_class, y.reshape(-1)).reshape(*y.shape, *self.event_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        # Scoring every class and then choosing is far quicker than indexing parameters by row.
        every_class = log_terms(self.per_class, value.reshape(-1, value.shape[-1])).sum(-1)
        return every_class[torch.arange(len(every_class)).reshape(value.shape[:-1]), self.y]


def log_terms(per_class: Distribution, x: Tensor) -> Tensor:
    """log p(observed cells | class): (rows, classes, features), or (rows, classes, 1) if joint."""
    if not per_class.event_shape:
        return log_cells(per_class, x[:, None])
    return _log_joint(per_class, x)[..., None]


def log_cells(distribution: Distribution, x: Tensor) -> Tensor:
    """The log density of each cell, and 0 where it is missing."""
    log_prob, missing = _filled_log_prob(distribution, x), x.isnan()
    return log_prob.masked_fill(missing, 0.0) if missing.any() else log_prob


def log_whole_rows(per_class: Distribution, x: Tensor) -> Tensor:
    """The log density of complete rows (rows, classes, features), each under its own class."""
    components = getattr(per_class, "component_distribution", None)
    if not isinstance(components, torch_dist.MultivariateNormal):
        return _filled_log_prob(per_class, x)
    # One product with the inverse factor is several times quicker than torch's solve for each row.
    terms = normal_log_prob(components.loc, components.scale_tril, x.transpose(0, 1)[:, None])
    return (terms + per_class.mixture_distribution.logits).logsumexp(-1)


def _filled_log_prob(distribution: Distribution, x: Tensor) -> Tensor:
    """With a harmless value where x is NaN, since a masked NaN still spoils gradients."""
    if x.isnan().any():
        x = torch.where(x.isnan(), _value_in_support(distribution), x)
    return log_prob_in_support(distribution, x)


def _value_in_support(distribution: Distribution) -> Tensor:
    support = distribution.support
    if support.is_discrete:
        return torch.as_tensor(getattr(support, "lower_bound", 0), dtype=torch.float64)
    zero = torch.zeros(distribution.event_shape, dtype=torch.float64)
    if overstates_support(distribution):
        return onto_support(distribution)(zero)
    return torch_dist.transform_to(support)(zero)


@singledispatch
def _log_joint(per_class: Distribution, x: Tensor) -> Tensor:
    """(rows, classes), for a distribution over whole rows."""
    missing = x.isnan()
    empty = missing.all(-1)
    if (missing.any(-1) & ~empty).any():
        raise ValueError(
            f"A missing cell cannot be marginalised out of {type(per_class).__name__}. Use "
            "independent features or a MultivariateNormal, or drop the incomplete rows."
        )
    return _filled_log_prob(per_class, x[:, None]).masked_fill(empty[:, None], 0.0)


@_log_joint.register
def _(per_class: torch_dist.Independent, x: Tensor) -> Tensor:
    return log_terms(per_class.base_dist, x).sum(-1)


@_log_joint.register
def _(per_class: JointTable, x: Tensor) -> Tensor:
    return per_class.log_prob(x[:, None])


@_log_joint.register
def _(per_class: torch_dist.Multinomial, x: Tensor) -> Tensor:
    # The observed counts, given their own total.
    counts, logits = x.nan_to_num(0.0), per_class.logits
    total = counts.sum(-1, keepdim=True)
    observed_mass = (~x.isnan()).to(x.dtype) @ per_class.probs.T + (total == 0)
    arrangements = (total + 1).lgamma() - (counts + 1).lgamma().sum(-1, keepdim=True)
    return arrangements + counts @ logits.T - total * observed_mass.log()


@_log_joint.register
def _(per_class: torch_dist.MultivariateNormal, x: Tensor) -> Tensor:
    return normal_log_prob(per_class.loc, shared_root(per_class), x)


@_log_joint.register
def _(per_class: torch_dist.LowRankMultivariateNormal, x: Tensor) -> Tensor:
    return normal_log_prob(per_class.loc, per_class.scale_tril, x)


@_log_joint.register
def _(per_class: torch_dist.MixtureSameFamily, x: Tensor) -> Tensor:
    components = per_class.component_distribution  # batch (classes, components)
    if isinstance(components, torch_dist.MultivariateNormal):
        terms = normal_log_prob(components.loc, components.scale_tril, x)
    elif isinstance(components, torch_dist.Independent):
        terms = log_terms(components.base_dist, x[:, None]).sum(-1)
    else:
        return _log_joint.dispatch(object)(per_class, x)
    return (terms + per_class.mixture_distribution.logits).logsumexp(-1)


def normal_log_prob(loc: Tensor, root: Tensor, x: Tensor) -> Tensor:
    """(rows, *batch), for Gaussians with `loc` (*batch, features)."""
    distance, log_det, width = marginal_distances(loc, invert_root(root.double()), x)
    return (-(distance + log_det + width * math.log(2 * math.pi)) / 2).movedim(-1, 0)


def marginal_distances(loc: Tensor, whitener: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Over each row's observed cells: squared distance, log determinant and their number."""
    missing = x.isnan()
    residual = x.nan_to_num(0.0) - loc[..., None, :]  # (*batch, rows, features)
    white = (residual * ~missing if missing.any() else residual) @ whitener.mT
    distance, log_det = white.square().sum(-1), -log_det_of_root(whitener)[..., None]
    if missing.any():
        precision = (whitener.mT @ whitener)[..., None, :, :]
        gaps = Gaps.of(missing.numpy())
        extra_distance, extra_log_det = gaps.corrections(precision, white @ whitener)
        distance, log_det = distance + extra_distance, log_det + extra_log_det
    return distance, log_det, (~missing).sum(-1).to(x.dtype)
