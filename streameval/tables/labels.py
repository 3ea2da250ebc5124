"""Labels and keys: text, tidied once for each distinct value."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.tables.numbers import MISSING, decoded
from streameval.tables.problems import Fault

_WHOLE = re.compile(r"([+-]?(?:0|[1-9]\d{0,30}))(?:[.,]0{1,2}|\.0*)?|[+-]?\d(?:\.\d+)?[eE][+-]\d\d?|\d(?:\.\d+)?[eE]0+")
_WORDS = ("true", "false", "yes", "no")


def as_text(value: Any) -> str | None:
    """A key as it was written, but for the spaces around it. None if it is missing."""
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip().strip("\0")) or None


def as_label(value: Any) -> str | None:
    """A class, in one spelling for 1, +1 and 1.0, and for TRUE and true. 007 stays apart from 7."""
    text = as_text(value)
    if text is None or text in MISSING:
        return None
    if (whole := _WHOLE.fullmatch(text)) and (number := Decimal(whole[1] or text)) == int(number):
        return str(int(number))
    return text.lower() if text.lower() in _WORDS else text


def to_categories(array: Any, tidy: Callable[[Any], str | None]) -> Any:
    """A dictionary array of distinct strings, with null where a value is missing."""
    if pa.types.is_nested(array.type):
        raise Fault(0, "a list or an object stands where one label is needed")
    coded = array if pa.types.is_dictionary(array.type) else _encoded(array)
    try:
        values = [tidy(value) for value in python_values(decoded(coded.dictionary))]
    except Fault:
        decoded(coded)  # raises again, with the row's position and not the dictionary's
        raise
    places = {value: place for place, value in enumerate(dict.fromkeys(v for v in values if v is not None))}
    indices = coded.indices
    if len(places) < len(values):
        indices = pa.array([None if value is None else places[value] for value in values], pa.int32()).take(indices)
    return pa.DictionaryArray.from_arrays(indices, pa.array(list(places), pa.string()), safe=False)


def python_values(array: Any) -> list[Any]:
    """A time that Python cannot hold, for its nanoseconds or its year, is given as text."""
    return list(map(_time_or_text, array) if pa.types.is_temporal(array.type) else array.to_pylist())


def _time_or_text(scalar: Any) -> Any:
    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        return scalar.cast(pa.string()).as_py()


def _encoded(array: Any) -> Any:
    """Hashing is the slow part of reading labels, and small whole numbers can be their own codes."""
    if pa.types.is_boolean(array.type):
        return pa.DictionaryArray.from_arrays(array.cast(pa.int8()), pa.array([False, True]), safe=False)
    if pa.types.is_integer(array.type) and len(array) and not array.null_count:
        values = array.to_numpy()
        if values.min() >= 0 and (top := int(values.max())) < 128:
            return pa.DictionaryArray.from_arrays(values.astype(np.int8), pa.array(range(top + 1)), safe=False)
    return (array.cast(pa.string()) if pa.types.is_null(array.type) else array).dictionary_encode()


def in_order(labels: Iterable[str]) -> list[str]:
    """Whole numbers by size, then the rest by spelling."""
    return sorted(labels, key=lambda text: (0, int(text), text) if re.fullmatch(r"-?\d{1,30}", text) else (1, 0, text))


def lookalikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        first = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;"), label)
        if first != label:
            return first, label
    return None
