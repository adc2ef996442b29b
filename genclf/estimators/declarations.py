"""From a user's (name, likelihood, columns) to checked declarations."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from typing import Any

import numpy as np

from genclf.data.columns import Kind, Levels
from genclf.data.schema import Schema, declared_kinds, select_columns
from genclf.data.table import Table
from genclf.likelihoods.base import Declaration, Likelihood
from genclf.likelihoods.bernoulli import Bernoulli
from genclf.likelihoods.categorical import Categorical
from genclf.likelihoods.text import Text
from genclf.model import RESERVED_NAMES
from genclf.statistics.summary import Summary

Feature = tuple[str, Likelihood, Any]


def declare(
    features: Sequence[Feature],
    table: Table,
    X: Any,
    n_classes: Callable[[], int],
    earlier: Sequence[Declaration] = (),
) -> tuple[Declaration, ...]:
    """A selector that chose the columns of an `earlier` block is not asked again."""
    chosen = {id(each.selector): each.columns for each in earlier if each.selector is not None}
    schema, n_classes = Schema.of(table), cache(n_classes)
    owners, declarations, names = np.full(table.n_columns, -1), [], set(RESERVED_NAMES)
    for index, feature in enumerate(features):
        name, likelihood = _check_feature(feature, names)
        with Declaration(name, likelihood, owners[:0], schema).named_in_errors():
            columns = select_columns(chosen.get(id(feature[2]), feature[2]), table, X)
            taken = (owners[columns] >= 0) | (np.bincount(columns)[columns] > 1)
            if taken.any():
                column = columns[taken.argmax()]
                other = features[owners[column]][0] if owners[column] >= 0 else name
                raise ValueError(
                    f"Column {schema.name(column)!r} is also in block {other!r}. List it once, or "
                    "its evidence would count twice."
                )
            owners[columns] = index
            if len(columns):
                prepared = copy(likelihood).prepared(n_classes, len(columns))
                selector = feature[2] if callable(feature[2]) else None
                declarations.append(Declaration(name, prepared, columns, schema, selector))
    if not declarations:
        raise ValueError("No block has any columns. List some in `features`.")
    return tuple(declarations)


def _check_feature(feature: Any, names: set[str]) -> tuple[str, Likelihood]:
    if not isinstance(feature, tuple | list) or len(feature) != 3:
        raise ValueError(
            f"Each of `features` must be (name, likelihood, columns), not {feature!r}."
        )
    name, likelihood, _ = feature
    if not isinstance(name, str) or not name or "__" in name or "/" in name or name in names:
        raise ValueError(
            f"Block name {name!r} cannot be used. Names must differ, have no '__' or '/', "
            f"and not be one of {RESERVED_NAMES}."
        )
    if not isinstance(likelihood, Likelihood):
        raise ValueError(
            f"Block {name!r} needs a likelihood such as Normal() or PyroLikelihood(fn), "
            f"not {likelihood!r}."
        )
    names.add(name)
    return name, likelihood


def column_kinds(
    table: Table, X: Any, text: Any = None, categorical: Any = None, otherwise: str = ""
) -> np.ndarray:
    """Each column's kind: as declared, or else as `otherwise` or its type says."""
    kinds = np.full(table.n_columns, otherwise, dtype="U8")
    for column, kind in declared_kinds(table, X, text, categorical).items():
        kinds[column] = kind
    undeclared = np.flatnonzero(kinds == "")
    kinds[undeclared] = table.kinds(undeclared)
    return kinds


def by_kind(
    kinds: np.ndarray, numeric: Likelihood, joint: Likelihood | None = None
) -> list[Feature]:
    """Blocks by column kind. `joint` takes all the discrete columns together."""

    def of(*wanted: Kind) -> np.ndarray:
        return np.flatnonzero(np.logical_or.reduce([kinds == kind for kind in wanted]))

    features: list[Feature] = [("numeric", numeric, of("number"))]
    if joint:
        features.append(("joint", joint, of("boolean", "category")))
    else:
        features += [
            ("boolean", Bernoulli(), of("boolean")),
            ("categorical", Categorical(), of("category")),
        ]
    return [feature for feature in features + text_blocks(of("text"), Text()) if len(feature[2])]


def text_blocks(columns: np.ndarray, likelihood: Likelihood) -> list[Feature]:
    names = ["text"] if len(columns) == 1 else [f"text{column}" for column in columns]
    return [
        (name, likelihood, np.array([column])) for name, column in zip(names, columns, strict=True)
    ]


def guessed_categories(
    declarations: Sequence[Declaration], summary: Summary, declared: np.ndarray
) -> Iterator[tuple[int, str, Levels]]:
    """The position, name and levels of each column that is categorical by its type alone."""
    for declaration, statistics in zip(declarations, summary.statistics, strict=True):
        if declaration.likelihood.kind == "category":
            for column, levels in zip(declaration.columns.tolist(), statistics.levels, strict=True):  # type: ignore[attr-defined]
                if column not in declared:
                    yield column, declaration.schema.name(column), levels


def check_batch_types(
    declarations: Sequence[Declaration], batch: Summary, table: Table, declared: np.ndarray
) -> None:
    """Refuse numbers in a column that the first batch made categorical."""
    for column, name, levels in guessed_categories(declarations, batch, declared):
        if levels and table.kinds(np.array([column])) == ["number"]:
            raise ValueError(
                f"Column {name!r} holds numbers here, but held strings or only None in the first "
                "batch, or was declared categorical. Give it one type in every batch, or list it "
                "in categorical=."
            )
