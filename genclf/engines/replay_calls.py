"""The calls that carry out one recorded step.

NumPy starts a small operation several times sooner than torch does, so it takes the common ones.
Any other goes to torch, on the same memory.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genclf.engines.recording import Memory, Operand, Step

Call = tuple[Callable[..., Any], tuple[Any, ...]]
Flat = Callable[[Memory], Tensor]

_SAME_NAME = "exp log log1p expm1 sqrt tanh abs reciprocal isnan logical_and logical_or add matmul"
_UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{"neg": np.negative, "sgn": np.sign, "sub": np.subtract, "bitwise_not": np.invert},
    **{"mul": np.multiply, "div": np.divide, "eq": np.equal, "ne": np.not_equal},
    **{"gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal},
    **{"mm": np.matmul, "bmm": np.matmul, "clamp_min": np.maximum, "clamp_max": np.minimum},
}
_POWERS = {1: np.positive, 2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_AXES = "abcdefghijklmnopqrstuvwxyz"
# Each number of the result is a number of the first argument, or 0.
_REARRANGING = {
    *("select_backward", "slice_backward", "diagonal_backward", "diag_embed", "tril", "triu"),
    *("index", "index_select", "gather", "flip", "repeat"),
}


def calls_for(step: Step, flat: Flat) -> list[Call]:
    copies: list[Call] = []
    if step.in_place:
        before, after = step.args[0].memory, step.results[0].memory
        copies = [(np.copyto, (flat(after)[:-1].numpy(), flat(before)[: after.size].numpy()))]
        step = step._replace(args=(step.results[0], *step.args[1:]))
    # The two libraries promote other types differently.
    is_plain = all(
        each.memory.dtype in (torch.float64, torch.bool)
        for each in (*step.operands, *step.results)
        if each.memory.dtype.is_floating_point or each.memory.constant is None
    )
    if is_plain and (calls := _rearranged(step, flat) or _put(step, flat) or _in_numpy(step, flat)):
        return copies + calls
    operation, args = _bound(step, flat), _tensors(step.args, flat)
    if step.in_place:
        return [*copies, (operation, args)]
    run = _cholesky if step.name == "linalg_cholesky_ex" else _in_torch
    return [(run, (operation, args, _tensors(step.results, flat)))]


def _tensors(nested: Any, flat: Flat) -> Any:
    if isinstance(nested, Operand):
        return nested.within(flat(nested.memory))
    return tuple(_tensors(each, flat) for each in nested) if isinstance(nested, tuple) else nested


def _bound(step: Step, flat: Flat) -> Callable[..., Any]:
    kwargs = {name: _tensors(value, flat) for name, value in step.kwargs.items()}
    return partial(step.operation, **kwargs) if kwargs else step.operation


def _in_torch(operation: Any, args: tuple[Any, ...], outs: tuple[Tensor, ...]) -> None:
    results = operation(*args)
    for out, result in zip(
        outs, [results] if isinstance(results, Tensor) else results, strict=False
    ):
        out.copy_(result)


def _cholesky(operation: Any, args: tuple[Any, ...], outs: tuple[Tensor, ...]) -> None:
    """A matrix that is not positive definite gets NaN, which spoils only its own chain."""
    _in_torch(operation, args, outs)
    root, failure = outs[0].numpy(), outs[1].numpy()
    root[failure != 0] = math.nan


def _in_numpy(step: Step, flat: Flat) -> list[Call]:
    def array(value: Any) -> np.ndarray:
        if isinstance(value, Operand):
            return _tensors(value, flat).numpy()
        return np.array(value, dtype=np.float64)

    if any(value is not None for key, value in step.kwargs.items() if key != "memory_format"):
        return []
    out = array(step.results[0])
    call: list[Any] = [step.name.removesuffix("_"), *step.args]
    match call:
        case name, *args if name in _UFUNCS and len(args) == _UFUNCS[name].nin:
            return [(partial(_UFUNCS[name], out=out), tuple(map(array, args)))]
        case "rsub", first, second:
            return [(np.subtract, (array(second), array(first), out))]
        case "pow", base, exponent if exponent in _POWERS:
            return [(_POWERS[exponent], (array(base), out))]
        case "pow", base, -2:
            return [(np.square, (array(base), out)), (np.reciprocal, (out, out))]
        case ("clone", source) | ("copy", _, source):
            return [(np.copyto, (out, array(source), "unsafe"))]
        case ("where", mask, chosen, other) | ("masked_fill", other, mask, chosen):
            choose = np.copyto, (out, array(chosen), "unsafe", array(mask))
            return [(np.copyto, (out, array(other), "unsafe")), choose]
        case "clamp", values, lowest, highest if None not in (lowest, highest):
            return [(array(values).clip, (array(lowest), array(highest), out))]
        case ("cumsum" | "cumprod") as name, values, axis if values.shape:
            running = np.add if name == "cumsum" else np.multiply
            return [(running.accumulate, (array(values), axis, None, out))]
        case "cat", pieces, *axis if all(len(each.shape) == out.ndim for each in pieces):
            return [(np.concatenate, (list(map(array, pieces)), (*axis, 0)[0], out))]
        case "sum", terms, axes, *_ if axes and terms.shape:
            summed = {axis % len(terms.shape) for axis in axes}
            kept = [axis for axis in range(len(terms.shape)) if axis not in summed]
            formula = f"{_AXES[: len(terms.shape)]}->{''.join(_AXES[axis] for axis in kept)}"
            sums = out.reshape([terms.shape[axis] for axis in kept])
            return [(partial(np.einsum, out=sums), (formula, array(terms)))]
    return []


def _places(operand: Operand) -> Tensor:
    """Where each of its numbers lies in its memory."""
    return operand.within(torch.arange(operand.memory.size))


def _is_fixed(*operands: Operand | None) -> bool:
    return all(each is None or each.memory.constant is not None for each in operands)


def _rearranged(step: Step, flat: Flat) -> list[Call]:
    pads_with_zeros = step.name == "constant_pad_nd" and not any(step.args[2:])
    if not (step.name in _REARRANGING or pads_with_zeros) or not _is_fixed(*step.operands[1:]):
        return []
    source, (result,) = step.args[0], step.results
    origins = torch.zeros(result.memory.size, dtype=torch.long)
    result.within(origins).copy_(
        _bound(step, flat)(_places(source) + 1, *_tensors(step.args[1:], flat))
    )
    origins = (origins - 1) % (source.memory.size + 1)  # the 0 at the end of the memory
    out = flat(result.memory)[:-1].numpy()
    return [(flat(source.memory).numpy().take, (origins.numpy(), None, out, "clip"))]


def _put(step: Step, flat: Flat) -> list[Call]:
    """Assignment to fixed places, or addition there, which is the gradient of `loc[y]`."""
    if step.name.removesuffix("_") != "index_put" or not _is_fixed(*step.args[1]):
        return []
    (result,) = step.results
    start, indices, values = _tensors(step.args[:3], flat)
    places = torch.ops.aten.index(_places(result), indices)
    values, places = values.expand(places.shape).numpy(), places.contiguous().numpy()
    out = flat(result.memory)[:-1].numpy()

    def accumulate() -> None:
        np.add(out, np.bincount(places.ravel(), values.ravel(), len(out)), out)

    write: Call = (accumulate, ()) if any(step.args[3:]) else (out.__setitem__, (places, values))
    return [(np.copyto, (_tensors(result, flat).numpy(), start.numpy())), write]
