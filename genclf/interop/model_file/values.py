"""The words of the file format for plain values: labels, categories, columns and seeds."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from genclf.data.ordering import OrderedLevels

_DTYPE = re.compile(r"[<>|]([biufUS]\d+|O|[mM]8(\[\d*[A-Za-z]+\])?)")
_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


@dataclass(frozen=True)
class Form:
    """How one exact Python type is written: as {"type": name, **fields(value)}."""

    name: str
    of: type
    fields: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]  # takes those fields as keywords


def record(name: str, of: type, attributes: str) -> Form:
    """A form for a type that is made from its attributes, which are listed to fix the format."""
    return Form(name, of, lambda value: _attributes(value, attributes), of)


def unstorable(value: Any) -> ValueError:
    return ValueError(
        f"A value of type {type(value).__name__} cannot be saved: {value!r:.80}. Convert such "
        "labels, categories or settings to strings, numbers or dates, and fit again. A likelihood "
        "of your own can be saved as a PyroLikelihood."
    )


def dtype_name(dtype: np.dtype) -> str:
    if not _DTYPE.fullmatch(dtype.str):
        raise unstorable(dtype)
    return dtype.str


def dtype_from(name: str) -> np.dtype:
    if not _DTYPE.fullmatch(name):
        raise ValueError(f"unknown array type {name!r}")
    return np.dtype(name)


def _attributes(value: Any, names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names.split()}


def _as_text(name: str, of: type, write: Callable[[Any], str], read: Callable[[str], Any]) -> Form:
    return Form(name, of, lambda value: {"text": write(value)}, lambda text: read(text))


def _as_items(name: str, of: type) -> Form:
    return Form(name, of, lambda value: {"items": tuple(value)}, lambda items: of(items))


def _as_bounds(name: str, of: type) -> Form:
    def build(start: Any, stop: Any, step: Any) -> Any:
        return of(start, stop, step)

    return Form(name, of, lambda value: _attributes(value, "start stop step"), build)


def _zone_of(value: Any) -> str | dt.timedelta | None:
    """A time zone as its name, or as its fixed offset."""
    zone = value.tzinfo
    if zone is None or isinstance(zone, dt.timezone):
        return value.utcoffset()
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo's, or pytz's
    if name not in _zone_names():
        raise unstorable(zone)
    return name


def _zone_from(zone: Any) -> dt.tzinfo | None:
    if not isinstance(zone, str):
        return None if zone is None else dt.timezone(zone)
    if zone not in _zone_names():
        raise ValueError(f"unknown time zone {zone!r}")
    return ZoneInfo(zone)


_zone_names = cache(available_timezones)


def _with_zone(name: str, of: type[dt.datetime] | type[dt.time]) -> Form:
    def fields(value: Any) -> dict[str, Any]:
        text = value.replace(tzinfo=None).isoformat()
        return {"text": text, "zone": _zone_of(value), "fold": value.fold}

    def build(text: str, zone: Any, fold: int) -> Any:
        return of.fromisoformat(text).replace(tzinfo=_zone_from(zone), fold=fold)

    return Form(name, of, fields, build)


def _timestamp(utc: np.datetime64, zone: Any) -> pd.Timestamp:
    stamp = pd.Timestamp(utc)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_zone_from(zone))


def _resumed(generator: Callable[[Any], Any], state: dict[str, Any]) -> Any:
    resumed = generator(_BIT_GENERATORS[state["bit_generator"]](0))
    if isinstance(resumed, np.random.RandomState):
        resumed.set_state(state)
    else:
        resumed.bit_generator.state = state
    return resumed


VALUES = (
    _as_text("integer", int, str, int),  # only past 2**53, where JSON readers round
    _as_text("float", float, str, float),  # only infinities and NaN
    _as_text("bytes", bytes, bytes.hex, bytes.fromhex),
    _as_text("decimal", Decimal, str, Decimal),
    _as_text("uuid", UUID, str, UUID),
    _as_text("date", dt.date, dt.date.isoformat, dt.date.fromisoformat),
    record("fraction", Fraction, "numerator denominator"),
    _with_zone("datetime", dt.datetime),
    _with_zone("time", dt.time),
    record("duration", dt.timedelta, "days seconds microseconds"),
    Form("pandas_time", pd.Timestamp, lambda t: {"utc": t.asm8, "zone": _zone_of(t)}, _timestamp),
    Form("pandas_duration", pd.Timedelta, lambda span: {"value": span.asm8}, pd.Timedelta),
    Form("period", pd.Period, lambda p: {"ordinal": p.ordinal, "freq": p.freqstr}, pd.Period),
    record("interval", pd.Interval, "left right closed"),
    Form(
        "ordered_levels",
        OrderedLevels,
        lambda levels: {"levels": tuple(levels), "steps": levels.steps},
        OrderedLevels,
    ),
    _as_items("list", list),
    _as_items("set", set),
    _as_items("frozenset", frozenset),
    Form("mapping", dict, lambda pairs: {"items": tuple(pairs.items())}, lambda items: dict(items)),
    _as_bounds("slice", slice),
    _as_bounds("range", range),
    Form(
        "generator",
        np.random.Generator,
        lambda generator: {"state": generator.bit_generator.state},
        lambda state: _resumed(np.random.Generator, state),
    ),
    Form(
        "random_state",
        np.random.RandomState,
        lambda generator: {"state": generator.get_state(legacy=False)},
        lambda state: _resumed(np.random.RandomState, state),
    ),
)
