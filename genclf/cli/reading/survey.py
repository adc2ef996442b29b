"""One pass over a file that gathers, in bounded memory, what each column's cells look like."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genclf.cli.reading import cells as spelling
from genclf.data.limits import MAX_CLASSES

# Enough for every label. A feature's words serve only to find two spellings of one.
REMEMBERED_WORDS = MAX_CLASSES


class Cell(NamedTuple):
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} in row {self.row:,}"


@dataclass
class Survey:
    name: str
    rows: int = 0
    filled: int = 0  # cells that hold more than a spelling of "missing"
    distinct: int = 0  # summed over batches
    number_like: int = 0
    distinct_number_like: int = 0
    dates: int = 0
    sentences: int = 0  # distinct cells of five words or more
    gaps: Counter[str] = field(default_factory=Counter)  # what would be "missing" among numbers
    misfits: dict[str, Cell] = field(default_factory=dict)  # first non-number, by decimal mark
    marked: Cell | None = None  # the first cell with a point or a comma
    words: dict[str, Cell] = field(default_factory=dict)  # where each was first met
    counts: Counter[str] = field(default_factory=Counter)
    counts_rows: bool = True  # whether the values go 0, 1, 2... or 1, 2, 3...
    unique_integers: bool = True  # within each batch
    total: float = 0.0
    last: float = np.nan
    last_cell: Cell = field(default=Cell(0, ""))

    def add(self, cells: pa.Array, rows: np.ndarray, keep_words: bool = False) -> None:
        values = None if keep_words else spelling.plain_numbers(cells)
        if values is None:
            values = self._add_mixed(cells, rows, keep_words)
        else:
            gap = np.isnan(values)
            if not gap.any():
                self._add_numbers(cells, rows)
            else:
                self._add_numbers(cells.filter(~gap), rows[~gap])
                self._add_mixed(cells.filter(gap), rows[gap], keep_words)
        if self.counts_rows:
            steps = np.diff(values, prepend=self.last if self.rows else values[0] - 1)
            self.counts_rows = (self.rows > 0 or values[0] in (0, 1)) and bool((steps == 1).all())
        if self.unique_integers:
            self.unique_integers = (values % 1 == 0).all() and np.unique(values).size == len(values)
        self.total += np.nansum(values)
        self.last, self.last_cell = values[-1], Cell(int(rows[-1]), cells[-1].as_py())
        self.rows += len(cells)

    def _add_numbers(self, cells: pa.Array, rows: np.ndarray) -> None:
        self.filled += len(cells)
        self.number_like += len(cells)
        if "," not in self.misfits and pc.any(pc.match_substring(cells, ".")).as_py():
            self._try_marks(cells, rows, ",")

    def _add_mixed(self, cells: pa.Array, rows: np.ndarray, keep_words: bool) -> np.ndarray:
        encoded = cells.dictionary_encode()
        unique, codes = encoded.dictionary, encoded.indices.to_numpy()
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        gap = spelling.no_number(unique)
        self.gaps.update(dict(zip(unique.filter(gap).to_pylist(), counts[gap], strict=True)))
        self._try_marks(unique.filter(~gap), rows[first][~gap], ".,")
        dates = spelling.matches(unique, spelling.DATE)
        like = spelling.matches(unique, spelling.NUMBER_LIKE)
        like = like & ~dates & ~spelling.matches(unique, spelling.ORDINAL)
        self.dates += counts[dates].sum()
        self.sentences += (pc.count_substring(unique, " ").to_numpy() >= 4).sum()
        self.filled += counts[~gap].sum()
        self.distinct += (~gap).sum()
        self.number_like += counts[like].sum()
        self.distinct_number_like += like.sum()
        for i in np.flatnonzero(~like | keep_words):
            if len(self.words) > REMEMBERED_WORDS:
                break
            word = unicodedata.normalize("NFC", unique[i].as_py())
            if keep_words or len(word) <= 100:
                self.words.setdefault(word, Cell(int(rows[first[i]]), word))
                self.counts[word] += int(counts[i])
        mark = next(iter(self.marks), None)
        return spelling.to_numbers(unique, mark)[codes] if mark else np.full(len(cells), np.nan)

    def _try_marks(self, cells: pa.Array, rows: np.ndarray, marks: str) -> None:
        def first(where: np.ndarray) -> Cell | None:
            found = np.flatnonzero(where)
            return Cell(int(rows[found[0]]), cells[found[0]].as_py()) if found.size else None

        self.marked = self.marked or first(spelling.matches(cells, "[.,]"))
        for mark in set(marks) - self.misfits.keys():
            if misfit := first(np.isnan(spelling.to_numbers(cells, mark))):
                self.misfits[mark] = misfit

    @property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number or missing."""
        return [mark for mark in ".," if mark not in self.misfits]

    @property
    def mostly_numbers(self) -> bool:
        by_value = self.distinct_number_like > max(10, self.distinct / 2)
        return 2 * self.number_like > self.filled or by_value

    @property
    def free_form(self) -> bool:
        """Whether the cells are IDs or prose, not a set of categories."""
        unique = self.filled >= 20 and self.distinct > 0.9 * self.filled
        return unique or self.sentences > max(20, self.distinct / 2, self.filled / 10)

    @property
    def ends_with_its_sum(self) -> bool:
        return self.last != 0 and abs(self.total - 2 * self.last) <= 1e-3 * abs(self.last)


def decimal_marks(
    surveys: Mapping[int, Survey], usual: str | None, stated: str | None, way_out: str
) -> dict[int, str]:
    """The decimal mark of each column of numbers. Refuses a cell that is no number."""
    evidence = _evidence(surveys.values())
    marks = {}
    for position, survey in surveys.items():
        fitting = [mark for mark in survey.marks if stated in (None, mark)]
        if not fitting:
            tried = [stated] if stated else evidence or ".,"
            cell = max(survey.misfits[mark] for mark in tried)
            raise ValueError(
                f"Column {survey.name!r} holds numbers, but {cell} is not one. "
                f"Write it as a plain number or leave it empty{way_out}."
            )
        if len(fitting) > 1 and survey.marked:
            # 1.234 and 1,234 fit both marks, so the other columns decide.
            fitting = evidence or [mark for mark in fitting if mark == usual == _mark_in(survey)]
            if len(fitting) != 1:
                raise ValueError(
                    f"Column {survey.name!r} has {survey.marked}, where the mark could set off "
                    "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
                )
        marks[position] = fitting[0]
    return marks


def _evidence(surveys: Iterable[Survey]) -> list[str]:
    return sorted({survey.marks[0] for survey in surveys if len(survey.marks) == 1})


def _mark_in(survey: Survey) -> str:
    return "," if survey.marked and "," in survey.marked.text else "."
