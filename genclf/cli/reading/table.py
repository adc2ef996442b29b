"""A file whose columns are settled, read as pandas frames."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genclf.cli.reading import cells as spelling
from genclf.cli.reading.delimited import DelimitedFile
from genclf.cli.reading.parquet import ParquetFile
from genclf.cli.reading.source import Batch, Source, read_ahead
from genclf.cli.reading.survey import Cell, Survey, decimal_marks

# Wraps a pass over the file, named by its second argument, to show its progress.
Watch = Callable[[Iterator[Batch], str], Iterator[Batch]]


def unwatched(batches: Iterator[Batch], activity: str) -> Iterator[Batch]:
    return batches


@dataclass(frozen=True)
class Column:
    name: str
    position: int
    kind: str  # "number", "boolean", "category" or "text"
    decimal: str = "."
    missing: frozenset[str] = spelling.MISSING
    value_of: Callable[[str], Any] = str  # what a word stands for

    def read(self, batch: Batch) -> Any:
        cells = batch.cells[self.position]
        if self.kind == "number":
            return spelling.to_numbers(cells, self.decimal)
        encoded = cells.dictionary_encode()
        codes = encoded.indices.to_numpy()
        value_of = spelling.to_truth if self.kind == "boolean" else self.value_of
        values = np.full(len(encoded.dictionary), None)
        for code, word in enumerate(encoded.dictionary.to_pylist()):
            if word in self.missing:
                continue
            try:
                values[code] = value_of(unicodedata.normalize("NFC", word))
            except KeyError:
                cell = Cell(int(batch.rows[np.argmax(codes == code)]), word)
                raise ValueError(
                    f"Column {self.name!r} should hold true or false, but has {cell}."
                ) from None
        if self.kind == "category" and value_of is str and self.position in batch.orders:
            words = (word for word in batch.orders[self.position] if word not in self.missing)
            order = dict.fromkeys(unicodedata.normalize("NFC", word) for word in words)
            return pd.Series(pd.Categorical(values[codes], list(order), ordered=True))
        return pd.Series(values[codes], dtype="boolean" if self.kind == "boolean" else object)


@dataclass
class Table:
    source: Source
    columns: list[Column]
    watch: Watch = unwatched
    keep_gaps: bool = False
    notes: dict[str, str] = field(default_factory=dict)  # how each column of the file was read

    def frames(self, activity: str = "Reading") -> Iterator[pd.DataFrame]:
        """The batches, indexed by where each row is in the file."""
        batches = self.source.batches([column.position for column in self.columns], self.keep_gaps)
        for batch in self.watch(read_ahead(batches), activity):
            columns = {column.name: column.read(batch) for column in self.columns}
            yield pd.DataFrame(columns).set_axis(batch.rows)


def open_source(path: Path, expected: Sequence[str]) -> Source:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file. A pipe will not do, as the data are read twice.")
    with path.open("rb") as file:
        return ParquetFile(path) if file.read(4) == b"PAR1" else DelimitedFile(path, expected)


def settle_decimals(
    source: Source, surveys: Mapping[int, Survey], stated: str | None, way_out: str = ""
) -> dict[int, str]:
    stored = {i: surveys[i] for i in surveys if source.stored_kinds.get(i) == "number"}
    written = {i: surveys[i] for i in surveys if i not in stored}
    marks = decimal_marks(stored, ".", ".", way_out)
    return marks | decimal_marks(written, source.usual_decimal, stated, way_out)
