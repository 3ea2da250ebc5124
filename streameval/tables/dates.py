"""Dates and times as people write them."""

import datetime as dt
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError
from streameval.tables.labels import as_label
from streameval.tables.numbers import MISSING, Notation, decoded, is_text, number_or_none, to_numbers
from streameval.tables.problems import Fault, quoted

UTC_TIME = pa.timestamp("us", "UTC")
ORDERS = {"dmy": "day first", "mdy": "month first"}
#: For times given as numbers: the microseconds in a unit, and the number that stands for 1970.
UNITS = {"s": (1e6, 0), "ms": (1e3, 0), "us": (1.0, 0), "ns": (1e-3, 0), "excel": (86400e6, 25569)}

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(microseconds=1)
_LATEST = 1e16  # microseconds: the year 2286
_PARTS = r"^(?P<date>.*?)(?:[Tt ,_]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?P<fraction>\.\d+)?\s*(?P<rest>.*))?$"
_NUMERIC = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_SPELLINGS = ("%Y %m %d", "%Y%m%d", "%Y %m", "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %b %d", "%b %Y")
_REST = re.compile(r"(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?")


def check_format(name: str | None) -> None:
    if name is not None and name not in ORDERS and name not in UNITS and "%" not in name:
        choices = ", ".join([*ORDERS, *UNITS])
        raise InputError(f"--date-format is one of {choices}, or a pattern such as %d.%m.%Y, not {quoted(name)}.")


def needs_order(values: Iterable[Any]) -> bool:
    return any((found := _NUMERIC.match(str(value).strip())) and found[2] != "." for value in values)


def order_shown(values: Iterable[Any]) -> str | None:
    """Whether the day or the month comes first, by the first date that can be read in one way only."""
    for value in values:
        if (found := _NUMERIC.match(str(value).strip())) and max(int(found[1]), int(found[3])) > 12:
            return "dmy" if int(found[1]) > 12 else "mdy"
    return None


def unit_shown(sample: Sequence[Any], notation: Notation) -> str | None:
    """How a sample of numbers counts time: a key of `UNITS`, "%Y%m%d", or "?". None if they are not numbers."""
    values = [value for value in sample if as_label(value) is not None]
    if any(isinstance(value, str) and re.search(r"\..*\.| ", value.strip()) for value in values):
        return None
    numbers = [number for value in values if (number := number_or_none(value, notation)) is not None]
    if not numbers or len(numbers) < len(values):
        return None
    low, high = min(numbers), max(numbers)
    if all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", as_label(value) or "") for value in values):
        return "%Y%m%d"
    if any(low >= first and high < last for first, last in ((1900, 2100), (20_000, 80_000), (190_001, 210_013))):
        return "?"  # years, a spreadsheet's days, or years with their months
    return next((unit for unit in ("s", "ms", "us") if high * UNITS[unit][0] < _LATEST), "ns")


def to_times(array: Any, form: str | None, notation: Notation) -> Any:
    """UTC timestamps. `form` is a key of `ORDERS` or `UNITS`, a `strptime` pattern, or None."""
    array = decoded(array)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type) or pa.types.is_null(array.type):
        return array.cast(UTC_TIME, safe=False)
    if form == "?" and len(array):
        advice = "Say --date-format excel for a spreadsheet's days, s for epoch seconds, or a pattern such as %Y"
        raise Fault(0, f"the number {quoted(array[0])} could stand for several dates. {advice}")
    if form in UNITS:
        return _from_numbers(to_numbers(array, notation).to_numpy(zero_copy_only=False), form)
    if pa.types.is_nested(array.type):
        raise Fault(0, f"values of type {array.type} are not dates")
    return _from_text(array if is_text(array) else array.cast(pa.string()), form)


def _from_numbers(values: Any, unit: str) -> Any:
    scale, zero = UNITS[unit]
    micros = (values.astype(np.float64) - zero) * scale
    if unit == "excel":
        micros = np.round(micros, -6)  # a fraction of a day seldom holds a second exactly
    if (far := abs(micros) >= _LATEST).any():
        raise Fault(far.argmax(), f"{values[far.argmax()]:g} is not a time in the unit {unit!r}. See --date-format")
    return pa.array(np.nan_to_num(micros).astype(np.int64), UTC_TIME, mask=np.isnan(micros))


def _from_text(array: Any, form: str | None) -> Any:
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(array)
    text = pc.if_else(pc.is_in(text, pa.array((*MISSING, "NaT"))), pa.scalar(None, pa.string()), text)
    if form and "%" in form:
        return _each(text, lambda value: _since_1970(dt.datetime.strptime(value, form)), text).cast(UTC_TIME)
    for iso in (pa.timestamp("us"), UTC_TIME):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(iso)  # failing on a whole block is slow
            return text.cast(iso).cast(UTC_TIME)
    # There are few distinct days and times of day, however many rows there are.
    parts = pc.extract_regex(text, "(?s)" + _PARTS)
    date, clock, fraction, rest = parts.flatten()
    days = _each(date, functools.partial(_day, order=form), text)
    clocks = _each(pc.binary_join_element_wise(clock, rest, "|"), _clock, text)
    micros = pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 1, 7), 6, "0").cast(pa.int64())
    return pc.add(pc.add(days, clocks), micros).cast(UTC_TIME)


class _Unclear(ValueError):
    pass


def _each(array: Any, parse: Callable[[str], int], shown: Any) -> Any:
    coded, found = array.dictionary_encode(), []
    for value in coded.dictionary.to_pylist():
        try:
            found.append(parse(value))
        except (ValueError, OverflowError, re.error) as error:
            index = array.index(value).as_py()
            cause = error if isinstance(error, _Unclear) else "is not a date that can be read. See --date-format"
            raise Fault(index, f"{quoted(shown[index])} {cause}") from None
    return pa.array(found, pa.int64()).take(coded.indices)


def _since_1970(moment: dt.datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // _MICROSECOND


@functools.lru_cache(1 << 14)
def _day(text: str, order: str | None) -> int:
    if found := _NUMERIC.fullmatch(text):
        first, mark, second, year = found.groups()
        order = order or order_shown([text]) or ("dmy" if mark == "." or int(first) == int(second) else None)
        if order is None:
            raise _Unclear("may have the day or the month first. Say --date-format dmy or --date-format mdy")
        day, month = (first, second) if order == "dmy" else (second, first)
        if int(month) > 12:
            raise _Unclear(f"is not a date with the {ORDERS[order]}, which is how the dates are read (--date-format)")
        return _since_1970(dt.datetime.strptime(f"{day} {month} {year}", "%d %m %Y" if len(year) == 4 else "%d %m %y"))
    words = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text.lower())
    words = " ".join(word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[^\W\d]+", words))
    for spelling in _SPELLINGS:
        with suppress(ValueError):
            if spelling != "%Y%m%d" or len(words) == 8:
                return _since_1970(dt.datetime.strptime(words, spelling))
    raise ValueError(text)


@functools.lru_cache(1 << 17)
def _clock(text: str) -> int:
    clock, _, rest = text.partition("|")
    if not (found := _REST.fullmatch(rest.lower())):
        raise _Unclear("has a time zone that cannot be read. Write it as an offset, such as +01:00")
    half, sign, zone_hours, zone_minutes = found.groups()
    time = dt.time(*map(int, clock.split(":"))) if clock else dt.time()  # type: ignore[arg-type]
    hour = time.hour % 12 + 12 * (half == "p") if half else time.hour
    offset = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    return ((hour * 60 + time.minute - offset) * 60 + time.second) * 1_000_000
