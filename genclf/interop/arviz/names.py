"""The user's names and labels, changed only where xarray, ArviZ or netCDF could not hold them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from genclf.likelihoods.base import Axes
from genclf.likelihoods.tracing import Points

Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]  # name -> (dimensions, values)

# ArviZ makes dimensions of these names.
_RESERVED = ("chain", "draw", "sample", "label", "variable", "summary")


class Names:
    """Variables and dimensions share one namespace, in which each gets a name of its own."""

    def __init__(self, axes: Axes, legends: Sequence[tuple[str, Any]] = ()) -> None:
        """`legends` are coordinates that no variable runs along."""
        self.coords: dict[str, np.ndarray] = {}
        self._taken = set(_RESERVED)
        self._dimensions: dict[tuple[str, tuple[Any, ...]], str] = {}
        for legend in legends:
            self._dimension(*legend)
        self._dims = {
            site: tuple(self._dimension(*axis) for axis in site_axes)
            for site, site_axes in axes.items()
        }
        self._variables = {site: self._claim(site) for site in axes}

    def _claim(self, name: str) -> str:
        return _unused(name.replace("/", "\N{DIVISION SLASH}").strip(), self._taken)

    def _dimension(self, name: str, labels: Sequence[Any]) -> str:
        key = name, tuple(labels)
        if key not in self._dimensions:
            self._dimensions[key] = self._claim(name)
            self.coords[self._dimensions[key]] = coordinate(labels)
        return self._dimensions[key]

    def variables(self, points: Points, *leading: str) -> Variables:
        return {
            self._variables[site]: ((*leading, *self._dims[site]), values)
            for site, values in points.items()
        }

    def draws(self, points: Points, n_chains: int) -> xr.Dataset:
        variables = self.variables(points)
        used = (dim for dims, _ in variables.values() for dim in dims)
        return dataset(variables, {dim: self.coords[dim] for dim in used}, n_chains)


def dataset(variables: Variables, coords: dict[str, np.ndarray], n_chains: int) -> xr.Dataset:
    """From values whose first axis runs through one chain after another."""
    split = {
        name: (
            ("chain", "draw", *dims),
            values.reshape(n_chains, len(values) // n_chains, *values.shape[1:]),
        )
        for name, (dims, values) in variables.items()
    }
    length = next((values.shape[1] for _, values in split.values()), 1)
    return xr.Dataset(split, {"chain": np.arange(n_chains), "draw": np.arange(length), **coords})


def coordinate(labels: Sequence[Any]) -> np.ndarray:
    """Numbers of one type stay as they are. Anything else becomes distinct strings."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}):
        numbers = np.array(labels)
        if numbers.dtype.kind != "O" and numbers.tolist() == list(labels):
            return numbers
    return np.array(_distinct_strings(labels), dtype=object)


def _distinct_strings(labels: Sequence[Any]) -> list[str]:
    counts, taken = Counter(map(str, labels)), set[str]()
    return [_unused(str(x) if counts[str(x)] == 1 else repr(x), taken) for x in labels]


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
