"""The columns that a model was fitted on, and the ways to choose among them."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from genclf.data.columns import Kind
from genclf.data.table import Table


@dataclass(frozen=True)
class Schema:
    names: tuple[Any, ...] | None
    n_columns: int
    container: str  # "numpy", "sparse", "pandas", "polars", ...

    @classmethod
    def of(cls, table: Table) -> "Schema":
        if not len(table) or not table.n_columns:
            what = "feature" if len(table) else "sample"
            raise ValueError(
                f"The table is empty: it has 0 {what}(s) (shape=({len(table)}, "
                f"{table.n_columns})) while a minimum of 1 is required."
            )
        return cls(table.names, table.n_columns, table.container)

    @property
    def feature_names(self) -> np.ndarray | None:
        """scikit-learn's `feature_names_in_`, which exists only for string names."""
        if self.names is None or not all(isinstance(name, str) for name in self.names):
            return None
        return np.array(self.names, dtype=object)

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    def check(self, table: Table, owner: str) -> None:
        """Refuse a table with other columns, in the words that scikit-learn's users know."""
        if self.names is not None and table.names not in (None, self.names):
            assert table.names is not None
            message = "The feature names should match those that were passed during fit.\n"
            extra, lacking = set(table.names) - set(self.names), set(self.names) - set(table.names)
            for heading, names in (
                ("unseen at fit time", extra),
                ("seen at fit time, yet now missing", lacking),
            ):
                if names:
                    listed = "".join(f"- {name}\n" for name in sorted(map(str, names))[:5])
                    message += f"Feature names {heading}:\n{listed}"
            if not extra and not lacking:
                found, fitted = next(
                    pair for pair in zip(table.names, self.names, strict=True) if pair[0] != pair[1]
                )
                message += "Feature names must be in the same order as they were in fit.\n"
                message += f"Column {found!r} stands where {fitted!r} stood. "
            raise ValueError(message + "Select the columns with X[model.feature_names_in_].")
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting {self.n_columns} "
                "features as input."
            )


def declared_kinds(table: Table, X: Any, text: Any, categorical: Any) -> dict[int, Kind]:
    """The kinds that a classifier's arguments overrule. A column in both is text."""
    kinds: dict[int, Kind] = {}
    if categorical is not None:
        kinds |= dict.fromkeys(select_columns(categorical, table, X).tolist(), "category")
    if text is not None:
        kinds |= dict.fromkeys(select_columns(text, table, X).tolist(), "text")
    return kinds


def select_columns(selection: Any, table: Table, X: Any) -> np.ndarray:
    """Positions from names, positions, a slice, a mask, or a function of X that gives those."""
    if callable(selection):
        selection = selection(X)
        if (
            table.names
            and isinstance(selection, list | pd.Index)
            and all(type(name) is int and name in table.names for name in selection)
        ):
            selection = [table.names.index(name) for name in selection]  # names, though integers
    is_positions = isinstance(selection, np.ndarray) and selection.dtype.kind == "i"
    if is_positions and ((selection >= 0) & (selection < table.n_columns)).all():
        return selection.astype(np.intp).ravel()
    everything = np.arange(table.n_columns)
    place = {name: column for column, name in enumerate(table.names or ())}

    def position(column: Any) -> int:
        if isinstance(column, int | np.integer):
            if not -table.n_columns <= column < table.n_columns:
                raise ValueError(f"There is no column {column}: X has {table.n_columns} columns.")
            return int(column) % table.n_columns
        if table.names is None:
            raise ValueError(f"X has no column names, so give the position of {column!r}.")
        if column not in place:
            near = get_close_matches(str(column), map(str, table.names), n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"X has {list(table.names)[:20]}."
            raise ValueError(f"There is no column {column!r}. {hint}")
        return place[column]

    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = position(start) if isinstance(start, str) else start
        stop = position(stop) + 1 if isinstance(stop, str) else stop  # as pandas slices by name
        return everything[start : stop : selection.step]
    chosen = [selection] if isinstance(selection, str | int | np.integer) else list(selection)
    if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
        if len(chosen) != table.n_columns:
            raise ValueError(f"A mask of {len(chosen)} columns does not fit X's {table.n_columns}.")
        return everything[np.array(chosen)]
    return np.array([position(column) for column in chosen], dtype=np.intp)
