"""The label column: every row has a class, and every class is meant as one."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa

from genclf.cli.reading import cells as spelling
from genclf.cli.reading.survey import Cell, Survey
from genclf.data.targets import check_is_classes

TOTALS = re.compile(
    r"\b((sub|grand)?total(e|s|es)?|sum(me|a)?|gesamt|mean|average|overall)\b|^all$", re.IGNORECASE
)


def read_labels(labels: Survey, missing: Set[str], as_written: bool) -> Callable[[str], Any]:
    """Check the labels, and give the function from a cell to its class."""
    classes = None if as_written else _as_numbers(labels)
    for word, cell in labels.words.items():
        if not word or (word in missing and not as_written):
            way_out = f", or pass --categorical {labels.name!r} if it is a class" if word else ""
            raise ValueError(
                f"Row {cell.row:,} has no label: column {labels.name!r} is {word or 'empty'} "
                f"in {labels.counts[word]:,} row(s). Fill in or remove those rows{way_out}."
            )
    if len(labels.words) == 1:
        raise ValueError(
            f"Column {labels.name!r} is {labels.last_cell.text!r} in every row. "
            "The target needs two classes or more."
        )
    if classes and len(classes) == len(labels.words):
        return classes.__getitem__
    if not as_written:
        refuse_two_spellings(labels.name, labels.words.values())
    return str


def _as_numbers(labels: Survey) -> dict[str, Any] | None:
    """The class of each label that is a number. Codes such as 01 stay text."""
    words = [word for word in labels.words if word not in labels.gaps]
    if not words or not labels.marks or any(re.match(r"0\d", word) for word in words):
        return None
    values = spelling.to_numbers(pa.array(words), labels.marks[0])
    if abs(values).max() >= 2**53:
        return None
    values = values if (values % 1).any() else values.astype(int)
    classes = dict(zip(words, values.tolist(), strict=True))
    counts: Counter[float] = Counter()
    for word, value in classes.items():
        counts[value] += labels.counts[word]
    try:
        check_is_classes(tuple(sorted(counts)), np.array([*counts.values()]))
    except ValueError as error:
        raise ValueError(
            f"Column {labels.name!r} looks continuous, with {len(counts):,} different numbers. "
            f"Bin it into classes, or pass --categorical {labels.name!r} if each is a class."
        ) from error
    return classes


def refuse_totals(labels: Survey, surveys: Sequence[Survey], missing: Set[str]) -> None:
    """Refuse a class of one row that is named as a total, or that ends the file with its sums."""
    sums = [survey.ends_with_its_sum for survey in surveys if not math.isnan(survey.last)]
    named = any(TOTALS.fullmatch(survey.last_cell.text) for survey in surveys)
    for word, cell in labels.words.items():
        alone = labels.counts[word] == 1 and labels.rows > 2 * len(labels.words)
        closing = cell == labels.last_cell and (alone or word in missing) and labels.rows > 3
        is_summed = closing and (named or 2 * sum(sums) > len(sums))
        is_called_total = TOTALS.search(word) and (alone or word.lower().startswith("subtotal"))
        if is_summed or is_called_total:
            way_out = f", or pass --categorical {labels.name!r} if {word!r} is a class"
            raise ValueError(
                f"Row {cell.row:,} looks like a totals row. Remove it{way_out if word else ''}."
            )


def refuse_two_spellings(column: str, words: Iterable[Cell]) -> None:
    seen: dict[str, Cell] = {}
    for cell in words:
        other = seen.setdefault(spelling.loose(cell.text), cell)
        if other != cell:
            raise ValueError(
                f"Column {column!r} has both {other} and {cell}. Spell them alike, "
                f"or pass --categorical {column!r} if they really differ."
            )
