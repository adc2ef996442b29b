"""One column of any library: what kind it is, and its cells as numbers or codes."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

Kind = Literal["number", "boolean", "category", "text"]
Column = Any  # a NumPy array, a pandas extension array or a narwhals series
Levels = tuple[Any, ...]

_KIND_OF_DTYPE: dict[str, Kind] = {
    **dict.fromkeys("fium", "number"),
    **dict.fromkeys("UST", "category"),
    "b": "boolean",
}
_KIND_OF_OBJECTS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "integer-na", "mixed-integer-float"], "number"),
    **dict.fromkeys(["decimal", "timedelta", "timedelta64"], "number"),
    **dict.fromkeys(["string", "bytes", "categorical", "interval", "empty"], "category"),
    "boolean": "boolean",
}
_DATES = {"date", "datetime", "datetime64", "time", "period"}
_SMALL_RANGE = 4096
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


class CellTypeError(ValueError, TypeError):
    """A column of unusable cells. scikit-learn expects a TypeError here."""


def as_array(column: Column) -> Any:
    """The column as a NumPy or pandas array, without a copy where its library allows."""
    if not isinstance(column, nw.Series):
        # pandas would list the unused entries of an Arrow dictionary among its values.
        is_arrow = isinstance(column.dtype, pd.ArrowDtype)
        if is_arrow and pa.types.is_dictionary(column.dtype.pyarrow_dtype):
            return column.__arrow_array__().to_pandas().array
        return column
    dtype = column.dtype
    if dtype.is_float() or (dtype.is_integer() and not column.null_count()):
        return column.to_numpy()
    if dtype == nw.String:
        return pd.arrays.ArrowExtensionArray(column.to_arrow())
    return unwrap(column.to_arrow().to_pandas(integer_object_nulls=True))


def viewed(series: nw.Series) -> Column:
    """A NumPy view of a Polars column where there is one, which is far cheaper to slice."""
    is_plain = (series.dtype.is_float() or series.dtype.is_integer()) and not series.null_count()
    is_whole = series.implementation.is_polars() and series.to_native().n_chunks() == 1
    return series.to_numpy() if is_plain and is_whole else series


def unwrap(series: pd.Series) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def kind_of(column: Column, name: str) -> Kind:
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() or column.dtype == nw.Duration:
            return "number"
        if column.dtype == nw.Boolean:
            return "boolean"
        if column.dtype in (nw.String, nw.Categorical, nw.Enum):
            return "category"
        column = as_array(column)
    if column.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[column.dtype.kind]
    if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return "category"
    cells = np.asarray(column)
    content = pd.api.types.infer_dtype(cells[~pd.isna(cells)])
    if content in _KIND_OF_OBJECTS:
        return _KIND_OF_OBJECTS[content]
    if content in _DATES:
        raise CellTypeError(
            f"Column {name!r} holds dates or times. Derive what matters from it, such as the "
            "month or an age in days, or drop it."
        )
    types = pd.Series(cells).dropna().map(lambda cell: type(cell).__name__).drop_duplicates()
    found = ", ".join(
        f"{type_name} {cells[row]!r:.30} in row {row}" for row, type_name in types.head(3).items()
    )
    raise CellTypeError(
        f"Column {name!r} holds nested, complex or mixed values ({found}), but each cell of this "
        "argument must be a string, or each a real number. Convert the column, or drop it."
    )


def to_numbers(column: Column) -> np.ndarray:
    """Cells as real numbers, NaN where missing. Durations are in seconds."""
    column = as_array(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
        return column
    if pd.api.types.infer_dtype(column) in ("timedelta", "timedelta64") or column.dtype.kind == "m":
        column = pd.to_timedelta(np.asarray(column)).total_seconds()
    return pd.Series(column, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)


def spells_number(cell: object) -> bool:
    return isinstance(cell, str) and _NUMBER.fullmatch(cell) is not None


def in_order(levels: Iterable[Hashable]) -> Levels:
    """Distinct values in a fixed order, also when their types do not compare."""
    distinct: set[Any] = set(levels)
    try:
        return tuple(sorted(distinct))
    except TypeError:
        return tuple(sorted(distinct, key=lambda level: (type(level).__name__, str(level))))


def positions(levels: Levels, among: Levels) -> np.ndarray:
    """Where each level stands in `among`, or -1."""
    place = {level: index for index, level in enumerate(among)}
    return np.array([place.get(level, -1) for level in levels], dtype=np.intp)


def factorize(column: Column) -> tuple[np.ndarray, Levels]:
    """A code for each cell (-1 where missing) and the distinct values, in order."""
    column = as_array(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column):
        column = np.ascontiguousarray(column)
        low, high = int(column.min()), int(column.max())
        if 0 <= low <= high < _SMALL_RANGE:  # counting beats hashing
            codes = column.astype(np.intp)
            present = _present(column, high) if high < 64 else np.bincount(codes) > 0
            levels = tuple(np.flatnonzero(present).tolist())
            return (codes if len(levels) > high else (present.cumsum() - 1).take(codes)), levels
    codes, distinct = pd.factorize(column)
    found = tuple(distinct.tolist())
    levels = in_order(found)
    return recode(codes, positions(found, levels)), levels


def _present(values: np.ndarray, high: int) -> np.ndarray:
    """Which of 0 to `high` occur. Gathering them as the bits of one word beats counting."""
    word = np.min_scalar_type(1 << high)
    bits = np.bitwise_or.reduce(word.type(1) << values.astype(word, copy=False))
    return (bits >> np.arange(high + 1, dtype=word)) % 2 == 1


def recode(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Replace each code by `new_codes[code]`, keeping -1."""
    return np.append(new_codes, -1).take(codes)


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of small integers from -1 up: each row's group, and one row index per group."""
    key, bound = np.zeros(len(codes), dtype=np.int64), 1
    for column in codes.T:
        radix = int(column.max(initial=0)) + 2
        if bound * radix > 2**62:
            key, bound = pd.factorize(key)[0], len(codes)
        key, bound = key * radix + column, bound * radix
    group, keys = pd.factorize(key)
    example = np.empty(len(keys), dtype=np.intp)
    example[group] = np.arange(len(codes))
    return group, example
