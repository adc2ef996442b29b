"""A file to predict for: each column is read as the model was fitted on it."""

import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from genclf.cli.reading import cells as spelling
from genclf.cli.reading.source import find_column, read_ahead
from genclf.cli.reading.survey import Survey
from genclf.cli.reading.table import Column, Table, Watch, open_source, settle_decimals, unwatched
from genclf.data.chunks import UnseenCategoryWarning


def read_for_prediction(
    path: Path,
    kinds: Mapping[str, str],
    categories: Mapping[str, Sequence[Any]],
    *,
    decimal: str | None = None,
    watch: Watch = unwatched,
) -> Table:
    source = open_source(path, list(kinds))
    positions = {name: find_column(source.names, name) for name in kinds}
    surveys = {positions[name]: Survey(name) for name in kinds if kinds[name] == "number"}
    if surveys:
        for batch in watch(read_ahead(source.batches(list(surveys))), "Checking"):
            for i, survey in surveys.items():
                survey.add(batch.cells[i], batch.rows)
    decimals = settle_decimals(source, surveys, decimal)

    columns = []
    for name, i in positions.items():
        if kinds[name] == "category":
            known = _known_category(name, categories[name])
            columns.append(Column(name, i, "category", missing=frozenset(), value_of=known))
        else:
            columns.append(Column(name, i, kinds[name], decimals.get(i, ".")))
    # With no ID or label beside the features, a row of empty cells can be a row of the data.
    return Table(source, columns, watch, keep_gaps=len(source.names) == len(kinds))


def _known_category(name: str, levels: Sequence[Any]) -> Callable[[str], Any]:
    """From a cell to the category that it spells, which can be a number or a truth value."""
    exact = {unicodedata.normalize("NFC", str(level)): level for level in levels}
    alike: dict[Any, list[Any]] = {}
    for level in levels:
        alike.setdefault(_meaning(str(level)), []).append(level)
    warned = False

    def category(cell: str) -> Any:
        nonlocal warned
        if cell in exact:
            return exact[cell]
        if cell in spelling.MISSING:
            return None
        if len(found := alike.get(_meaning(cell), [])) == 1:
            return found[0]
        if not warned and cell.lower() not in spelling.MISSING_AMONG_NUMBERS:
            warned = True
            message = f"Column {name!r} has categories that the model never saw, such as {cell!r}."
            warnings.warn(f"{message} They count as missing.", UnseenCategoryWarning, stacklevel=1)
        return None

    return category


def _meaning(cell: str) -> Any:
    """Spreadsheets drop the zero of 01, and pandas writes 1.0 where a column has gaps."""
    with suppress(ValueError):
        if abs(number := float(cell)) < 2**53:
            return number
    return spelling.loose(cell)
