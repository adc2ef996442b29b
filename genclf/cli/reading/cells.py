"""How people spell numbers, truth values and "missing"."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
)
# In any letter case. Among numbers these mean "missing"; among words they can be a category.
MISSING_AMONG_NUMBERS = frozenset(
    {spelling.lower() for spelling in MISSING}
    | {"none", "nil", "missing", "unknown", "n.a.", "#na", "(null)", "-nan"}
    | {".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
)
_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}

_MISSING = pa.array(sorted(MISSING))
_GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_OTHER_MARK = {".": ",", ",": "."}
_SIGN = "[-+\N{MINUS SIGN}]?"
_CURRENCY = r"(\p{Sc}|USD|EUR|GBP|CHF|R\$|Rs\.?|kr\.?)"
# A number, perhaps with a bound, a currency or a unit around it.
NUMBER_LIKE = (
    rf"^[<>=~≈≤≥('\s]*{_SIGN}{_CURRENCY}?[\s\pZ]*{_SIGN}[.,]?\p{{Nd}}[\p{{Nd}}.,{_GROUPING}]*"
    r"([eE][-+]?\d+)?(\D{0,16}|\D*m[23])$"
)
ORDINAL = r"^\d+(st|nd|rd|th)\b"
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d:\d\d)"
    r"([ T,.]+\d[\d:.+\- APMZUTC]*)?$"
)


def loose(cell: str) -> str:
    """What is left of a spelling without its case, spaces, unseen marks and a full stop."""
    folded = unicodedata.normalize("NFKC", cell).casefold()
    return re.sub(r"\x1b\[[\d;]*m|[\s\x00-\x1f\u200b-\u200f\ufeff]", "", folded).rstrip(".")


def to_truth(cell: str) -> bool:
    return _TRUTH[cell.lower()]


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def no_number(cells: pa.Array) -> np.ndarray:
    """Which cells spell "missing", if their column holds numbers."""
    spellings = pa.array(sorted(MISSING_AMONG_NUMBERS))
    return pc.is_in(pc.utf8_lower(cells), spellings).to_numpy(zero_copy_only=False)


def to_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """Each cell's value under this decimal mark, or NaN where it is no finite number."""
    values = plain_numbers(cells) if decimal == "." else None
    if values is not None:
        return values
    separator = f"[{_OTHER_MARK[decimal]}{_GROUPING}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+)"
    pattern = rf"^{_SIGN}({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
    cells = pc.if_else(pc.match_substring_regex(cells, pattern), cells, "nan")
    cells = pc.replace_substring_regex(cells, separator, "")
    cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\N{MINUS SIGN}", "-")
    return _finite(pc.cast(cells, pa.float64()))


def plain_numbers(cells: pa.Array) -> np.ndarray | None:
    """The fast path: the values if every cell is missing or a number as programs write it."""
    with suppress(pa.ArrowInvalid):  # a missing cell usually shows early
        pc.cast(cells[:200], pa.float64())
        return _finite(pc.cast(cells, pa.float64()))
    try:
        return _finite(pc.cast(pc.if_else(pc.is_in(cells, _MISSING), "nan", cells), pa.float64()))
    except pa.ArrowInvalid:
        return None


def _finite(numbers: pa.Array) -> np.ndarray:
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
