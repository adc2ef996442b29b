"""Replay a potential's tensor operations without Pyro, whose overhead is most of a gradient."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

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
    recorded(example)  # so that state left by a call would show
    pairs = zip(recorded(elsewhere), eager(elsewhere), strict=True)
    return recorded if all(torch.allclose(*pair, rtol=1e-9, atol=1e-9) for pair in pairs) else eager


class _Recorder(TorchDispatchMode):
    """Lists the tensor operations of a call, below autograd and vmap.

    torch's own `make_fx` does the same, but takes a second and a half to load and run.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any, Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        self.steps.append((op, (args, kwargs or {}), result))
        return result


class _Replay(torch.nn.Module):
    def __init__(
        self, steps: list[tuple[Any, Any, Any]], given: Tensor, results: tuple[Tensor, ...]
    ) -> None:
        super().__init__()
        self.steps, self.given, self.results = steps, given, results

    def forward(self, vectors: Tensor) -> tuple[Tensor, ...]:
        replayed = {id(self.given): vectors}

        def current(tensor: Tensor) -> Tensor:
            return replayed.get(id(tensor), tensor)

        for op, inputs, recorded in self.steps:
            # Only the data are ever read as Python values, and they never change.
            if any(isinstance(leaf, Tensor) for leaf in tree_leaves(recorded)):
                args, kwargs = tree_map_only(Tensor, current, inputs)
                is_constant = op is torch.ops.aten.lift_fresh.default
                result = args[0].clone() if is_constant else op(*args, **kwargs)
                keys = map(id, tree_leaves(recorded))
                replayed.update(zip(keys, tree_leaves(result), strict=True))
        return tuple(map(current, self.results))


def _record(potential: Potential, example: Tensor) -> Gradients:
    with _Recorder() as recorder:
        results = potential.values_and_gradients(example)
    module = _Replay(recorder.steps, example, results).eval()
    # The warnings are about tracing, which the caller's check covers.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(module, example.clone(), check_trace=False)
        replay = torch.jit.freeze(traced).forward

    def replayed(vectors: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            values, slopes = replay(vectors)
        return values.clone(), slopes.clone()

    return replayed


def differentiable(vectors: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
    """`values`, with gradient `slopes` with respect to `vectors`."""
    return values + ((vectors - vectors.detach()) * slopes).sum(-1)
