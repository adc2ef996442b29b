"""Find out whether a user's posterior is independent across features."""

import torch
from torch import Tensor

from genclf.distributions.observed import log_cells
from genclf.inference.block_target import BlockTarget
from genclf.inference.potential import FromVector, Potential
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Points, as_tensors, take
from genclf.runtime.pyro_state import isolated


def factorises(block: Block, points: Points) -> bool:
    """True if no chain of second derivatives links one feature's parameters to another's.

    Any two features differ in some bit of their index, so one test for each bit is enough.
    """
    if block.program.factorises is not None:
        return block.program.factorises
    if not block.likelihood.has_term_per_feature or not points:
        return block.likelihood.has_term_per_feature
    with isolated(), torch.inference_mode(False), torch.enable_grad():
        target = BlockTarget([block])
        potential = Potential.of(target, jacobian=True)
        point = {
            f"{block.name}_{site}": value for site, value in as_tensors(take(points, -1)).items()
        }
        vector = potential.vector_of(point).requires_grad_()
        with FromVector(potential, vector, {}):
            (per_class,) = target.sample_parameters()
        try:
            cells = per_class.sample((4,))
        except NotImplementedError:
            return False
        terms = (log_cells(per_class, cells) * torch.rand(cells.shape)).sum((0, 1))  # (features,)

        def parameters_of(features: Tensor) -> Tensor:
            return torch.autograd.grad(terms[features].sum(), vector, retain_graph=True)[0] != 0

        for bit in range((len(terms) - 1).bit_length()):
            chosen = (torch.arange(len(terms)) >> bit & 1).bool()
            if (
                _linked_to(parameters_of(chosen), potential, vector) & parameters_of(~chosen)
            ).any():
                return False
    return True


def _linked_to(parameters: Tensor, potential: Potential, vector: Tensor) -> Tensor:
    while True:
        direction = torch.rand(1, len(vector)) * parameters
        wider = parameters | (potential.hessian_times(vector, direction)[0] != 0)
        if wider.equal(parameters):
            return parameters
        parameters = wider
