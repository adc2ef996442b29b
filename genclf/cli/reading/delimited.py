"""CSV and TSV files: where the table starts, what separates its cells, and its rows."""

import csv
import unicodedata
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genclf.cli.reading.plain import has_plain_lines, split_plain
from genclf.cli.reading.source import BATCH_CELLS, BATCH_ROWS, Batch, name_key

SEPARATORS = "\t;|,"  # commas last: they also turn up inside names and numbers
SAMPLE_ROWS = 200
BATCH_CHARACTERS = 8_000_000
PLAIN_BYTES = 4_000_000
CELL_CHARACTERS = 10_000_000

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


class DelimitedFile:
    """`expected` holds column names to look for, which tell the header from a title above it."""

    def __init__(self, path: Path, expected: Sequence[str] = ()) -> None:
        self.path = path
        self.stored_kinds: dict[int, str] = {}
        self.empty_rows = 0
        samples = {separator: self._sample(separator) for separator in SEPARATORS}
        self.separator = max(SEPARATORS, key=lambda separator: _regularity(samples[separator]))
        if not _regularity(samples[self.separator]):
            self.separator = ","
        self.usual_decimal = None if self.separator == ";" else "."
        if not samples[self.separator]:
            raise ValueError(f"{path} is empty, or its first row has a stray quote.")
        self.header_line, self.names = _find_header(samples[self.separator], expected)

    def batches(self, columns: Sequence[int], keep_gaps: bool = False) -> Iterator[Batch]:
        self.empty_rows = 0
        offset, line = yield from self._plain_batches(columns)
        width, size = len(self.names), self.path.stat().st_size
        limit = min(BATCH_ROWS, max(100, BATCH_CELLS // width))
        with self._open() as file:
            file.seek(offset)
            rows = self._rows(file, line, keep_gaps)
            while True:
                lines: list[int] = []
                flat: list[str] = []
                start = file.buffer.tell()
                for line, cells in islice(rows, limit):
                    lines.append(line)
                    flat += cells
                    if len(lines) % 16 == 0 and file.buffer.tell() - start > BATCH_CHARACTERS:
                        break
                if not lines:
                    return
                table = pc.utf8_trim_whitespace(pa.array(flat, pa.string()))
                by_column = {i: table.take(np.arange(i, len(table), width)) for i in columns}
                yield Batch(by_column, np.array(lines), file.buffer.tell() / size)

    def _plain_batches(self, columns: Sequence[int]) -> Generator[Batch, None, tuple[int, int]]:
        """Until a block needs care. Returns the byte and the line at which that block starts."""
        size, line = self.path.stat().st_size, self.header_line + 1
        with self.path.open("rb") as file:
            head = b"".join(file.readline(PLAIN_BYTES) for _ in range(self.header_line))
            is_plain = has_plain_lines(head.removeprefix(BOM_UTF8), self.separator)
            if not is_plain or not head.endswith(b"\n"):
                return 0, 1
            offset = len(head)
            while block := file.read(PLAIN_BYTES) + file.readline(CELL_CHARACTERS):
                is_whole = block.endswith(b"\n") or file.tell() == size
                cells = split_plain(block, self.separator, self.names) if is_whole else None
                if cells is None:
                    break
                rows = np.arange(line, line := line + len(cells[0]))
                offset += len(block)
                for start in range(0, len(rows), BATCH_ROWS):
                    part = slice(start, start + BATCH_ROWS)
                    yield Batch({i: cells[i][part] for i in columns}, rows[part], offset / size)
        return offset, line

    def _rows(self, file: TextIO, first_line: int, keep_gaps: bool) -> Iterator[Record]:
        width = len(self.names)
        gaps: list[Record] = []
        for line, cells in self._records(file, self.separator, first_line):
            if line <= self.header_line:
                continue
            if _is_empty(cells):
                self.empty_rows += 1
                if keep_gaps and len(cells) == width:
                    gaps.append((line, cells))
                continue
            if gaps:
                self.empty_rows -= len(gaps)
                yield from gaps
                gaps = []
            if len(cells) != width:
                if len(cells) < width or not _is_empty(cells[width:]):
                    raise ValueError(
                        f"Row {line:,} has {len(cells)} cell(s) but the header has {width}: "
                        f"{self.separator.join(cells)[:60]!r}. Mend or remove the row; a cell "
                        f"that contains {self.separator!r} needs double quotes around it."
                    )
                del cells[width:]
            # Files that were joined end to end repeat their header.
            if cells != self.names or width == 1:
                yield line, cells

    def _open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", newline="")

    def _records(self, file: TextIO, separator: str, first_line: int = 1) -> Iterator[Record]:
        csv.field_size_limit(CELL_CHARACTERS)
        # Strict, or a quote that is never closed would swallow the rows after it.
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + first_line
        except csv.Error as error:
            raise QuoteError(
                f"Row {line:,} has a quote that does not close at the end of its cell ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from error
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{self.path} is neither UTF-8 text nor Parquet. Save it as 'CSV UTF-8'."
            ) from error

    def _sample(self, separator: str) -> list[Record]:
        sample: list[Record] = []
        # Quotes look broken under the wrong separator.
        with self._open() as file, suppress(QuoteError):
            records = (r for r in self._records(file, separator) if not _is_empty(r[1]))
            sample.extend(islice(records, SAMPLE_ROWS))
        return sample


class QuoteError(ValueError):
    pass


def _is_empty(cells: list[str]) -> bool:
    return not (cells and cells[0].strip()) and not "".join(cells).strip()


def _usual_width(sample: list[Record]) -> tuple[int, int]:
    """How many rows have the most common number of cells, and that number."""
    widths = Counter(len(cells) for _, cells in sample)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _regularity(sample: list[Record]) -> int:
    count, width = _usual_width(sample)
    return count if width > 1 else 0


def _find_header(sample: list[Record], expected: Sequence[str]) -> Record:
    _, width = _usual_width(sample)
    rows = [[unicodedata.normalize("NFC", cell.strip()) for cell in cells] for _, cells in sample]
    wanted = {name_key(name) for name in expected}
    # A title fills few of its row's cells, or has few.
    filled = [sum(map(bool, row)) for row in rows]
    most = min(width, max(filled))
    plausible = [i for i, row in enumerate(rows) if len(row) >= width - 1 and 2 * filled[i] >= most]
    named = (
        i
        for i in (plausible or [0])[:20]
        if wanted.intersection(map(name_key, rows[i]))
        and (i in plausible[:1] or not _looks_like_data(rows[i], rows[i + 1 :]))
    )
    at = next(named, plausible[0] if plausible else 0)
    names, body = rows[at], [row for row in rows[at + 1 :] if len(row) == width]
    while len(names) > width and not names[-1]:
        names = names[:-1]
    # R's write.table leaves the column of row names out of the header.
    one_short = 1 < len(names) == width - 1 and any(row[-1] for row in body)
    if one_short and len({row[0] for row in body}) == len(body):
        names = ["", *names]
    return sample[at][0], names


def _looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether most of the row's cells are numbers, or turn up again further down their column."""
    repeated = {i for other in below for i, cell in enumerate(other[: len(row)]) if cell == row[i]}
    alike = [i in repeated or not any(map(str.isalpha, cell)) for i, cell in enumerate(row) if cell]
    return 2 * sum(alike) > len(alike)
