"""A user's own functions: a file has their names only, and they are passed again at load."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

from genclf.likelihoods.tracing import Points, latent_sites

Function = Callable[..., Any]
Functions = Function | Sequence[Function] | Mapping[str, Function] | None


class FunctionError(ValueError):
    """The fault is in the functions that were passed, and not in the file."""


class Slot(TypedDict):
    name: str
    used_by: list[str]  # blocks, or arguments of the classifier
    selector: bool  # one that is not passed again gives way to its columns


class Slots:
    """The distinct functions of a model that is being saved."""

    def __init__(self) -> None:
        self.listed: list[Slot] = []
        self._places: dict[int, int] = {}

    def add(self, function: Function, user: str, selector: bool = False) -> None:
        place = self._places.setdefault(id(function), len(self.listed))
        if place == len(self.listed):
            self.listed.append(Slot(name=name_of(function), used_by=[], selector=selector))
        if user not in self.listed[place]["used_by"]:
            self.listed[place]["used_by"].append(user)

    def index(self, value: Any) -> int | None:
        return self._places.get(id(value))


def name_of(function: Any) -> str:
    named = getattr(function, "func", function)  # of a functools.partial
    return str(getattr(named, "__name__", type(named).__name__))


def match_functions(slots: Sequence[Slot], given: Functions, path: str) -> list[Function | None]:
    """The function for each slot. Only a selector may go without."""
    if isinstance(given, Mapping):
        _check_callable(given.values())
        found = [_look_up(slot, slots, given) for slot in slots]
    else:
        listed = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        _check_callable(listed)
        found = _deal(slots, listed)
    pairs = zip(slots, found, strict=True)
    if missing := [slot for slot, function in pairs if function is None and not slot["selector"]]:
        names = ", ".join(f"{slot['name']} (for {slot['used_by'][0]!r})" for slot in missing)
        call = ", ".join(
            f"{slot['used_by'][0]!r}: {slot['name'] if slot['name'].isidentifier() else '...'}"
            for slot in slots
            if not slot["selector"]
        )
        raise FunctionError(
            f"A saved model holds no code, and this one needs your function {names}. Load it "
            f"with gc.load({path!r}, functions={{{call}}})."
        )
    return found


def _check_callable(functions: Collection[Any]) -> None:
    if odd := [function for function in functions if not callable(function)]:
        raise FunctionError(
            f"functions must be a function, or a list or dict of them, but holds {odd[0]!r:.80}."
        )


def _look_up(slot: Slot, slots: Sequence[Slot], given: Mapping[str, Function]) -> Function | None:
    """A block's name means its likelihood's function if it has one, and else its selector."""
    rivals = [s for s in slots if s is not slot and (slot["selector"] or not s["selector"])]
    taken = {user for rival in rivals if not rival["selector"] for user in rival["used_by"]}
    keys = [user for user in slot["used_by"] if not (slot["selector"] and user in taken)]
    if all(slot["name"] not in (rival["name"], *rival["used_by"]) for rival in rivals):
        keys.append(slot["name"])
    return next((given[key] for key in keys if key in given), None)


def _deal(slots: Sequence[Slot], functions: list[Any]) -> list[Function | None]:
    """By name where that fits. The rest go in order, if there is one for each that is needed."""
    found: list[Function | None] = [None] * len(slots)
    needed_first = sorted(range(len(slots)), key=lambda place: slots[place]["selector"])
    for place in needed_first:
        names = [name_of(function) for function in functions]
        if slots[place]["name"] in names:
            found[place] = functions.pop(names.index(slots[place]["name"]))
    empty = [place for place in needed_first if found[place] is None]
    needed = [place for place in empty if not slots[place]["selector"]]
    if len(functions) == len(needed):
        for place, function in zip(needed, functions, strict=True):
            found[place] = function
    return found


@contextmanager
def trying(function: Function, user: str) -> Iterator[None]:
    """Blame the function for whatever goes wrong in running it on the saved model."""
    try:
        yield
    except Exception as error:
        raise FunctionError(
            f"The function {name_of(function)} is not the one that {user!r} was fitted with: "
            f"{str(error).rstrip('.')}. Pass the same function as at fit, or fit again."
        ) from error


def check_sites(trace: Any, points: Points, row_sites: Collection[str] = ()) -> None:
    """Refuse a trace whose parameters are not those of the saved draws."""
    for name in latent_sites(trace):
        if name not in points and name not in row_sites:
            raise ValueError(f"it samples {name!r}, but the saved draws are of {list(points)}")
    for name in (*points, *row_sites):
        if name not in trace.nodes:
            raise ValueError(f"it has no site {name!r}")
    for name, draws in points.items():
        if (shape := tuple(trace.nodes[name]["value"].shape)) != draws.shape[1:]:
            raise ValueError(
                f"its site {name!r} has shape {shape}, but a saved draw has {draws.shape[1:]}"
            )
