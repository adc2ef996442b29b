"""A file to learn from: decide what each column is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from genclf.cli.reading import cells as spelling
from genclf.cli.reading.labels import read_labels, refuse_totals, refuse_two_spellings
from genclf.cli.reading.source import Source, find_column, read_ahead
from genclf.cli.reading.survey import REMEMBERED_WORDS, Survey
from genclf.cli.reading.table import Column, Table, Watch, open_source, settle_decimals, unwatched

# What pandas, R and Spark call a column that was saved with no name.
UNNAMED = re.compile(r"|Unnamed: ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+|_c0")
INDEX_NAME = re.compile(
    r"(?i:index|idx|level_\d|row[ _.]?(names?|num(ber)?|no|id)?|#|n[or]\.?|(.*[ _.])?id)"
    r"|.*[a-z]I[dD]"
)
LEFT_OUT = {
    "drop": "left out",
    "index": "left out: a row index or ID (--numeric keeps it)",
    "unnamed": "left out: a saved row index, or a column with no name",
    "empty": "left out: empty",
}


@dataclass
class TrainingTable:
    table: Table
    target: str
    rows: int
    declared: dict[str, list[str]]  # the classifiers' `text` and `categorical` arguments

    def batches(self, activity: str = "Reading") -> Iterator[tuple[pd.DataFrame, pd.Series]]:
        for frame in self.table.frames(activity):
            labels = frame.pop(self.target).infer_objects()
            yield frame, labels

    def whole(self) -> tuple[pd.DataFrame, pd.Series]:
        features, labels = zip(*self.batches(), strict=True)
        return pd.concat(features, ignore_index=True), pd.concat(labels, ignore_index=True)


def read_training(
    path: Path,
    target: str,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    numeric: Sequence[str] = (),
    decimal: str | None = None,
    watch: Watch = unwatched,
) -> TrainingTable:
    source = open_source(path, [target])
    label = find_column(source.names, target)
    declared = _declared(source, drop=drop, category=categorical, text=text, number=numeric)
    if declared.get(label, "category") != "category":
        raise ValueError(f"{target!r} is the target: it cannot be dropped or read as a feature.")
    surveys = {i: Survey(name) for i, name in enumerate(source.names) if declared.get(i) != "drop"}

    for batch in watch(read_ahead(source.batches(list(surveys))), "Checking"):
        for i, survey in surveys.items():
            survey.add(batch.cells[i], batch.rows, keep_words=i == label)
        if len(surveys[label].words) > REMEMBERED_WORDS:
            raise ValueError(
                f"Column {target!r} has over {REMEMBERED_WORDS:,} different values, so it holds "
                "measurements or IDs, not classes. Choose another --target, or bin it."
            )
    labels = surveys.pop(label)
    if not labels.rows:
        raise ValueError(f"{path} has a header but no rows.")

    kinds = {i: _kind(surveys[i], i, source) for i in surveys if i not in declared} | declared
    kinds.pop(label, None)
    numbers = {i: survey for i, survey in surveys.items() if kinds[i] == "number"}
    # A spelling that stands for "missing" among this file's numbers does so among its words too.
    missing = spelling.MISSING.union(*(survey.gaps for survey in numbers.values()))
    if label not in declared:
        refuse_totals(labels, [*surveys.values()], missing)
    way_out = "; if the column holds codes, pass it to --categorical"
    decimals = settle_decimals(source, numbers, decimal, way_out)
    class_of = read_labels(labels, missing, as_written=label in declared)

    table = Table(source, [], watch)
    for i, name in enumerate(source.names):
        name = name or f"column {i + 1}"
        if i == label:
            table.columns.append(Column(name, i, "category", ".", frozenset(), class_of))
            table.notes[name] = f"label, {len({*map(class_of, labels.words)}):,} classes"
        elif kinds[i] in LEFT_OUT:
            table.notes.setdefault(name, LEFT_OUT[kinds[i]])
        else:
            find_column(source.names, source.names[i])  # refuses a name that is used twice
            if kinds[i] == "category" and i not in declared:
                words = surveys[i].words
                refuse_two_spellings(name, (words[w] for w in words if w not in missing))
            column = Column(name, i, kinds[i], decimals.get(i, "."), missing)
            table.columns.append(column)
            table.notes[name] = _describe(column, surveys[i])
    if len(table.columns) == 1:
        others = [f"; {name!r} is {note}" for name, note in table.notes.items() if name != target]
        raise ValueError(f"The file has no column to learn from{''.join(others[:3])}.")
    arguments = {
        argument: names
        for argument, kind in (("text", "text"), ("categorical", "category"))
        if (names := [source.names[i] for i in surveys if declared.get(i) == kind])
    }
    return TrainingTable(table, source.names[label], labels.rows, arguments)


def _declared(source: Source, **names_by_kind: Sequence[str]) -> dict[int, str]:
    declared: dict[int, str] = {}
    for kind, options in names_by_kind.items():
        for option in options:
            for name in [option] if option in source.names else option.split(","):
                if declared.setdefault(find_column(source.names, name), kind) != kind:
                    raise ValueError(f"Column {name!r} is named in two options. Choose one.")
    return declared


def _kind(survey: Survey, position: int, source: Source) -> str:
    stored = source.stored_kinds.get(position)
    if survey.gaps.total() == survey.rows and survey.gaps.keys() <= spelling.MISSING:
        return "empty"
    if stored == "index" or UNNAMED.fullmatch(survey.name):
        return "unnamed"
    if _is_index(survey, source.names):
        return "index"
    if stored:
        return stored
    if 2 * survey.dates > survey.filled:
        raise ValueError(
            f"Column {survey.name!r} holds dates or times. Leave it out with --drop, or turn it "
            "into a number, such as the year or an age in days."
        )
    if survey.mostly_numbers:
        return "number"
    if survey.free_form:
        raise ValueError(
            f"Column {survey.name!r} looks like free text or IDs. Pass --text {survey.name!r} to "
            f"use its words, or --drop {survey.name!r} to leave it out."
        )
    words = {word.lower() for word in survey.words.keys() - spelling.MISSING}
    is_boolean = words and words <= {"true", "false"} and not survey.number_like
    return "boolean" if is_boolean else "category"


def _is_index(survey: Survey, names: Sequence[str]) -> bool:
    if survey.counts_rows and survey.rows >= 10:
        return True
    # What reset_index leaves can repeat, after frames were joined.
    if survey.name in ("index", "level_0") and survey.mostly_numbers and not survey.marked:
        return True
    # R's read.csv names a saved index X; beside a Y it is a coordinate.
    from_r = survey.name == names[0] == "X" and "Y" not in names
    return survey.unique_integers and bool(from_r or INDEX_NAME.fullmatch(survey.name))


def _describe(column: Column, survey: Survey) -> str:
    parts = [column.kind]
    if column.kind == "number":
        gaps = survey.rows - survey.filled
        parts += ["decimal comma"] if column.decimal == "," and survey.marked else []
    else:
        gaps = sum(survey.gaps[word] for word in column.missing)
    return ", ".join([*parts, f"{gaps:,} missing"] if gaps else parts)
