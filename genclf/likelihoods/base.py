"""A likelihood is a plain value. Given columns it is a declaration; given statistics, a block."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator

from genclf.data.cells import Coded, read_categories, read_numbers, refuse
from genclf.data.chunks import Unseen
from genclf.data.columns import Kind, Levels
from genclf.data.labels import Labels
from genclf.data.matrices import dense, sum_of_squares
from genclf.data.schema import Schema
from genclf.data.table import Matrix, Table
from genclf.likelihoods.program import Degenerate, Program
from genclf.statistics.base import Statistics

Axes = dict[str, tuple[tuple[str, Any], ...]]  # site -> (name, labels) of each axis

CLASS_AXIS = ("class", None)
_LARGEST = 1e140  # in training rows


class Likelihood(BaseEstimator, ABC):
    """Base of the class-conditional families."""

    kind: Kind = "number"
    has_term_per_feature: bool = True
    needs_rows: bool = False  # True if no statistics of fixed size will do

    @property
    def has_data_scaled_prior(self) -> bool:
        return False

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> "Likelihood":
        """The likelihood to fit with, once its settings are checked."""
        return self

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        """The cells, checked against the family's support."""
        return dense(read_numbers(table, columns))

    @abstractmethod
    def reduce(self, cells: Any, labels: Labels) -> Statistics:
        """The statistics of checked cells: numbers, or `Coded` if the kind is "category"."""

    def summarise(self, table: Table, columns: np.ndarray, labels: Labels) -> Statistics:
        if self.kind == "category":
            return self.reduce(read_categories(table, columns), labels)
        return self.reduce(self.training_numbers(table, columns), labels)

    def training_numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        values = self.numbers(table, columns)
        if not sum_of_squares(values) < _LARGEST**2:
            problem = "That is too large to square. Rescale the column, or remove the value."
            refuse(lambda cells: np.abs(cells) > _LARGEST, values, table, columns, problem)
        return values

    def as_summarised(self, block: "Block", statistics: Any) -> Statistics:
        """A block's statistics, in the form that `summarise` gives."""
        return statistics

    def as_bound(self, statistics: Any) -> Statistics:
        """The reverse of `as_summarised`."""
        return statistics

    @abstractmethod
    def bind(self, declaration: "Declaration", statistics: Any) -> "Block":
        """Settle the prior, and which features count."""

    @abstractmethod
    def axes(self, block: "Block") -> Axes: ...

    def read(self, block: "Block", table: Table, unseen: Unseen) -> Matrix:
        """All the declared columns as numbers: category codes where the block has levels."""
        columns = block.declaration.columns
        if block.levels is None:
            return self.numbers(table, columns)
        cells = read_categories(table, columns)
        codes, examples = cells.among(block.levels)
        for index, example in examples.items():
            name, known = table.name(columns[index]), block.levels[index]
            _check_same_type(name, cells.levels[index], known)
            unseen.setdefault(name, example)
        return np.where(codes < 0, np.nan, codes)

    def observed_rows(self, block: "Block", table: Table) -> np.ndarray | None:
        """Which rows have this block at all, where `read` cannot show that by NaN."""
        return None

    def feature_names(self, block: "Block") -> list[str]:
        return [block.declaration.schema.name(column) for column in block.columns.tolist()]

    def as_new(self, block: "Block", values: Matrix) -> Matrix:
        """Training rows as a fit without each would read it: what only it had becomes missing."""
        return values


@dataclass(frozen=True)
class Declaration:
    name: str
    likelihood: Likelihood
    columns: np.ndarray  # positions in the table
    schema: Schema
    selector: Callable[[Any], Any] | None = None  # the function of X that chose the columns

    @property
    def reads_categories(self) -> bool:
        return self.likelihood.kind == "category"

    def summarise(self, table: Table, labels: Labels) -> Statistics:
        with self.named_in_errors():
            return self.likelihood.summarise(table, self.columns, labels)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            error.args = (f"Block {self.name!r}: {error}",)
            raise


