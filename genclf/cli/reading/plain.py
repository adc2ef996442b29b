"""Split the stretches of a text file that need no judgement with Arrow, which is much faster."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv


def has_plain_lines(block: bytes, separator: str) -> bool:
    """Whether each line is one row: no lone carriage return, and quotes only around whole cells."""
    if b"\r" in block and block.count(b"\r") != block.count(b"\r\n"):
        return False
    if b'"' not in block:
        return True
    cell = rf'("[^"\r\n]*"|[^"\r\n{separator}]*)'
    pattern = rf"\A({cell}([{separator}]|\r?\n))*{cell}\z"
    return pc.match_substring_regex(pa.scalar(block, pa.binary()), pattern).as_py()


def split_plain(block: bytes, separator: str, names: Sequence[str]) -> list[pa.Array] | None:
    """Each column's trimmed cells, or None if any row is ragged, empty or a repeated header."""
    if not has_plain_lines(block, separator) or block.startswith("\ufeff".encode()):
        return None
    keys = [str(position) for position in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=keys, block_size=len(block) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    blanks = (bytes([code]) for code in b" \t\v\f\x1c\x1d\x1e\x1f" if chr(code) != separator)
    if not block.isascii() or any(blank in block for blank in blanks):
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    if _has_row(columns, names) or _has_row(columns, [""] * len(names)):
        return None
    return columns


def _has_row(columns: list[pa.Array], cells: Sequence[str]) -> bool:
    same = pa.scalar(True)
    for column, cell in zip(columns, cells, strict=True):
        same = pc.and_(same, pc.equal(column, cell))
        if not pc.any(same).as_py():
            return False
    return True
