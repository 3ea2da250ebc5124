"""Times as epoch seconds and durations as seconds."""

import datetime
import math
import numbers
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streameval.aliases import Data
from streameval.errors import InputError
from streameval.inputs.containers import Column, is_null, library_of, to_column
from streameval.inputs.domains import Domain
from streameval.inputs.rows import Field

Clock: TypeAlias = Callable[[], float]
Duration: TypeAlias = str | float | datetime.timedelta | np.timedelta64

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_CALENDAR = Domain(-62e9, 253e9)  # what a datetime can hold
_UNITS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(ms|min|[smhdwSHDW])\s*"  # no capital M, which could mean months


def duration(name: str, value: Duration, *, zero: bool = False) -> float:
    seconds = math.nan
    if isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", value.strip()[:100]):
        seconds = sum(float(number) * _UNITS[unit.lower()] for number, unit in re.findall(_PART, value))
    elif isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, np.timedelta64):
        if np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
            seconds = float(value / np.timedelta64(1, "s"))
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        seconds = float(value)
    if not (1e-3 <= seconds <= 1e11 or (zero and seconds == 0)):
        raise InputError(
            f'{name} must be a duration of a millisecond or more, such as "90s", "15m", "1h30m" or "2d", a timedelta, '
            f"or a number of seconds, not {value!r}."
        )
    return float(seconds)


def as_datetime(seconds: float) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(seconds=seconds)


def moment(name: str, value: Data) -> float:
    """One time."""
    column = _seconds(value, name)
    values = column.numbers()
    if values.size != 1 or not _CALENDAR.holds(values):
        raise InputError(f"{name} must be one time, in epoch seconds or as a datetime, not {value!r}.")
    return float(values[0])


def allowed(now: float, max_ahead: float) -> Domain:
    return Domain(_CALENDAR.low, min(now + max_ahead, _CALENDAR.high))


def time_field(data: Data, clock: Clock, max_ahead: float) -> Field:
    """Event times, which default to the clock's and may not lie more than `max_ahead` beyond it."""
    now = clock()
    column = _seconds(now if data is None else data, "time")
    advice = (
        f"Times are epoch seconds (not milliseconds) or datetimes (naive ones are UTC), at most {max_ahead:g} s ahead "
        f"of the clock, which reads {now:.0f}. For a replay, pass clock="
    )
    values = column.numbers().astype(np.float64, copy=False)
    return Field(column, values, allowed(now, max_ahead), advice)


def _seconds(data: Data, name: str) -> Column:
    if type(data) is np.ndarray and data.dtype.kind in "fi":
        return Column(name, data)
    library = library_of(type(data))
    if library == "pandas" and getattr(getattr(data, "dtype", None), "kind", "") == "M":
        data = data.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
    elif (library == "polars" and data.dtype.is_temporal()) or (
        library == "pyarrow" and str(data.type).startswith(("timestamp", "date")) and hasattr(data, "to_numpy")
    ):
        data = np.asarray(data)
    if isinstance(data, np.ndarray | np.datetime64) and data.dtype.kind == "M" and not np.ma.is_masked(data):
        # Whole microseconds fit a float64, so a time just before a pane's edge stays before it.
        stamps = np.asarray(data).astype("datetime64[us]", copy=False)
        return Column(name, np.where(np.isnat(stamps), np.nan, stamps.view(np.int64) / 1e6))
    column = to_column(data, name)
    if column.categories is None:
        return column
    table = np.array([*(_one(name, value) for value in column.categories), np.nan])
    return Column(name, np.asarray(table[column.values]), column.missing, column.hidden)


def _one(name: str, value: Any) -> float:
    if is_null(value):
        return math.nan
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[us]").view(np.int64)) / 1e6
    if isinstance(value, datetime.datetime):
        return ((value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH).total_seconds()
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64):
        return float(value)
    raise InputError(f"{name} has {value!r}. Give epoch seconds, datetimes or datetime64s.")
