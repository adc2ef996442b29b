"""Parquet files. Their cells become text, so that one set of rules reads every format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genclf.cli.reading.source import BATCH_CELLS, BATCH_ROWS, Batch


class ParquetFile:
    usual_decimal: str | None = "."
    empty_rows = 0

    def __init__(self, path: Path) -> None:
        try:
            # Buffered reads, or a whole row group is held in memory.
            self.file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{path} is a damaged or unfinished Parquet file.") from error
        schema = self.file.schema_arrow
        self.names: list[str] = schema.names
        pandas = schema.pandas_metadata or {}
        # A pandas categorical of numbers is stored as plain numbers.
        columns = pandas.get("columns", [])
        coded = {c.get("field_name") for c in columns if c["pandas_type"] == "categorical"}
        self.stored_kinds: dict[int, str] = {}
        for i, field in enumerate(schema):
            if field.name in pandas.get("index_columns", []):
                self.stored_kinds[i] = "index"
            elif field.name in coded or pa.types.is_dictionary(field.type):
                self.stored_kinds[i] = "category"
            elif pa.types.is_floating(field.type) or pa.types.is_decimal(field.type):
                self.stored_kinds[i] = "number"

    def batches(self, columns: Sequence[int], keep_gaps: bool = False) -> Iterator[Batch]:
        names = [self.names[i] for i in columns]
        size = min(BATCH_ROWS, max(100, BATCH_CELLS // len(names)))
        done = 0
        for batch in self.file.iter_batches(size, columns=names, use_threads=False):
            rows = np.arange(done, done + len(batch)) + 1
            done += len(batch)
            cells = {i: _as_text(batch[self.names[i]], self.names[i]) for i in columns}
            orders = {
                i: _as_text(batch[name].dictionary, name).to_pylist()
                for i, name in zip(columns, names, strict=True)
                if pa.types.is_dictionary(batch[name].type) and batch[name].type.ordered
            }
            yield Batch(cells, rows, done / self.file.metadata.num_rows, orders)


def _as_text(column: pa.Array, name: str) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    elif pa.types.is_duration(column.type):
        column = pa.array(column.to_pandas().dt.total_seconds())
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise ValueError(
            f"Column {name!r} holds {column.type} values, which are neither numbers nor words. "
            "Leave it out with --drop."
        ) from error
