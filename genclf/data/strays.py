"""Tell numbers that a stray cell turned into strings from categories that look like numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from genclf.data.columns import Levels, factorize, spells_number
from genclf.data.ordering import OrderedLevels
from genclf.data.table import Table

Locate = Callable[[str, str], str | None]  # from a column's name and a value to "row 5"

_FEWEST_NUMBERS = 10  # fewer, as on a rating scale, lose little as categories
_FEWEST_DECIMALS = 20
_NOTED_STRAYS = 20  # for each column
_CODE = re.compile(r"\s*0\d")  # as in a postcode
# What people write for "no value": punctuation alone, a spreadsheet's error, or a word for it.
_MARK = re.compile(
    r"[\W_]*(n\W?[ad]|\\N|nan|null|none|nil|missing|unknown|unk|undefined|blank|empty"
    r"|err(or)?|tb[acd]|no data|not (available|applicable|known|recorded)|(?<=#)[\w/]+)?[\W_]*",
    re.IGNORECASE,
)


class _NumbersAsStrings(ValueError):
    """A column's name and its stray value. `naming_the_row` makes an error of it."""


def _message(column: str, stray: str | None, row: str | None) -> str:
    cause, remedy = "", "Convert it to numbers"
    if stray is not None:
        cause = f", and {stray!r} in {row or 'an earlier batch'}"
        remedy = "Correct such cells or make them missing, and convert it to numbers"
    return (
        f"Column {column!r} holds numbers as strings{cause}. {remedy}, as "
        "pd.to_numeric(column, errors='coerce') does. If they are codes, declare the column "
        f"categorical: categorical=[{column!r}]."
    )


def check_not_numbers(levels: Levels, name: str) -> None:
    """Refuse many numbers beside marks of "no value" alone, and strings of mostly decimals."""
    if len(levels) <= _FEWEST_NUMBERS or isinstance(levels, OrderedLevels):
        return
    middle = levels[len(levels) // 2]
    if not spells_number(middle):
        return  # sorted numbers that are most of the levels would cover the middle
    numbers: list[str] = []
    others: list[str] = []
    for level in map(str, levels):
        (numbers if spells_number(level) else others).append(level)
    only_marks = others and all(map(_MARK.fullmatch, others))
    if only_marks and len(numbers) >= _FEWEST_NUMBERS and not any(map(_CODE.match, numbers)):
        raise _NumbersAsStrings(name, others[0])
    mostly_numbers = len(levels) >= _FEWEST_DECIMALS and len(numbers) > 0.8 * len(levels)
    if mostly_numbers and any(float(number) % 1 for number in numbers):
        raise _NumbersAsStrings(name, others[0] if others else None)


def possible_strays(levels: Levels) -> list[str]:
    """The levels that a later check may name: the first that is no number, or else marks."""
    words = [level for level in levels if isinstance(level, str) and not spells_number(level)]
    return words[:1] if len(words) < len(levels) else list(filter(_MARK.fullmatch, words[:20]))


def row_of(table: Table, name: str, value: str) -> str | None:
    """Where the value first stands in a column, if it does."""
    column = next(each for each in range(table.n_columns) if table.name(each) == name)
    codes, levels = factorize(table.column(column))
    if value not in levels:
        return None
    return f"row {table.row_numbers[int(np.argmax(codes == levels.index(value)))]}"


@contextmanager
def naming_the_row(locate: Locate) -> Iterator[None]:
    try:
        yield
    except _NumbersAsStrings as error:
        column, stray = error.args
        row = None if stray is None else locate(column, stray)
        raise ValueError(_message(column, stray, row)) from None


class StrayRows:
    """Where batches had the cells that an error may name once the batches are gone."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, str | None]] = {}

    def note(self, table: Table, columns: Iterable[tuple[int, str, Levels]]) -> None:
        for column, name, levels in columns:
            rows = self._rows.setdefault(name, {})
            if rows and levels and table.kinds(np.array([column])) == ["number"]:
                raise ValueError(_message(name, *next(iter(rows.items()))))
            if len(rows) < _NOTED_STRAYS:
                new = (value for value in possible_strays(levels) if value not in rows)
                rows |= {value: row_of(table, name, value) for value in new}

    def locate(self, name: str, value: str) -> str | None:
        return self._rows[name].get(value)
