"""Where SVI and NUTS begin: the mode and curvature, in coordinates without funnels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch import distributions as dist

from genclf.engines.target import Target
from genclf.inference.optimise import Optimum, minimise, starting_vectors
from genclf.inference.potential import Anchor, Potential, base_of
from genclf.runtime.progress import progress_bar

_NEAR_ENOUGH = 0.3  # posterior standard deviations
_MAX_STEPS = 600
_ANCHOR_ROUNDS = 4


def laplace(target: Target, seed: int) -> tuple[Potential, Optimum]:
    plain = Potential.of(target, jacobian=True)
    with progress_bar("Finding the mode", None) as advance:
        found = [_from(plain, vector, advance) for vector in starting_vectors(plain, seed)]
    return min(found, key=lambda pair: pair[1].value)


def _from(
    plain: Potential, vector: Tensor, advance: Callable[[], None]
) -> tuple[Potential, Optimum]:
    potential, anchors = plain, _no_data_anchors(plain, vector)
    for attempt in range(_ANCHOR_ROUNDS if anchors else 1):
        point = potential.values_at(vector)
        potential = plain.anchored(anchors)
        last = not anchors or attempt == _ANCHOR_ROUNDS - 1
        steps = _MAX_STEPS if last else _MAX_STEPS // 10
        optimum = minimise(potential, potential.vector_of(point), _NEAR_ENOUGH, steps, advance)
        vector, anchors = optimum.vector, _improved_anchors(potential, optimum)
    return potential, optimum


def _no_data_anchors(potential: Potential, vector: Tensor) -> dict[str, Anchor]:
    """For each normal site whose scale depends on other sites."""
    anchors = {}
    for name, site in potential.run(vector.clone().requires_grad_())[0].sites.items():
        prior = base_of(site["fn"])
        is_normal = isinstance(prior, dist.Normal | dist.LogNormal) and name in potential.shapes
        if is_normal and prior.scale.requires_grad and potential.target.may_recentre(name):
            anchors[name] = Anchor(torch.zeros(prior.batch_shape), torch.zeros(prior.batch_shape))
    return anchors


def _improved_anchors(potential: Potential, optimum: Optimum) -> dict[str, Anchor]:
    """Whatever slope and curvature a site has beyond its prior's is put down to the data."""
    sites, anchors = potential.run(optimum.vector)[0].sites, {}
    curvatures, slopes = potential.split(optimum.curvature), potential.split(optimum.gradient)
    for name, anchor in potential.anchors.items():
        prior, value = base_of(sites[name]["fn"]), sites[name]["value"]
        value = value.log() if isinstance(prior, dist.LogNormal) else value
        own = prior.scale**-2
        precision = curvatures[name] * (own + anchor.precision) - own
        slope = slopes[name] * (own + anchor.precision).sqrt() - own * (value - prior.loc)
        informed = precision > 1e-6 * own
        mean = (value - slope / precision).where(informed, value)
        anchors[name] = Anchor(mean, precision.where(informed, 0.0))
    return anchors
