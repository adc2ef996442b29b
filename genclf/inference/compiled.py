"""Replay a potential's tensor operations without Pyro, whose overhead is most of a gradient."""

import warnings

import torch
from torch import Tensor

from genclf.inference.potential import Gradients, Potential, infinite_where_undefined


def compiled_gradients(potential: Potential, example: Tensor) -> Gradients:
    """Values and gradients for batches shaped like `example`.

    The recording is used only if it agrees with the Pyro program at other vectors.
    """
    eager = infinite_where_undefined(potential.values_and_gradients)
    if not potential.vectorises:  # it may branch on values, which a recording would freeze
        return eager
    try:
        recorded = infinite_where_undefined(_record(potential, example))
    except (RuntimeError, AttributeError):
        return eager
    elsewhere = example * (1 + 1e-7 * torch.linspace(-1, 1, example.shape[1])) + 1e-7
    pairs = zip(recorded(elsewhere), eager(elsewhere), strict=True)
    return recorded if all(torch.allclose(*pair, rtol=1e-9, atol=1e-9) for pair in pairs) else eager


def _record(potential: Potential, example: Tensor) -> Gradients:
    from torch.fx.experimental.proxy_tensor import make_fx  # slow to import

    def gradients(vectors: Tensor) -> tuple[Tensor, Tensor]:
        return potential.values_and_gradients(vectors)

    with warnings.catch_warnings(action="ignore"):  # about tracing, which the check above covers
        # Only the data are branched on, and they never change.
        graph = make_fx(gradients, _error_on_data_dependent_ops=False)(example)
        graph.graph.eliminate_dead_code()
        graph.recompile()
        replay = torch.jit.freeze(torch.jit.trace(graph, example, check_trace=False).eval()).forward

    def replayed(vectors: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            values, slopes = replay(vectors)
        return values.clone(), slopes.clone()

    return replayed


def differentiable(vectors: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
    """`values`, with gradient `slopes` with respect to `vectors`."""
    return values + ((vectors - vectors.detach()) * slopes).sum(-1)
