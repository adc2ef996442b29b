"""Results that appear whole or not at all, and that a spreadsheet shows as they are."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from genclf.runtime.files import replacing


def check_destination(out: Path | None, *inputs: Path) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if out is None:
        return
    if out.is_dir():
        raise ValueError(f"{out} is a folder. Name a file to write.")
    if not out.parent.is_dir():
        raise ValueError(f"Cannot write {out}: there is no folder {out.parent}.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"{out} is an input of this command. Write to another file.")


@contextmanager
def whole_or_nothing(out: Path | None) -> Iterator[Path]:
    """A scratch path whose content goes to `out`, or to standard output, if all goes well."""
    if out is not None and (out.is_file() or not out.exists()):
        with replacing(out.resolve()) as scratch:
            yield scratch
        return
    with tempfile.TemporaryDirectory(prefix="genclf-") as folder:  # for a pipe or a device
        scratch = Path(folder, "output")
        yield scratch
        with scratch.open("rb") as result:
            if out is None:
                shutil.copyfileobj(result, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            else:
                with out.open("wb") as stream:
                    shutil.copyfileobj(result, stream)


def write_predictions(path: Path, classes: Sequence[Any], batches: Iterable[np.ndarray]) -> int:
    """Write each row's likeliest class and its (rows, classes) probabilities; count the rows."""
    names = ["predicted", *(f"p_{label}" for label in classes)]
    labels = [as_cell(label) for label in classes]
    # Arrow quotes every string or none.
    needs_quotes = any(set(label) & set(',;\t"\r\n') for label in labels)
    quoting: Any = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    header = ['"{}"'.format(name.replace('"', '""')) for name in names] if needs_quotes else names
    cells, rows = pa.array(labels), 0
    with path.open("wb") as file:
        file.write(f"{','.join(header)}\n".encode())
        for proba in batches:
            columns = [cells.take(proba.argmax(axis=1)), *np.ascontiguousarray(proba.T)]
            pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)
            rows += len(proba)
    return rows


def as_cell(label: Any) -> str:
    """A spreadsheet would run a label such as =1+1. An apostrophe before it keeps it text."""
    text = str(label)
    if len(text) < 2 or not text.lstrip().startswith(("=", "+", "-", "@")):
        return text
    is_number = not isinstance(label, str) or text[1:].replace(".", "", 1).isdecimal()
    return text if is_number and text[0] in "+-" else f"'{text}"
