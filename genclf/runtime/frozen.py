"""Keep a user's function as it was at the fit, though a loop later rebinds a name that it reads."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any


class Frozen:
    """Calls a copy of the function. A pickle holds the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.copy = (
            function,
            _copied(function, getattr(function, "__globals__", {}), {}),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self.function,)

    def __deepcopy__(self, memo: Any) -> "Frozen":
        return self


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _copied(value: Any, home: dict[str, Any], done: dict[int, Any]) -> Any:
    """Helpers from the function's own module are copied too. Other values are shared."""
    if not isinstance(value, FunctionType) or value.__globals__ is not home:
        return value
    if id(value) not in done:
        scope = {name: home[name] for name in home if name.startswith("__")}
        cells = tuple(CellType() for _ in value.__closure__ or ())
        copy = done[id(value)] = FunctionType(
            value.__code__, scope, None, value.__defaults__, cells
        )
        copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
        scope |= {
            name: _copied(home[name], home, done) for name in home.keys() & _names(value.__code__)
        }
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                cell.cell_contents = _copied(original.cell_contents, home, done)
    return done[id(value)]
