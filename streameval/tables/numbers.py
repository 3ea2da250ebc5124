"""Numbers as people write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.tables.problems import NOT_UTF_8, Fault, quoted

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL")
MISSING_NUMBERS = (*MISSING, "None", "na", "-", "\\N")

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = r"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)[{mark}]\d+(?:[eE][+-]?\d+)?%?"
_GROUPS = {".": ",' \u00a0\u202f", ",": ".' \u00a0\u202f"}
_SIGNS = "$€£¥ \u00a0"
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"


@dataclass(frozen=True)
class Notation:
    mark: str = "."
    sure: bool = False  # only then does the other mark group thousands

    @classmethod
    def of(cls, cells: Iterable[str], usual: str) -> "Notation":
        """By the first number that can be read in one way only: 0,5 can, and 1,234 cannot."""
        patterns = {mark: re.compile(_DECIMAL.format(groups=groups, mark=mark)) for mark, groups in _GROUPS.items()}
        for cell in (cell.strip().strip(_SIGNS) for cell in cells):
            for mark, pattern in patterns.items():
                if pattern.fullmatch(cell) and not _EITHER.fullmatch(cell):
                    return cls(mark, sure=True)
        return cls(usual)


def is_text(array: Any) -> bool:
    types, kind = pa.types, array.type
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_list(array: Any) -> bool:
    types, kind = pa.types, array.type
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def decoded(array: Any) -> Any:
    """Plain values in place of a dictionary, and text in place of bytes."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_fixed_size_binary(array.type) or pa.types.is_binary_view(array.type):
        array = array.cast(pa.binary())
    if not (is_text(array) or pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type)):
        return array
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:
        index = next(i for i, v in enumerate(array.to_pylist()) if v and v.decode(errors="replace").encode() != v)
        raise Fault(index, NOT_UTF_8) from None


def to_numbers(array: Any, notation: Notation) -> Any:
    """float32 or float64, with null or NaN where a value is missing."""
    array = decoded(array)
    if array.type in (pa.float32(), pa.float64()):
        return array
    if is_text(array):
        return _parsed(array, notation)
    if is_list(array):
        raise Fault(0, "a list stands where one number is needed")
    if pa.types.is_temporal(array.type) or pa.types.is_nested(array.type):
        raise Fault(0, f"values of type {array.type} are not numbers")
    if pa.types.is_decimal(array.type):  # Arrow's direct cast does not give the nearest float
        array = array.cast(pa.string())
    return array.cast(pa.float64(), safe=False)


def _parsed(array: Any, notation: Notation) -> Any:
    import pyarrow.compute as pc

    text = pc.replace_substring(pc.utf8_trim_whitespace(array), "−", "-")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING_NUMBERS)), pa.scalar(None, pa.string()), text)
    percent = pc.ends_with(text, "%")
    text = pc.utf8_trim(pc.utf8_rtrim(text, "%"), _SIGNS)
    if notation.sure:
        groups = f"[{_GROUPS[notation.mark]}]"
        grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{notation.mark}]\d*)?$")
        if grouped.true_count:
            text = pc.if_else(grouped, pc.replace_substring_regex(text, groups, ""), text)
    if notation.mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    plain = pc.match_substring_regex(text, _PLAIN, ignore_case=True)
    if plain.false_count:
        index = pc.index(plain, False).as_py()
        raise Fault(index, _why_not(array[index].as_py().strip(), notation))
    values = text.cast(pa.float64())
    return pc.if_else(percent, pc.divide(values, 100.0), values) if percent.true_count else values


def _why_not(value: str, notation: Notation) -> str:
    if _EITHER.fullmatch(value):
        return f"{quoted(value)} may have three decimals or be in the thousands. Name the decimal mark with --decimal"
    if (other := Notation.of([value], notation.mark).mark) != notation.mark:
        return (
            f"{quoted(value)} has the decimal mark {other!r}, and the file was read with {notation.mark!r} (--decimal)"
        )
    return f"{quoted(value)} is not a number"


def number_or_none(value: Any, notation: Notation) -> float | None:
    """One value of a sample, roughly: `to_numbers` has the last word."""
    if isinstance(value, str):
        value = re.sub(f"[%{_SIGNS}{_GROUPS[notation.mark]}]", "", value).replace(",", ".").replace("−", "-")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def to_lists(array: Any, notation: Notation) -> Any:
    """Lists of numbers. In text they are written as Python, JSON or NumPy print them."""
    import pyarrow.compute as pc

    array = decoded(array)
    if is_text(array):
        text = pc.utf8_trim(array, "[]() \t\r\n")
        text = pc.if_else(pc.is_in(text, pa.array(MISSING_NUMBERS)), pa.scalar(None, pa.string()), text)
        array, notation = pc.split_pattern_regex(text, r"\s*,\s*|\s+"), Notation()
    if pa.types.is_null(array.type):
        return array.cast(pa.list_(pa.float64()))
    if not is_list(array):
        raise Fault(0, "one value stands where a list of scores is needed")
    lengths = array.value_lengths().fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    try:
        values = to_numbers(array.flatten(), notation)
    except Fault as fault:
        raise Fault(int(np.searchsorted(offsets, fault.index, "right")) - 1, fault.cause) from None
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, mask=array.is_null())


def list_width(value: Any) -> int | None:
    """How many scores a sample's value lists, if it is a list."""
    if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("[]", "()"):
        items = re.split(r"[\s,]+", value.strip("[]() \t\r\n"))
        value = items if number_or_none(items[0], Notation()) is not None else None  # "[CLS]" is a label
    return len(value) if isinstance(value, list) else None
