"""List the tensor operations of one call, so that they can run again without Pyro or autograd.

Whatever does not depend on the input is a constant, a view costs nothing, and an operation that
was already done is not done again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from genclf.runtime.internals import Intercept, checks_linear_algebra, overwrites_input

_NEED_ONLY_A_SHAPE = {
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
}
_NEUTRAL = {"mul": 1, "div": 1, "pow": 1, "add": 0, "sub": 0}
_SMALL_CONSTANT = 4096  # numbers; equal constants up to this size count as one


class Unrecordable(RuntimeError):
    pass


@dataclass(eq=False)
class Memory:
    """The numbers behind a tensor and its views, between one write and the next."""

    size: int
    dtype: torch.dtype
    constant: Tensor | None = None  # flat


class Operand(NamedTuple):
    memory: Memory
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def within(self, flat: Tensor) -> Tensor:
        return flat.as_strided(self.shape, self.strides, self.offset)


class Step(NamedTuple):
    operation: Any
    args: tuple[Any, ...]  # with operands for tensors, and tuples for lists
    kwargs: dict[str, Any]
    results: tuple[Operand, ...]
    in_place: bool = False  # then the result starts as a copy of the first argument's memory

    @property
    def name(self) -> str:
        return self.operation.overloadpacket.__name__

    @property
    def operands(self) -> list[Operand]:
        return list(_leaves((*self.args, *self.kwargs.values()), Operand))


class Recording(NamedTuple):
    given: Operand
    steps: list[Step]
    results: tuple[Operand, ...]


def record(function: Callable[[Tensor], Sequence[Tensor]], example: Tensor) -> Recording:
    recorder = _Recorder()
    given = recorder.written(example)
    with Intercept(recorder.handle):
        results = function(example)
    return Recording(given, recorder.steps, recorder.operands(results))


def _leaves(nested: Any, kind: type) -> Iterator[Any]:
    if isinstance(nested, kind):
        yield nested
    elif isinstance(nested, list | tuple):
        for item in nested:
            yield from _leaves(item, kind)


def _key(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _view(memory: Memory, tensor: Tensor) -> Operand:
    shape = tuple(tensor.shape)
    strides = tuple(step * (size > 1) for size, step in zip(shape, tensor.stride(), strict=True))
    return Operand(memory, shape, strides, int(tensor.storage_offset()))


class _Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.varying: dict[StorageWeakRef, Memory] = {}
        self.constants: dict[Any, Memory] = {}
        self.done: dict[Any, tuple[Operand, ...]] = {}

    def written(self, tensor: Tensor) -> Operand:
        memory = self.varying[_key(tensor)] = Memory(_size(tensor), tensor.dtype)
        return _view(memory, tensor)

    def operands(self, nested: Any) -> Any:
        if isinstance(nested, Tensor):
            return _view(self.varying.get(_key(nested)) or self._constant(nested), nested)
        return tuple(map(self.operands, nested)) if isinstance(nested, list | tuple) else nested

    def _constant(self, tensor: Tensor) -> Memory:
        flat = tensor.detach().as_strided((_size(tensor),), (1,), 0)
        is_small = len(flat) <= _SMALL_CONSTANT
        key = (flat.dtype, flat.numpy().tobytes()) if is_small else _key(tensor)
        if key not in self.constants:
            self.constants[key] = Memory(len(flat), flat.dtype, flat.clone())
        return self.constants[key]

    def handle(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if checks_linear_algebra(operation):  # a replay gives NaN where it would raise
            return None
        inputs = [_key(tensor) for tensor in _leaves((*args, *kwargs.values()), Tensor)]
        varies = any(key in self.varying for key in inputs)
        if overwrites_input(operation) and torch.Tag.inplace_view not in operation.tags:
            return self._overwrite(operation, args, kwargs, varies)
        result = operation(*args, **kwargs)
        if varies and operation.overloadpacket.__name__ not in _NEED_ONLY_A_SHAPE:
            tensors = list(_leaves(result, Tensor))
            if not tensors:
                raise Unrecordable(f"{operation} reads a parameter as a Python value")
            if not all(_key(tensor) in inputs for tensor in tensors):
                self._add(self._step(operation, args, kwargs), tensors)
        return result

    def _step(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        named = {name: self.operands(value) for name, value in kwargs.items()}
        return Step(operation, self.operands(args), named, ())

    def _overwrite(
        self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], varies: bool
    ) -> Any:
        step = self._step(operation, args, kwargs) if varies else None
        result = operation(*args, **kwargs)
        for tensor in _leaves(result, Tensor):
            self.constants.pop(_key(tensor), None)
        if step:
            if result is not args[0]:
                raise Unrecordable(f"{operation} writes to more than its first argument")
            self.steps.append(step._replace(results=(self.written(result),), in_place=True))
        return result

    def _add(self, step: Step, tensors: list[Tensor]) -> None:
        results = tuple(map(self.written, tensors))
        key = (step.operation, step.args, *step.kwargs.items(), tensors[0].dtype)
        known = self.done.get(key) or _unchanged(step, results[0])
        if not known:
            self.steps.append(step._replace(results=results))
            known = self.done[key] = results
        for tensor, operand in zip(tensors, known, strict=True):
            self.varying[_key(tensor)] = operand.memory


def _unchanged(step: Step, result: Operand) -> tuple[Operand, ...]:
    """The operand that a step merely copies, as when it multiplies by 1."""

    def is_neutral(other: Any) -> bool:
        if isinstance(other, Operand):
            constant = other.memory.constant
            return constant is not None and bool((constant == _NEUTRAL[step.name]).all())
        return other == _NEUTRAL[step.name]

    copied = [step.args[0]] if step.name == "clone" else []
    if step.name in _NEUTRAL and len(step.args) == 2 and not step.kwargs:
        orders = [step.args, step.args[::-1]] if step.name in ("mul", "add") else [step.args]
        copied = [first for first, second in orders if is_neutral(second)]
    return tuple(
        operand
        for operand in _leaves(copied, Operand)
        if operand[1:] == result[1:]
        and (operand.memory.size, operand.memory.dtype) == (result.memory.size, result.memory.dtype)
    )
