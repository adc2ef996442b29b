"""Carry a fit's statistics over to the settings that the classifier has now, or refuse."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from genclf.data.columns import Column, Kind
from genclf.data.table import Matrix, Table
from genclf.estimators.declarations import Feature, declare
from genclf.estimators.learned import Learned
from genclf.likelihoods.base import Declaration, Likelihood
from genclf.likelihoods.custom import PyroLikelihood
from genclf.likelihoods.normal import Normal

_PRIOR_SETTINGS = {"prior", "concentration"}
_KIND_IN_BLOCK: dict[str, Kind] = {
    "numeric": "number",
    "boolean": "boolean",
    "categorical": "category",
    "joint": "category",
}
_REMEDY = "Nothing was added or lost. Restore the setting, or use fit on all the rows."


class FittedColumns(Table):
    """A batch, with the names and kinds that the first batch settled."""

    def __init__(self, learned: Learned, batch: Table) -> None:
        schema = learned.schema
        self.names, self.n_columns, self.container = (
            schema.names,
            schema.n_columns,
            schema.container,
        )
        self.row_numbers = batch.row_numbers
        self._batch, self._declarations = batch, learned.declarations

    def kinds(self, columns: np.ndarray) -> list[Kind]:
        kinds = np.full(self.n_columns, "", dtype="U8")
        for declaration in self._declarations:
            kinds[declaration.columns] = _KIND_IN_BLOCK.get(declaration.name, "")
        unsettled = columns[kinds[columns] == ""]
        kinds[unsettled] = self._batch.kinds(unsettled)
        return kinds[columns].tolist()

    def _keep(self, rows: slice | np.ndarray) -> None:
        self._batch = self._batch[rows]

    def column(self, column: int) -> Column:
        return self._batch.column(column)

    def numbers(self, columns: np.ndarray) -> Matrix:
        return self._batch.numbers(columns)


def with_current_settings(
    learned: Learned, features_of: Callable[[Table, Any], Sequence[Feature]], batch: Table, X: Any
) -> Learned:
    """`learned` with its blocks declared afresh, each keeping the statistics of its columns."""
    summary, earlier, table = learned.summary, learned.declarations, FittedColumns(learned, batch)
    assert summary
    current = declare(features_of(table, X), table, X, lambda: len(summary.seen_classes), earlier)
    if len(current) == len(earlier) and all(map(_is_unchanged, current, earlier)):
        return learned
    sources = [_source(declaration, earlier) for declaration in current]
    current = tuple(_as_read_by(earlier[at], new) for at, new in zip(sources, current, strict=True))
    changed = replace(learned, declarations=current, summary=summary.of_blocks(sources))
    changed.bind()  # refuses a prior that does not suit the columns, before anything is kept
    return changed


def _source(declaration: Declaration, earlier: Sequence[Declaration]) -> int:
    """Which earlier block's statistics serve this one."""
    for index, old in enumerate(earlier):
        if np.array_equal(old.columns, declaration.columns):
            if _how_it_summarises(old.likelihood) == _how_it_summarises(declaration.likelihood):
                return index
            raise ValueError(
                f"Block {declaration.name!r} is now {declaration.likelihood}, but the earlier "
                f"rows were summarised for {old.likelihood}, which keeps other statistics. "
                + _REMEDY
            )
    raise ValueError(
        f"Block {declaration.name!r} now has the columns {_names(declaration)}, but the earlier "
        f"rows were summarised as { {old.name: _names(old) for old in earlier[:10]} }. A change to "
        f"features, likelihood, text or categorical cannot regroup them. {_REMEDY}"
    )


def _as_read_by(old: Declaration, new: Declaration) -> Declaration:
    """The new settings, with what else the old likelihood holds, such as how it splits text."""
    if isinstance(new.likelihood, PyroLikelihood):
        return new
    settings = new.likelihood.get_params(deep=False)
    return replace(new, likelihood=copy(old.likelihood).set_params(**settings))


def _names(declaration: Declaration) -> list[str]:
    return [declaration.schema.name(column) for column in declaration.columns[:10].tolist()]


def _how_it_summarises(likelihood: Likelihood) -> tuple[type, Any]:
    if isinstance(likelihood, PyroLikelihood):
        return PyroLikelihood, likelihood.family
    # Normal keeps each class's moments whether or not the variances are shared.
    unused = _PRIOR_SETTINGS | {"shared"} if isinstance(likelihood, Normal) else _PRIOR_SETTINGS
    settings = likelihood.get_params(deep=False)
    return type(likelihood), {name: repr(settings[name]) for name in settings.keys() - unused}


def _is_unchanged(new: Declaration, old: Declaration) -> bool:
    now, before = vars(new.likelihood), vars(old.likelihood)
    same_settings = all(_is_same(value, before.get(name)) for name, value in now.items())
    same_block = (new.name, type(new.likelihood)) == (old.name, type(old.likelihood))
    return same_settings and same_block and np.array_equal(new.columns, old.columns)


def _is_same(setting: Any, other: Any) -> bool:
    is_plain = type(setting) is type(other) and isinstance(
        setting, float | int | str | tuple | list
    )
    return setting is other or (is_plain and setting == other)
