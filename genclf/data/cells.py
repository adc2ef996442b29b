"""Read a chunk's cells as numbers or categories, and refuse those that cannot be right."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from genclf.data.columns import Levels, factorize, in_order, positions, recode
from genclf.data.limits import MAX_CATEGORIES
from genclf.data.matrices import stored, sum_of_squares, with_cells
from genclf.data.ordering import declared_order, reordered
from genclf.data.strays import check_not_numbers, naming_the_row, row_of
from genclf.data.table import Matrix, Table


def refuse(
    is_bad: Callable[[np.ndarray], np.ndarray],
    values: Matrix,
    table: Table,
    columns: np.ndarray,
    problem: str,
) -> None:
    """Raise a ValueError that names the first bad cell, if there is one."""
    bad = is_bad(stored(values))
    if bad.any():
        row, column = (int(index[0]) for index in with_cells(values, bad).nonzero())
        place = table.cell(row, columns[column])
        raise ValueError(f"The value in {place} is {values[row, column]:g}. {problem}")


def read_numbers(table: Table, columns: np.ndarray) -> Matrix:
    values = table.numbers(columns)
    if not math.isfinite(sum_of_squares(values)):
        problem = "Replace infinity with a finite number, or with NaN if it is missing."
        refuse(np.isinf, values, table, columns, problem)
    return values


@dataclass(frozen=True)
class Coded:
    """Categorical cells as positions among each column's levels, -1 where missing."""

    codes: np.ndarray  # (rows, columns)
    levels: tuple[Levels, ...]

    def among(self, levels: tuple[Levels, ...]) -> tuple[np.ndarray, dict[int, Any]]:
        """Codes for other levels, and one example for each column with a level they lack."""
        codes, unseen = self.codes.copy(order="F"), {}
        for column, (found, known) in enumerate(zip(self.levels, levels, strict=True)):
            if found != known:
                places = positions(found, known)
                codes[:, column] = recode(codes[:, column], places)
                if (places < 0).any():
                    unseen[column] = found[int(places.argmin())]
        return codes, unseen


def read_categories(table: Table, columns: np.ndarray) -> Coded:
    table.kinds(columns)  # refuses dates and nested values
    codes = np.empty((len(table), len(columns)), dtype=np.int32, order="F")
    levels = []
    found_at = zip(columns.tolist(), table.columns_at(columns), strict=True)
    for index, (column, cells) in enumerate(found_at):
        codes[:, index], found = factorize(cells)
        order = declared_order(cells)
        if found and not isinstance(found[0], str | int | float):  # intervals, bytes, decimals
            names = tuple(map(str, found))
            found, order = in_order(names), tuple(map(str, order))
            codes[:, index] = recode(codes[:, index], positions(names, found))
        if math.inf in found[-1:] or -math.inf in found[:1]:
            read_numbers(table, columns[index : index + 1])
        if len(found) > MAX_CATEGORIES:
            with naming_the_row(partial(row_of, table)):
                check_not_numbers(found, table.name(column))
            check_category_count(len(found), table.name(column))
        if order:
            codes[:, index], found = reordered(codes[:, index], found, order)
        levels.append(found)
    return Coded(codes, tuple(levels))


def check_category_count(n_levels: int, name: str) -> None:
    if n_levels > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has more than {MAX_CATEGORIES:,} categories, the limit. Drop it if "
            "it is an ID, declare it as text if it is prose, or merge its rare values."
        )


def check_is_categorical(levels: Levels, n_rows: int, name: str) -> None:
    """Refuse strings that would be a mistake to read as categories unasked."""
    check_not_numbers(levels, name)
    if n_rows >= 50 and len(levels) > 0.9 * n_rows and isinstance(levels[0], str):
        raise ValueError(
            f"Column {name!r} has {len(levels):,} different values in {n_rows:,} rows, like an ID "
            "or free text. Drop it, or declare it as text."
        )