@dataclass(frozen=True)
class Block:
    declaration: Declaration
    program: Any  # a Program, or None if no feature is used
    statistics: Any  # of the used features
    used: np.ndarray | None = None  # a column that never varied says nothing; None uses all
    constants: Any = None  # what such columns held, if there are any: (declared columns,)
    levels: tuple[Levels, ...] | None = None  # of every declared column

    @classmethod
    def of_varying(
        cls,
        declaration: Declaration,
        statistics: Any,
        varies: np.ndarray,
        make_program: Callable[[Any], Program],
        constants: np.ndarray,
        levels: tuple[Levels, ...] | None = None,
    ) -> "Block":
        """A block of the features that vary. `make_program` gets their statistics."""
        if varies.all():
            return cls(declaration, make_program(statistics), statistics, levels=levels)
        used = np.flatnonzero(varies)
        statistics = statistics.select(used) if len(used) else None
        program = statistics and make_program(statistics)
        return cls(declaration, program, statistics, used, constants, levels)

    @classmethod
    def of_categories(
        cls, declaration: Declaration, statistics: Any, make_program: Callable[[Any], Program]
    ) -> "Block":
        sizes = np.array([len(levels) for levels in statistics.levels])
        only_code = np.where(sizes > 0, 0.0, np.nan)
        return cls.of_varying(
            declaration, statistics, sizes > 1, make_program, only_code, statistics.levels
        )

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def likelihood(self) -> Likelihood:
        return self.declaration.likelihood

    @property
    def columns(self) -> np.ndarray:
        """The table's columns that are used."""
        declared = self.declaration.columns
        return declared if self.used is None else declared[self.used]

    @cached_property
    def features(self) -> list[str]:
        return self.likelihood.feature_names(self)

    @cached_property
    def axes(self) -> Axes:
        return self.likelihood.axes(self)

    @property
    def feature_axis(self) -> tuple[str, Any]:
        return ("feature", self.features)

    def read(self, table: Table, unseen: Unseen) -> Matrix:
        with self.declaration.named_in_errors():
            values = self.likelihood.read(self, table, unseen)
        return values if self.used is None else values[:, self.used]

    def reduce(self, values: Matrix, labels: Labels) -> Statistics:
        """Statistics that add to this block's, from rows that it has read."""
        if self.likelihood.kind == "category":
            values = Coded(np.fmax(values, -1).astype(np.intp), self.statistics.levels)
        return self.likelihood.reduce(values, labels)

    def score(
        self, kernel: Callable[[Matrix], np.ndarray], table: Table, unseen: Unseen
    ) -> np.ndarray:
        values = self.read(table, unseen)
        with self.declaration.named_in_errors():
            scores = kernel(values)
        if (observed := self.likelihood.observed_rows(self, table)) is not None:
            scores[~observed] = 0.0
        return scores

    def tensor(self, table: Table, unseen: Unseen) -> torch.Tensor:
        """The rows as the Pyro model takes them."""
        values = torch.from_numpy(np.array(dense(self.read(table, unseen))))
        if (observed := self.likelihood.observed_rows(self, table)) is not None:
            values[torch.from_numpy(~observed)] = math.nan
        return values

    @contextmanager
    def explaining(self, classes: Levels) -> Iterator[None]:
        """Turn a Degenerate into an error in the user's own names."""
        try:
            yield
        except Degenerate as error:
            where = f"Block {self.name!r}"
            where += "" if error.label is None else f", class {classes[error.label]!r}"
            where += "" if error.feature is None else f", feature {self.features[error.feature]!r}"
            raise ValueError(f"{where}: {error.problem}. {error.remedy}") from None


def _check_same_type(name: str, found: Levels, known: Levels) -> None:
    if known and isinstance(found[0], str) != isinstance(known[0], str):
        raise ValueError(
            f"Column {name!r} holds values such as {found[0]!r}, but at fit it held values such "
            f"as {known[0]!r}. Convert it to the same type."
        )
