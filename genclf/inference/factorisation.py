"""Find out whether a user's posterior is independent across features."""

import torch
from torch import Tensor

from genclf.distributions.observed import log_cells
from genclf.inference.block_target import BlockTarget
from genclf.inference.potential import FromVector, Potential, infinite_where_undefined
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Points, as_tensors, take
from genclf.runtime.pyro_state import isolated


def factorises(block: Block, points: Points) -> bool:
    """True if moving one feature's parameters changes no slope that leads to another's.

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
            linked = _linked_to(parameters_of(chosen), potential, vector)
            if (linked & parameters_of(~chosen)).any():
                return False
    return True


def _linked_to(parameters: Tensor, potential: Potential, vector: Tensor) -> Tensor:
    """Moves are large, since a kinked prior such as a Laplace has no second derivative to see."""
    gradients, vector = infinite_where_undefined(potential.values_and_gradients), vector.detach()
    sizes = torch.tensor([0.0, 0.01, 0.3, 1, 3, 10, 30])[:, None] * (1 + vector.abs())
    while True:
        moves = torch.randn(sizes.shape) * sizes * parameters
        values, slopes = gradients(vector + torch.cat([moves, -moves]))
        defined = values.isfinite()
        if defined.sum() < 2:
            return torch.ones_like(parameters)
        wider = parameters | ~slopes[defined].isclose(slopes[0], rtol=1e-9, atol=0).all(0)
        if wider.equal(parameters):
            return parameters
        parameters = wider
