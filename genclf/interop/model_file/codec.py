"""Values to JSON and arrays, and back. A file can name only the forms in two fixed tables."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch

from genclf.interop.model_file.container import Arrays
from genclf.interop.model_file.functions import Function, Slots
from genclf.interop.model_file.records import RECORDS
from genclf.interop.model_file.values import VALUES, dtype_from, dtype_name, unstorable

_BY_TYPE = {form.of: form for form in (*VALUES, *RECORDS)}
_BY_NAME = {form.name: form for form in (*VALUES, *RECORDS)}


class Encoder:
    """Gathers the arrays of the values that it encodes."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.arrays: Arrays = {}
        self._seen: dict[int, tuple[np.ndarray, Any]] = {}  # holding an array keeps its id unique

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if _is_plain(value):
            return value
        if kind is tuple:
            return [self.encode(item) for item in value]
        if kind is dict and "type" not in value and all(type(key) is str for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if form := _BY_TYPE.get(kind):
            return {"type": form.name} | self.encode(form.fields(value))
        if (index := self.slots.index(value)) is not None:
            return {"type": "function", "index": index}
        if isinstance(value, np.generic):
            return {"type": "scalar"} | self._cells(np.asarray(value))
        if isinstance(value, np.dtype):
            return {"type": "dtype", "name": dtype_name(value)}
        if isinstance(value, torch.Tensor):
            return self._array(value.numpy(force=True))
        if isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame):
            return self._array(np.asarray(value))
        raise unstorable(value)

    def _cells(self, array: np.ndarray) -> dict[str, Any]:
        dtype = dtype_name(array.dtype)
        cells = array.astype(np.int64) if array.dtype.kind in "mM" else array
        if cells.dtype.kind == "f" and cells.itemsize > 8:  # Python has no float this long
            cells = cells.astype(str)
        items = self.encode(tuple(cells.ravel().tolist()))
        return {"dtype": dtype, "shape": list(array.shape), "items": items}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind not in "biuf" or array.itemsize > 8 or not array.dtype.isnative:
            return {"type": "cells"} | self._cells(array)
        if id(array) not in self._seen:
            # The order in memory is kept, because sums round differently in another.
            repeats = [slice(1) if stride == 0 else slice(None) for stride in array.strides]
            once = array[(*repeats, ...)]
            steps = np.where(np.array(once.shape) > 1, np.abs(once.strides), 0)
            axes = np.argsort(-steps, kind="stable").tolist()
            name = str(len(self.arrays))
            self.arrays[name] = np.asarray(once.transpose(axes), order="C")
            node = {"type": "array", "tensor": name, "axes": axes, "shape": list(array.shape)}
            self._seen[id(array)] = array, node
        return self._seen[id(array)][1]


class Decoder:
    def __init__(self, arrays: Arrays, functions: Sequence[Function | None]) -> None:
        self.arrays, self.functions = arrays, functions
        self._array = cache(self._view)  # what was one array at saving is one again

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        fields = {key: self.decode(item) for key, item in node.items() if key != "type"}
        match node.get("type"):
            case None:
                return fields
            case "function":
                return self.functions[fields["index"]]
            case "dtype":
                return dtype_from(fields["name"])
            case "array":
                return self._array(**fields)
            case "cells":
                return _from_cells(**fields)
            case "scalar":
                return _from_cells(**fields)[()]
            case name if name in _BY_NAME:
                return _BY_NAME[name].build(**fields)
        raise ValueError(f"unknown type {node['type']!r}")

    def _view(self, tensor: str, axes: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
        array = self.arrays[tensor].transpose(np.argsort(axes).tolist())
        return array if array.shape == shape else np.broadcast_to(array, shape)


def _from_cells(dtype: str, shape: tuple[int, ...], items: tuple[Any, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).astype(dtype_from(dtype)).reshape(shape)


def _is_plain(value: Any) -> bool:
    """Whether JSON holds it exactly, type and all."""
    if type(value) is int:
        return abs(value) <= 2**53
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, bool)
